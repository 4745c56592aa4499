"""Secrets are masked in records, and on request in output, terminals and diffs."""

import json
import os
import pty
import random
import string
import subprocess

import pytest
from harness import HANG, wait_readable, write
from wire import command, peer, servers, shell  # noqa: F401


def made_up(seed, size):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=size))


TOKEN = "gh" + "p_" + made_up(1, 36)
KNOWN = made_up(2, 24)
BODY = [made_up(seed, 64) for seed in range(3, 23)]
KEY = "\n".join(["-----BEGIN PRIVATE" + " KEY-----", *BODY, "-----END PRIVATE" + " KEY-----\n"])
TEXT = f"a {TOKEN} b {KNOWN}"
MASKED = f"a {'*' * len(TOKEN)} b {'*' * len(KNOWN)}"


@pytest.fixture(autouse=True)
def stored(host):
    done = host.corral("secret", "add", "MINE", "--host", "example.test", input=KNOWN)
    assert done.returncode == 0, done.stderr
    write(host.workspace / "text", TEXT)


def log(host):
    return (host.home / ".local/state/corral/audit/current.jsonl").read_text()


def read_until(fd, ending):
    data = b""
    while not data.endswith(ending):
        wait_readable(fd)
        data += os.read(fd, 4096) or pytest.fail(repr(data))
    return data.decode()


def test_records_hold_no_secret(host):
    script = f"touch {KNOWN}; /bin/echo {TOKEN} --password 'two words' kept"
    flags = ["--changes", "--scope", KNOWN, "--deny-command", "echo"]
    write(host.workspace / "script", script)
    _, report = host.report("sh", "script", TOKEN, "--password", "hunter", "seen", flags=flags)
    command = json.loads(log(host).splitlines()[0])["command"]
    assert command == ["sh", "script", "[redacted]", "--password", "[redacted]", "seen"]
    for text in log(host), json.dumps(report):
        assert "--password [redacted] kept" in text
        assert not any(secret in text for secret in (TOKEN, KNOWN, "hunter", "two words"))
    assert [change["path"] for change in report["changes"]] == ["[redacted]"]


def test_a_refusal_holds_no_known_value(host):
    for done, report in host.report("true", flags=["--cwd", KNOWN]), host.report(KNOWN):
        assert "[redacted]" in done.stderr
        assert KNOWN not in done.stderr + json.dumps(report) + log(host)


def test_no_request_gets_a_secret_back_in_its_error(host, peer):  # noqa: F811
    own, offered = made_up(30, 24), made_up(31, 24)

    def secrets(value):
        return [{"secret": {"name": "OWN", "hosts": ["example.test"]}, "value": value.encode()}]

    peer.open_session(secrets=secrets(own))
    for text in TOKEN, KNOWN, own, "plain":
        shown = "plain" if text == "plain" else "[redacted]"
        for request in {"close_session": {"session": text}}, {"get_diff": {"id": text}}:
            assert shown in peer.call(**request).error.message

    policy = {"workspace": f"/no/{offered}"}
    assert offered in peer.call(open_session={"policy": policy}).error.message
    refused = peer.call(open_session={"policy": policy, "secrets": secrets(offered)})
    assert "/no/[redacted]" in refused.error.message

    host.env["OWN"] = offered
    for text in KNOWN, offered:
        done = host.corral("session", "start", "--secret-env=OWN=example.test", "--workspace", text)
        assert "/[redacted]" in done.stderr and text not in done.stderr


def test_no_verb_repeats_a_secret_in_its_error(host):
    for words in ["session", "close"], ["txn", "diff"], ["session", "start", "--profile"]:
        assert "plain" in host.corral(*words, "plain").stderr
        said = host.corral(*words, KNOWN).stderr
        assert "[redacted]" in said and KNOWN not in said


@pytest.mark.parametrize("secret", [TOKEN, KNOWN])
def test_a_decision_that_is_cut_inside_a_secret_loses_its_start(host, secret):
    def target(*words):
        _, report = host.report("echo", *words, flags=["--deny-command", "echo"])
        return report["decisions"][0]["target"]

    room = target("x" * 10000).count("x")
    assert room < 10000
    assert target("x" * (room - 17), secret).endswith("x [redacted]...")
    assert secret[:16] not in log(host)


def test_an_error_that_is_cut_inside_a_secret_loses_its_start(host):
    padding = "x/" * 400
    done = host.run("true", flags=["--workspace", f"/{padding}"])
    room = done.stderr.count("x/") * 2
    assert room < len(padding)
    done = host.run("true", flags=["--workspace", f"/{padding[: room - 16]}{KNOWN}"])
    assert "x/x/" in done.stderr and KNOWN[:8] not in done.stderr + log(host)


def test_a_subscriber_hears_no_secret(host, peer):  # noqa: F811
    write(host.workspace / KNOWN, "#!/bin/sh\n").chmod(0o755)
    peer.done(subscribe={"audit": True, "events": True})
    peer.finish(peer.start(command(f"./{KNOWN}", TOKEN)))
    records = [peer.news("audited").record for _ in range(2)]
    events = [peer.news("observed") for _ in range(2)]
    assert records[0].command == ["./[redacted]", "[redacted]"]
    assert events[0].started.program == "./[redacted]" and events[1].HasField("finished")
    assert not any(secret in f"{records} {events}" for secret in (TOKEN, KNOWN))


