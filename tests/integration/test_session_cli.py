"""`corral session`, as a shell script would use it."""

import json
import os
import signal
import subprocess

import pytest
from harness import CORRAL, HANG, wait_readable, write


class Session:
    def __init__(self, host, *flags):
        started = host.corral("session", "start", *flags)
        assert (started.returncode, started.stderr) == (0, "")
        self.host = host
        self.id = started.stdout.strip()
        self.pid = listed(host)[self.id]["owner"]["pid"]
        self.server = os.pidfd_open(self.pid)

    def sh(self, script, *flags, **options):
        arguments = ["session", "exec", self.id, *flags, "--", "sh", "-c", script]
        return self.host.corral(*arguments, **options)

    def start(self, script, **options):
        arguments = ["session", "exec", self.id, "--", "sh", "-c", script]
        process = self.host.spawn(CORRAL, *arguments, **options)
        assert process.stdout.readline() == "ready\n"
        return process


def listed(host):
    done = host.corral("session", "list", "--json")
    assert done.returncode == 0, done.stderr
    return {info["id"]: info for info in json.loads(done.stdout)["sessions"]}


def registry(host):
    return host.home / ".local/state/corral/sessions"


@pytest.fixture
def start(host):
    sessions = []
    yield lambda *flags: sessions.append(Session(host, *flags)) or sessions[-1]
    for session in sessions:
        host.corral("session", "close", session.id)
        wait_readable(session.server)
        os.close(session.server)


def test_private_folders_last_and_are_not_shared(start):
    one, other = start(), start()
    assert one.sh("echo a > /tmp/x; echo b > ~/y").returncode == 0
    assert one.sh("cat /tmp/x ~/y").stdout == "a\nb\n"
    assert "No such file" in other.sh("cat /tmp/x").stderr


def test_server_from_one_command_answers_the_next(host, start):
    write(
        host.workspace / "server.py",
        "import os, socket\n"
        "server = socket.create_server(('127.0.0.1', 8080))\n"
        "if os.fork(): raise SystemExit\n"
        "while True:\n"
        "    caller = server.accept()[0]\n"
        "    print('a line of log', flush=True)\n"
        "    caller.sendall(b'hello'); caller.close()\n",
    )
    session = start()
    with open(host.outside / "log", "w") as log:
        assert session.sh("python3 server.py", stdout=log, stderr=log).returncode == 0
    for _ in range(2):
        assert session.sh("bash -c 'cat < /dev/tcp/127.0.0.1/8080'").stdout == "hello"


@pytest.mark.parametrize(
    ("script", "flags", "status", "outcome"),
    [
        ("exit 3", [], 3, "exited"),
        ("kill -TERM $$", [], 143, "signaled"),
        ("sleep 100", ["--timeout", "0.05"], 124, "timed_out"),
        ("true", ["--cwd", "/etc"], 125, "refused"),
    ],
)
def test_status_and_report_are_those_of_run(host, start, script, flags, status, outcome):
    done = start().sh(script, "--report", "r.json", *flags)
    report = json.loads((host.workspace / "r.json").read_text())
    assert (done.returncode, report["exit_code"], report["outcome"]) == (status, status, outcome)


def test_policy_options_apply_to_every_command(host, start):
    write(host.workspace / ".env", "secret")
    assert start().sh("cat .env").stdout == "secret"
    done = start("--hide", ".env", "--env", "A=b").sh("echo $A; cat .env")
    assert done.stdout == "b\n"
    assert "Permission denied" in done.stderr


def test_one_command_can_be_read_only(host, start):
    session = start()
    assert "Read-only file system" in session.sh("touch x", "--read-only").stderr
    assert session.sh("touch x").returncode == 0


def test_streams_and_directory_are_the_callers(host, start):
    session = start()
    (host.workspace / "sub").mkdir()
    done = session.sh("pwd; cat; echo e >&2", input="in\n", cwd=host.workspace / "sub")
    assert (done.stdout, done.stderr) == (f"{host.workspace}/sub\nin\n", "e\n")

    write(host.workspace / "list", "1\n2\n3\n")
    loop = 'while read x; do "$0" session exec "$1" -- echo $x; done < list'
    assert host.native("sh", "-c", loop, CORRAL, session.id).stdout == "1\n2\n3\n"


def test_signal_reaches_the_handler(start):
    process = start().start("trap 'exit 7' TERM; echo ready; sleep 100 >/dev/null & wait")
    process.terminate()
    assert process.wait(HANG) == 7


def test_killing_exec_ends_its_command_and_not_the_session(start):
    session = start()
    process = session.start("setsid sleep 100 & echo ready; exec sleep 100")
    process.kill()
    assert process.stdout.read() == ""
    assert session.sh("true").returncode == 0


def test_close_ends_everything_and_leaves_nothing(host, start):
    session = start()
    process = session.start("setsid sleep 100 & echo ready; exec sleep 100")
    assert listed(host)[session.id]["executions"] == 1
    assert host.corral("session", "close", session.id).returncode == 0
    assert (process.wait(HANG), process.stdout.read()) == (137, "")

    assert listed(host) == {}
    done = session.sh("true")
    assert done.returncode == 125
    assert f'there is no session "{session.id}"' in done.stderr
    wait_readable(session.server)
    assert list(registry(host).iterdir()) == []


def test_idle_session_ends_but_not_while_a_command_runs(host, start):
    busy = start("--idle-timeout", "2")
    process = busy.start("echo ready; cat", stdin=subprocess.PIPE)
    idle = start("--idle-timeout", "2")
    wait_readable(idle.server)
    assert list(listed(host)) == [busy.id]
    process.stdin.close()
    assert process.wait(HANG) == 0


def test_dead_supervisor_takes_its_sandbox_and_is_cleared_up(host, start):
    session = start()
    process = session.start("echo ready; exec sleep 100")
    signal.pidfd_send_signal(session.server, signal.SIGKILL)
    assert (process.wait(HANG), process.stdout.read()) == (125, "")
    wait_readable(session.server)
    assert len(list(registry(host).iterdir())) == 2
    assert listed(host) == {}
    assert list(registry(host).iterdir()) == []


def test_session_of_another_machine_is_listed_and_left_alone(host, start):
    lock = json.loads((registry(host) / f"{start().id}.lock").read_text())
    lock["owner"].update(boot_id="another", host_name="elsewhere")
    far = write(registry(host) / "far.lock", json.dumps(lock))
    assert listed(host)["far"]["liveness"] == "unverified"
    done = host.corral("session", "close", "far")
    assert done.returncode == 125
    assert "elsewhere" in done.stderr
    assert far.exists()


def test_no_sandbox_can_see_a_sessions_socket(host, start):
    start()
    write(host.home / ".local/state/other", "seen")
    script = "cat ~/.local/state/other; ls -A ~/.local/state/corral"
    assert host.sh(script, flags=["--read", host.home / ".local"]).stdout == "seen"
    assert registry(host).parent.stat().st_mode & 0o777 == 0o700


def test_refused_start_prints_no_id_and_leaves_no_session(host):
    done = host.corral("session", "start", "-w", "/")
    assert (done.returncode, done.stdout) == (125, "")
    assert "whole file system" in done.stderr
    assert listed(host) == {}


@pytest.mark.parametrize("name", ["nothing", "../x", ""])
def test_unknown_session_is_named(host, name):
    done = host.corral("session", "exec", name, "--", "touch", "ran")
    assert done.returncode == 125
    assert f'there is no session "{name}"' in done.stderr
