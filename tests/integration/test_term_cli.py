"""`corral term`, as a shell script would use it."""

import base64
import json
import os
import pty
import signal
import socket
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest
from harness import CORRAL, wait_readable, write

# Shows in hexadecimal each byte that is typed, after the first argument as the terminal's set-up.
SPY = """
import os, sys, tty
tty.setraw(0)
os.write(1, sys.argv[1].encode() + b"ready:")
while True: os.write(1, os.read(0, 4096).hex().encode())
"""


def roster(host):
    return host.home / ".local/state/corral/terminals"


def left(host):
    return sorted(path.name for path in roster(host).glob("*"))


def listed(host):
    done = host.corral("term", "list", "--json")
    assert done.returncode == 0, done.stderr
    return {info["id"]: info for info in json.loads(done.stdout)["terminals"]}


def refused(done, message, status=125):
    lines = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert all(line.startswith("corral: ") for line in lines)
    return message in done.stderr


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Terminal:
    def __init__(self, host, command, flags, **options):
        started = host.corral("term", "start", *flags, "--", *command, **options)
        assert (started.returncode, started.stderr) == (0, "")
        self.host = host
        self.printed = started.stdout
        self.id = json.loads(self.printed)["id"] if "--json" in flags else self.printed.strip()
        pid = json.loads((roster(host) / f"{self.id}.lock").read_text())["owner"]["pid"]
        self.holder = os.pidfd_open(pid)
        self.keeper = os.pidfd_open(pid if "--session" in flags else parent_of(pid))

    def __call__(self, verb, *arguments, **options):
        return self.host.corral("term", verb, self.id, *arguments, **options)

    def ok(self, verb, *arguments, **options):
        done = self(verb, *arguments, **options)
        assert (done.returncode, done.stderr) == (0, ""), self("capture").stdout.rstrip()
        return done.stdout

    def json(self, verb, *arguments):
        return json.loads(self.ok(verb, "--json", *arguments))

    def shows(self, text):
        assert self.ok("wait", f"--text={text}", "--timeout", "30") == ""
        return self

    def exits(self):
        self.ok("wait", "--exit", "--timeout", "30")
        return self


@pytest.fixture
def start(host):
    terminals = []

    def start(*command, flags=(), **options):
        terminals.append(Terminal(host, command, flags, **options))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal("end", "--grace", "0")
        wait_readable(terminal.keeper)
        os.close(terminal.keeper)
        os.close(terminal.holder)


@pytest.fixture
def sh(start):
    return lambda script, *flags, **options: start("sh", "-c", script, flags=flags, **options)


@pytest.fixture
def session(host):
    name = host.corral("session", "start", "--env", "A=b").stdout.strip()
    yield name
    host.corral("session", "close", name)


def test_a_script_drives_a_shell_and_nothing_is_left(host):
    script = """
        set -e
        id=$("$0" term start -- bash --norc 2>&1 3>&1)
        "$0" term wait "$id" --text bash
        "$0" term type "$id" --enter 'echo $((6 * 7)) $TERM; exit 3'
        "$0" term wait "$id" --exit --timeout 30
        "$0" term capture "$id" | grep '^42'
        "$0" term end "$id"
    """
    done = host.native("sh", "-c", script, CORRAL)
    assert (done.returncode, done.stdout, done.stderr) == (0, "42 xterm-256color\nexited 3\n", "")
    assert listed(host) == {}


def test_the_target_starts_as_under_run(host, sh):
    (host.workspace / "sub").mkdir()
    write(host.workspace / "sub/.env", "secret")
    script = "pwd; echo $A; cat .env; grep SigBlk /proc/self/status"
    terminal = sh(script, "--cwd", "sub", "--env", "A=b", "--hide", "sub/.env").exits()
    assert (
        terminal.ok("capture").split()
        == host.sh(
            f"exec 2>&1; {script}", flags=["--cwd", "sub", "--env", "A=b", "--hide", "sub/.env"]
        ).stdout.split()
    )
    assert "secret" not in terminal.ok("capture")


