"""A file is shown with stand-ins, and the real one stays out of reach."""

import base64
import os
from subprocess import PIPE

import pytest
import wire
from harness import write
from wire import until

servers, peer = wire.servers, wire.peer

VALUE = "plain" + "words" + "together"
OTHER = "other" + "words" + "entirely"


def test_credential_fields_are_replaced_and_the_rest_is_kept(host):
    text = f"PORT=3000\nDB_PASSWORD='{VALUE}'\nPIN_SECRET=q1w2\nA_TOKEN=${{B}}\n# was {VALUE}\n"
    path = write(host.workspace / "app/.env", text)
    assert host.sh("cat app/.env").stdout == text
    shown = host.sh("cat app/.env", flags=["--secret-file", path]).stdout
    stand_in = shown.split("'")[1]
    assert stand_in != VALUE
    assert shown == text.replace(VALUE, stand_in).replace("q1w2", "xxxx")
    assert path.read_text() == text


def test_files_in_the_private_home_are_shown(host):
    pair = base64.b64encode(f"me:{VALUE}".encode()).decode()
    npmrc = write(host.home / ".npmrc", f"//a.test/:_auth={pair}\n")
    netrc = write(host.home / ".netrc", f"machine a.test login me password {VALUE}\n")
    flags = ["--secret-file", npmrc, "--secret-file", netrc]
    first, second = host.sh("cat ~/.npmrc ~/.netrc", flags=flags).stdout.splitlines()
    stand_in = second.split()[-1]
    assert stand_in != VALUE
    assert base64.b64decode(first.partition("=")[2]).decode() == f"me:{stand_in}"


def test_the_real_file_cannot_be_changed_or_uncovered(host):
    path = write(host.workspace / "app/.env", f"A_TOKEN={VALUE}\n")
    script = "echo >> app/.env && echo wrote; mv app b && echo moved; true"
    assert host.sh(script, flags=["--secret-file", path]).stdout == ""
    assert host.sh(script).stdout == "wrote\nmoved\n"


def test_a_file_that_the_host_saves_over_is_covered_again(host):
    path = write(host.workspace / ".env", f"A_TOKEN={VALUE}\n")
    script = "cat .env; while read _; do cat .env; done"
    flags = ["--secret-file", path]
    target = host.start("sh", "-c", script, flags=flags, stdin=PIPE, stdout=PIPE)
    shown = target.stdout.readline()
    os.rename(write(host.workspace / "new", f"A_TOKEN={OTHER}\n"), path)

    def is_covered():
        print(file=target.stdin, flush=True)
        return target.stdout.readline() == shown

    until(is_covered)


def test_a_link_in_the_workspace_is_refused(host):
    real = write(host.root / "real", "text\n")
    (host.workspace / ".env").symlink_to(real)
    done = host.run("true", flags=["--secret-file", host.workspace / ".env"])
    assert done.returncode == 125 and "symbolic link" in done.stderr
    assert host.run("cat", real, flags=["--secret-file", real]).stdout == "text\n"


def test_a_usual_file_with_a_used_value_is_covered_unasked(host):
    write(host.workspace / ".env.local", f"ANYTHING={VALUE}\n")
    write(host.workspace / ".env", f"ANYTHING={OTHER}\n")
    flags = ["--secret-env", "T=a.test", "--allow-host", "a.test"]
    done = host.sh('echo "ANYTHING=$T"; cat .env.local .env', flags=flags, env={"T": VALUE})
    variable, covered, plain = done.stdout.splitlines()
    assert variable == covered and VALUE not in covered and OTHER in plain


def test_a_change_of_rules_leaves_the_stand_ins_in_place(host, peer):
    path = write(host.workspace / "app/.env", f"A_TOKEN={VALUE}\n")
    policy = {"live": ["RULE_KIND_FILES"], "secrets": {"files": [{"path": str(path)}]}}
    session = peer.open_session(policy=policy)
    shown = peer.output("cat app/.env", session=session)
    rules = [wire.rule(path.parent, "allow", "read")]
    assert not peer.call(change_rules={"scope": {"session": session}, "add": rules}).HasField(
        "error"
    )
    assert peer.output("cat app/.env", session=session) == shown
    assert shown.startswith("A_TOKEN=") and VALUE not in shown


@pytest.mark.parametrize(
    "name, text",
    [
        (".env", "\ufeffA_KEY=%s\r\nPORT=1\r\n"),
        (".env", "export\tA_KEY = %s\t# mine\n"),
        (".env", "A_KEY: %s\n"),
        (".netrc", "\ufeffmachine a.test\r\n  login me\r\n  password %s\r\n"),
        (".git-credentials", "https://%s@a.test\n"),
    ],
)
def test_files_are_read_as_people_write_them(host, name, text):
    path = host.workspace / name
    path.write_bytes((text % VALUE).encode())
    shown = bytes.fromhex(host.sh(f"od -An -vtx1 {name}", flags=["--secret-file", path]).stdout)
    before, after = text.encode().split(b"%s")
    stand_in = shown.removeprefix(before).removesuffix(after)
    assert len(stand_in) == len(VALUE) and stand_in != VALUE.encode()


def test_a_file_in_utf_16_is_refused(host):
    (host.workspace / ".env").write_text(f"A_TOKEN={VALUE}\n", "utf-16")
    done = host.sh("cat .env", flags=["--secret-file", ".env"])
    assert done.returncode == 125 and "UTF-16" in done.stderr


def test_decide_agrees_with_a_run(host):
    write(host.workspace / ".env", f"A_TOKEN={VALUE}\n")
    flags = ["--secret-file", ".env"]
    for op, script in ("read", "cat .env"), ("write", "echo >> .env"):
        decided = host.corral("decide", *flags, "file", op, ".env")
        assert "stand-ins" in decided.stdout
        allowed = host.sh(script, flags=flags).returncode == 0
        assert (decided.returncode == 0) == allowed == (op == "read")