def test_text_on_which_a_rule_runs_away_is_masked_whole(host, peer):  # noqa: F811
    text = "a" * 48 + "! plain"
    write(host.workspace / "slow", text)
    assert peer.finish(peer.start(shell("cat slow", redact=True)))[1] == text.encode()
    rule = {"kind": "own", "pattern": r"(?:a+)+\d", "keywords": ["aaa"]}
    assert not peer.refusal(change_detection={"add": [rule]})

    assert peer.finish(peer.start(shell("echo plain", redact=True)))[1] == b"plain\n"
    shown = peer.finish(peer.start(shell("cat slow", redact=True)))[1]
    assert len(shown) == len(text) and shown.startswith(b"*" * 49)
    peer.finish(peer.start(command("true", text)))
    assert json.loads(log(host).splitlines()[-2])["command"] == ["true", "[redacted]"]


def test_output_is_masked_on_each_route(host, peer):  # noqa: F811
    assert host.run("cat", "text").stdout == TEXT
    done = host.sh("cat text; cat text >&2", flags=["--redact"])
    assert (done.stdout, done.stderr) == (MASKED, MASKED)

    with (host.outside / "out").open("w") as file:
        host.sh("yes $(cat text) | head -n 20000", flags=["--redact"], stdout=file)
    assert (host.outside / "out").read_text().splitlines() == [MASKED] * 20000

    _, *streams = peer.finish(peer.start(shell("cat text; cat text >&2", redact=True)))
    assert streams == [MASKED.encode()] * 2
    refused = peer.call(prepare={"command": shell("true", redact=True, stdout_route="ROUTE_PTY")})
    assert "cannot be redacted" in refused.error.message

    master, slave = pty.openpty()
    host.start("sh", "-c", "cat text; echo", flags=["--redact"], stdout=slave)
    assert read_until(master, b"\n").strip() == MASKED
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("secret", [TOKEN, KNOWN])
def test_a_prompt_is_shown_and_half_a_secret_is_not(host, secret):
    # The prompt is shown only after a pause, which by then has come for the other stream too.
    script = f"printf '> {secret[:20]}' >&2; printf 'Password: '; read x; echo {secret[20:]} >&2"
    process = host.start("sh", "-c", script, flags=["--redact"], stdin=subprocess.PIPE)
    assert read_until(process.stdout.fileno(), b": ") == "Password: "
    assert process.communicate("\n", HANG) == ("", f"> {'*' * len(secret)}\n")


def test_a_terminal_shows_no_secret(host):
    script = r"""printf '\033]0;%s\007' "$(cat text)"; grep --color=always '[0-9]' text
        yes token | head -n 300; printf 'Password: '; read x; cat text; echo; echo over; read x"""
    cast, svg = host.outside / "cast", host.outside / "svg"
    flags = ["--redact", "--columns", "30", "--record", cast]
    terminal = host.corral("term", "start", *flags, "--", "sh", "-c", script).stdout.strip()

    def term(verb, *words):
        done = host.corral("term", verb, terminal, *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    try:
        term("wait", "--text", "Password:")
        term("type", "--enter", KNOWN)
        term("wait", "--text", "over")
        assert MASKED in term("capture").replace("\n", "")
        shown = term("capture", "--json") + term("capture", "--raw")
        assert f"]0;{MASKED}" in shown and f"Password: {'*' * len(KNOWN)}" in shown
        term("capture", "--svg", svg)
    finally:
        host.corral("term", "end", terminal)
    pieces = [secret[at : at + 5] for secret in (TOKEN, KNOWN) for at in range(20)]
    for text in shown, svg.read_text(), cast.read_text():
        assert "over" in text and not any(piece in text for piece in pieces)


def test_a_patch_is_masked(host):
    write(host.workspace / "key", KEY)
    script = f"sed -i 10s/^./0/ key; cp text {KNOWN}; (cat text; printf '\\0') > binary"
    write(host.workspace / "script", script)
    _, report = host.report("sh", "script", flags=["--txn", "dry-run"])
    diff = ["txn", "diff", report["transactions"][0], "--patch"]
    assert BODY[8] in host.corral(*diff).stdout

    patch = host.corral(*diff, "--redact").stdout
    assert f"\n-{'*' * 64}\n+{'*' * 64}\n" in patch and f"+{MASKED}" in patch
    assert not any(secret in patch for secret in (TOKEN, KNOWN, *BODY))
    assert host.native("git", "apply", "--include=binary", input=patch).returncode == 0
    assert (host.workspace / "binary").read_text() == MASKED + "\0"


def test_a_host_gets_a_patch_without_its_sessions_values(host, peer):  # noqa: F811
    own = made_up(30, 24)
    given = {"secret": {"name": "OWN", "hosts": ["example.test"]}, "value": own.encode()}
    peer.open_session(secrets=[given])
    request = {"id": peer.call(begin_transaction={}).transaction.id, "patch": True}
    write(host.workspace / "new", f"{TEXT} {own}\n")
    assert f"+{TEXT} {own}\n".encode() in peer.call(get_diff=request).diff.patch
    patch = peer.call(get_diff={**request, "redact": True}).diff.patch
    assert f"+{MASKED} {'*' * len(own)}\n".encode() in patch


def test_a_session_masks_its_output_on_a_terminal(host):
    session = host.corral("session", "start").stdout.strip()
    master, slave = pty.openpty()
    try:
        words = ["session", "exec", session, "--redact", "--", "sh", "-c", "cat text; echo"]
        assert host.corral(*words, stdin=slave, stdout=slave).returncode == 0
        assert read_until(master, b"\n").strip() == MASKED
    finally:
        host.corral("session", "close", session)
        os.close(master)
        os.close(slave)