def test_start_works_with_closed_streams(host):
    done = host.native("sh", "-c", '"$0" term start -- echo hello <&- 2>&-', CORRAL)
    assert host.corral("term", "wait", done.stdout.strip(), "--text", "hello").returncode == 0
    assert host.corral("term", "end", done.stdout.strip()).returncode == 0


def test_text_keys_and_paste_arrive_as_their_bytes(start):
    terminal = start("python3", "-c", SPY, "\x1b[?2004h").shows("ready:")
    assert terminal.ok("type", "--", "-x") == ""
    assert terminal.ok("type", "--enter", os.fsdecode(b"\xff")) == ""
    assert terminal.ok("keys", "C-c", "Up", "-") == ""
    assert terminal.ok("paste", input="a\n") == ""
    sent = terminal.json("paste", "--enter", "é")
    assert base64.b64decode(sent["data"]) == "\x1b[200~é\x1b[201~\r".encode()
    everything = b"-x\xff\r\x03\x1b[A-\x1b[200~a\r\x1b[201~" + base64.b64decode(sent["data"])
    terminal.shows("ready:" + everything.hex()[:74])
    terminal.shows(everything.hex()[74:])


def test_size_is_given_and_changed(host, sh):
    script = "trap 'stty size' WINCH; stty size; while :; do read x; done"
    terminal = sh(script, "--rows", "5", "--json").shows("5 80")
    assert json.loads(terminal.printed) == listed(host)[terminal.id]
    assert terminal.json("resize", "7", "30")["terminal"]["size"] == {"rows": 7, "columns": 30}
    assert terminal.shows("7 30").ok("capture") == "5 80\n7 30\n" + "\n" * 5
    assert host.corral("term", "list").stdout.split() == [terminal.id, "7x30", "running", "sh"]


def test_capture_gives_each_view(host, sh):
    terminal = sh(r"seq 11 15; printf '\033[1;31m<red>'", "--rows", "3").exits()
    assert terminal.ok("capture") == "14\n15\n<red>\n"
    assert terminal.ok("capture", "--region", "1,1") == "5\nred>\n"
    assert terminal.ok("capture", "--region", "2,1,1,3") == "red\n"
    assert terminal.ok("capture", "--scrollback") == "11\n12\n13\n14\n15\n<red>\n"
    assert terminal.ok("capture", "--scrollback", "1") == "13\n14\n15\n<red>\n"
    assert host.corral("term", "capture", "--scrollback", terminal.id).stdout.startswith("11\n")
    assert terminal.ok("capture", "--raw=4") == "red>"
    assert base64.b64decode(terminal.json("capture", "--raw", "6")["raw"]) == b"m<red>"

    cell = json.loads(terminal.ok("capture", "--cells"))["cells"][2]["cells"][0]
    assert (cell["text"], cell["bold"], cell["foreground"]["index"]) == ("<", True, 1)
    assert terminal.ok("capture", "--svg", "a.svg") == ""
    assert "<red>" in "".join(xml.parse(host.workspace / "a.svg").getroot().itertext())


def test_nothing_from_the_target_acts_on_the_users_terminal(host, start):
    hostile = "a\x1b]0;t\x07\x00\u009b\u202eb".encode() + b"\xff"
    (host.workspace / "hostile").write_bytes(hostile)
    terminal = start("cat", "hostile").exits()
    assert terminal("capture", "--raw", text=False).stdout == hostile

    for flags in [], ["--raw"], ["--json"], ["--cells", "--region", "0,0,1,4"]:
        master, slave = pty.openpty()
        with open(master, "rb", buffering=0) as user, open(slave, "wb") as out:
            assert terminal("capture", *flags, stdout=out).returncode == 0
            os.write(slave, b"END")
            shown = b""
            while not shown.endswith(b"END"):
                shown += user.read(4096)
        assert b"a" in shown
        assert shown.decode().replace("\r\n", "").isprintable()


