"""Secrets are masked in records, and on request in output, terminals and diffs."""

import json
import os
import pty
import random
import string
import subprocess

import pytest
from harness import HANG, wait_readable, write
from wire import peer, servers, shell  # noqa: F401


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
    flags = ["--redact", "--columns", "30"]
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
        pieces = [secret[at : at + 5] for secret in (TOKEN, KNOWN) for at in range(20)]
        assert not any(piece in shown for piece in pieces)
    finally:
        host.corral("term", "end", terminal)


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