def test_wait_says_whether_its_condition_held(sh):
    terminal = sh("echo one; read x; echo two").shows("one")
    assert terminal.json("wait")["wait_end"] == "quiet"
    assert terminal.json("wait", "--pattern", "^o.e$", "--quiet", "1ms")["match"] == "one"
    revision = str(terminal.json("capture")["revision"])
    for condition in ["--text", "two"], ["--exit"], ["--after", revision, "--quiet", "0"]:
        assert refused(terminal("wait", *condition, "--timeout", "0.01"), "timed out", status=1)

    terminal.ok("keys", "Enter")
    terminal.ok("wait", "--after", revision)
    revision = str(terminal.exits().shows("two").json("wait")["revision"])
    assert refused(terminal("wait", "--text", "three"), "has ended", status=1)
    assert refused(terminal("wait", "--after", revision), "has ended", status=1)
    done = terminal("wait", "--text", "three", "--json")
    assert (done.returncode, json.loads(done.stdout)["wait_end"]) == (1, "exited")


@pytest.mark.parametrize(
    ("script", "grace", "line", "status"),
    [
        ("echo ready; exec sleep 100", "30", "signaled 129 (SIGHUP)", 129),
        ("trap '' HUP; echo ready; exec sleep 100", "10ms", "signaled 137 (SIGKILL)", 137),
        ("trap 'exit 4' HUP; echo ready; sleep 100 & wait", "30", "exited 4", 4),
    ],
)
def test_end_gives_the_status_and_the_report_is_there(host, sh, script, grace, line, status):
    terminal = sh(script, "--report", "r.json").shows("ready")
    assert terminal.ok("end", "--grace", grace) == line + "\n"
    assert json.loads((host.workspace / "r.json").read_text())["exit_code"] == status
    assert refused(terminal("end"), f'there is no terminal "{terminal.id}"')
    wait_readable(terminal.keeper)
    assert left(host) == []


def test_timeout_ends_the_target_and_idleness_the_terminal(host, sh):
    done = sh("sleep 100", "--timeout", "0.01").exits()("end", "--json")
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (0, "timed_out")
    assert "the command timed out" in done.stderr

    terminal = sh("echo ready; read x", "--idle-timeout", "1ms", "--report", "r.json")
    terminal.shows("ready").ok("wait", "--quiet", "20ms")
    terminal("keys", "Enter")
    wait_readable(terminal.keeper)
    assert json.loads((host.workspace / "r.json").read_text())["outcome"] == "exited"
    assert terminal.id not in "".join(left(host))


def test_end_says_what_run_would_and_rollback_spares_the_recording(host, sh):
    flags = ["--txn", "dry-run", "--explain", "--hide", write(host.workspace / ".env")]
    done = sh("touch new; cat .env; echo é", *flags, "--record", "a.cast").exits()("end")
    assert (done.returncode, done.stdout) == (0, "exited 0\n")
    for message in "denied: read", "added     new", "this was a dry run":
        assert f"corral: {message}" in done.stderr
    assert sorted(path.name for path in host.workspace.iterdir()) == [".env", "a.cast"]

    head, *events = map(json.loads, (host.workspace / "a.cast").read_text().splitlines())
    assert (head["version"], head["height"], head["width"]) == (2, 24, 80)
    assert "".join(event[2] for event in events).endswith("é\r\n")


def test_no_file_is_written_through_the_targets_link(host, sh):
    victim = write(host.outside / "victim", "safe")
    script = f"for n in r.json a.cast a.svg; do ln -s {victim} $n; done; ln -s {host.outside} out"
    terminal = sh(script, "--report", "r.json", "--record", "a.cast").exits()
    terminal.ok("capture", "--svg", "a.svg")
    done = terminal("capture", "--svg", host.workspace / "out/victim", cwd=host.outside)
    assert refused(done, "--svg: ")
    terminal.ok("end")
    assert refused(host.corral("term", "start", "--record", "out/victim", "true"), "--record: ")

    assert victim.read_text() == "safe"
    for name in "r.json", "a.cast", "a.svg":
        assert (host.workspace / name).read_text()[0] in "{<"


@pytest.mark.parametrize("option", ["--report", "--record"])
def test_end_fails_if_a_file_could_not_be_written(host, sh, option):
    done = sh("mkdir file", option, "file").exits()("end")
    assert (done.returncode, done.stdout) == (125, "exited 0\n")
    assert "cannot write the re" in done.stderr
    assert [path.name for path in host.workspace.iterdir()] == ["file"]


def test_a_recording_can_go_to_a_pipe(sh):
    reader, writer = os.pipe()
    with open(reader) as pipe:
        sh("echo hello", "--record", f"/dev/fd/{writer}", pass_fds=[writer])
        os.close(writer)
        assert "hello" in pipe.read()


def test_end_fails_if_the_recording_is_cut_short(sh):
    done = sh("echo hello", "--record", "/dev/full").exits()("end")
    assert done.returncode == 125 and "the recording may lack its end" in done.stderr
    assert sh("echo hello", "--record", "/dev/zero").exits().ok("end") == "exited 0\n"


@pytest.mark.parametrize(("answer", "shown"), [(0, "contents"), (1, "Permission denied")])
def test_approver_answers_and_cannot_be_rewritten(host, sh, answer, shown):
    private = write(host.outside / "private", "contents")
    approver = write(host.workspace / "approve", f"#!/bin/sh\nexit {answer}\n", 0o755)
    script = f"echo 'exit 0' > approve; echo ok > other; read x; cat {private} 2>&1 | tail -c 18"
    terminal = sh(script, "--ask", private, "--approver", approver)
    terminal.ok("keys", "Enter")
    terminal.exits().shows(shown)
    assert approver.read_text().endswith(f"sh\nexit {answer}\n")
    assert (host.workspace / "other").exists()


def test_an_approver_that_cannot_run_is_named(host, sh):
    private = write(host.outside / "private")
    approver = write(host.outside / "approve", "#!/nonexistent\n", 0o755)
    done = sh(f"cat {private}", "--ask", private, "--approver", approver).exits()("end")
    assert done.stdout == "exited 1\n"
    assert "the approver could not be run" in done.stderr


def test_terminals_share_a_session_which_outlasts_them(host, sh, session):
    host.corral("session", "exec", session, "--", "sh", "-c", "echo shared > /tmp/x")
    one = sh("echo $A $(cat /tmp/x); read x", "--session", session).shows("b shared")
    other = sh("touch x", "--session", session, "--read-only").shows("Read-only file system")
    assert {name: info["session"] for name, info in listed(host).items()} == {
        one.id: session,
        other.id: session,
    }
    for terminal in one, other:
        terminal.ok("end")
        wait_readable(terminal.keeper)
    assert left(host) == []
    assert host.corral("session", "exec", session, "--", "true").returncode == 0


def test_a_session_takes_no_policy_and_no_approver_that_it_can_change(host, session):
    approver = write(host.workspace / "approve", "#!/bin/sh\n", 0o755)
    for flags, message in [
        (["--hide", "x"], "--hide cannot go with --session"),
        (["--approver", approver], "the session's commands can change"),
        (["--rows", "0"], "rows"),
    ]:
        assert refused(host.corral("term", "start", "--session", session, *flags, "true"), message)
        assert left(host) == []


def test_closing_the_session_ends_its_terminals_target(host, sh, session):
    terminal = sh("echo ready; sleep 100", "--session", session).shows("ready")
    assert host.corral("session", "close", session).returncode == 0
    assert terminal.exits()("end").stdout.startswith("signaled 137")


@pytest.mark.parametrize("victim", ["keeper", "holder", "keeper in a session"])
def test_a_killed_keeper_or_server_takes_the_target_and_is_cleared_up(host, sh, request, victim):
    flags = ["--session", request.getfixturevalue("session")] if "session" in victim else []
    os.mkfifo(host.workspace / "life")
    terminal = sh("exec sleep 100 > life", "--report", "r.json", *flags)
    with open(host.workspace / "life") as life:
        signal.pidfd_send_signal(getattr(terminal, victim.split()[0]), signal.SIGKILL)
        wait_readable(life)
    wait_readable(terminal.keeper)
    wait_readable(terminal.holder)
    assert listed(host) == {}
    assert left(host) == []
    assert refused(terminal("capture"), "there is no terminal")
    if victim == "holder":
        report = json.loads((host.workspace / "r.json").read_text())
        assert (report["outcome"], report["exit_code"]) == ("signaled", 125)


def test_a_terminal_whose_id_cannot_be_printed_is_ended(host):
    with open("/dev/full", "w") as full:
        done = host.corral("term", "start", "sleep", "100", stdout=full)
    assert (done.returncode, done.stderr.count("cannot write to standard output")) == (125, 1)
    assert left(host) == []


def test_end_does_not_wait_for_another_caller(host, sh):
    terminal = sh("read x")
    with socket.socket(socket.AF_UNIX) as idler:
        idler.connect(str(roster(host) / terminal.id))
        terminal.ok("end")


def test_terminal_of_another_machine_is_listed_and_left_alone(host, sh):
    lock = json.loads((roster(host) / f"{sh('read x').id}.lock").read_text())
    lock["owner"].update(boot_id="another", host_name="elsewhere")
    far = write(roster(host) / "far.lock", json.dumps(lock))
    assert "far  unreachable\n" in host.corral("term", "list").stdout
    assert refused(host.corral("term", "end", "far"), "elsewhere")
    assert far.exists()


@pytest.mark.parametrize(
    ("line", "status", "outcome", "message"),
    [
        ("nothing", 127, "exec_failed", "not found in the sandbox"),
        ("/etc/passwd", 126, "exec_failed", "Permission denied"),
        ("-w / true", 125, "refused", "whole file system"),
        ("--cwd missing true", 125, "refused", "working directory"),
        ("--rows 0 true", 125, "refused", "rows"),
        ("--columns 70000 true", 125, "refused", "columns"),
        ("--rows 4294967320 true", 125, "refused", "--rows cannot be"),
        ("--timeout 0 true", 125, "refused", "--timeout cannot be"),
        ("--read-only true", 125, "refused", "there is no --session"),
        ("--session nothing true", 125, "refused", 'there is no session "nothing"'),
        ("--record missing/a.cast true", 125, "setup_failed", "cannot write the recording"),
    ],
)
def test_a_start_that_fails_says_why_and_leaves_nothing(host, line, status, outcome, message):
    flags = ["--report", "r.json"] + ([] if "--record" in line else ["--record", "a.cast"])
    assert refused(host.corral("term", "start", *flags, *line.split()), message, status)
    assert json.loads((host.workspace / "r.json").read_text())["outcome"] == outcome
    assert [path.name for path in host.workspace.iterdir()] == ["r.json"]
    assert left(host) == []


def test_bad_requests_are_refused_and_do_no_harm(start):
    terminal = start("python3", "-c", SPY, "").shows("ready:")
    for line, message in [
        ("keys a Entr", "Entr"),
        ("type -x", "put -- before it"),
        ("keys \udcff", "a key is not UTF-8"),
        ("wait --text \udcff", "to wait for is not UTF-8"),
        ("resize 0 80", "rows"),
        ("resize 24 100000", "columns"),
        ("resize 24 8x", 'a size cannot be "8x"'),
        ("capture --region 24,0", "region"),
        ("capture --region 0,0,0,5", "--region cannot be"),
        ("capture --region 0,0,1", "--region cannot be"),
        ("capture --region 0,0,1,1,", "--region cannot be"),
        ("capture --scrollback=x", "--scrollback cannot be"),
        ("capture --scrollback --raw", "would not show"),
        ("wait --timeout 0", "timeout"),
        ("wait --timeout 31", "timeout"),
        ("wait --timeout 1 --quiet 2", "quiet"),
        ("wait --timeout -1", "--timeout cannot be"),
        ("wait --after x", "--after cannot be"),
        ("wait --pattern (", "pattern"),
        ("wait --text a --pattern b", "cannot go together"),
        ("end --grace 31", "grace"),
    ]:
        assert refused(terminal(*line.split()), message), line
    assert refused(terminal("paste", input="a\0b"), "holds a NUL")
    assert refused(terminal("paste", input="a" * (2**20 + 1)), "over the limit of 1.0 MiB")

    terminal.ok("type", "z")
    assert terminal.shows("7a").ok("capture").split() == ["ready:7a"]


@pytest.mark.parametrize("line", ["type x", "keys x", "capture", "resize 1 1", "wait", "end"])
def test_unknown_terminal_is_named(host, session, line):
    verb, *rest = line.split()
    roster(host).mkdir(mode=0o700)
    for name in "nothing", f"../sessions/{session}", "":
        assert refused(host.corral("term", verb, name, *rest), f'there is no terminal "{name}"')
