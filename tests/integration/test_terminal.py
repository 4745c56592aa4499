"""The target gets a terminal of its own, which behaves like the user's."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
from subprocess import PIPE

import pytest
from harness import CORRAL, HANG

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
PROMPT = "outer> "
# One program, since a shell loses a SIGINT that comes just before its exec.
SLEEPER = "perl -e 'warn qq(ready); sleep'"


class Terminal:
    """The user's terminal: a window to read and a keyboard to type on."""

    def __init__(self, host):
        self.host = host
        self.master, self.slave = os.openpty()
        self.unread = ""
        self.corral = [CORRAL, "run"]
        self.sessions = []
        self.resize(24, 80)

    def spawn(self, *command, **options):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        leader = ["env", "--default-signal", "setsid", "--ctty"]
        return self.host.spawn(*leader, *command, **{**streams, **options})

    def enter_session(self, *policy):
        self.sessions.append(self.host.corral("session", "start", *policy).stdout.strip())
        self.corral = [CORRAL, "session", "exec", self.sessions[-1]]

    def run(self, script, flags=(), policy=(), **options):
        if self.sessions and policy:
            self.enter_session(*policy)
        flags = flags if self.sessions else [*policy, *flags]
        return self.spawn(*self.corral, *flags, "--", "bash", "-c", script, **options)

    def prefix(self):
        return " ".join([*self.corral, "--"])

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Waits for a pattern, and returns all that was shown up to its end."""
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.master], [], [], HANG)[0], f"it hung after {self.unread!r}"
            self.unread += os.read(self.master, 65536).decode()
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)


@pytest.fixture(params=["run", "session"])
def terminal(host, request):
    """Its commands go through `corral run`, and through `corral session exec`."""
    made = Terminal(host)
    if request.param == "session":
        made.enter_session()
    yield made
    for session in made.sessions:
        assert host.corral("session", "close", session).returncode == 0
    os.close(made.master)
    os.close(made.slave)


@pytest.fixture
def shell(terminal):
    """A terminal with an interactive bash, in which `run SCRIPT` starts a sandbox."""
    env = {"PS1": PROMPT, "TERM": "dumb", "HISTFILE": ""}
    terminal.spawn("bash", "--norc", "--noediting", "-b", env=env)
    terminal.expect(PROMPT)
    terminal.type(f"stty -echo; alias run='{terminal.prefix()} bash -c'\n")
    terminal.expect(PROMPT)
    return terminal


def test_target_gets_its_own_terminal(terminal):
    run = terminal.run("[ -t 0 -a -t 1 -a -t 2 ] && tty && stty size && stat -Lc %d. /dev/stdin")
    name, size, device = terminal.expect(r"\.").split("\r\n")
    assert (name, size) == ("/dev/pts/0", "24 80")
    assert device != f"{os.fstat(terminal.slave).st_dev}."
    assert run.wait(HANG) == 0


def test_users_terminal_is_out_of_reach_unless_it_is_a_stream(terminal):
    script = '"$@" sh -c "echo reached > /dev/tty" < /dev/null 2>&1 | cat; echo end'
    terminal.spawn("sh", "-c", script, "sh").wait(HANG)
    assert terminal.expect("end\r\n") == "reached\r\nend\r\n"
    terminal.spawn("sh", "-c", script, "sh", *terminal.corral, "--")
    assert "/dev/tty: No such device or address" in terminal.expect("end")


@pytest.mark.parametrize(
    "script", ["echo x > /dev/stdout", "cat <(echo x)", "echo x > /dev/tty", "echo x >&2"]
)
def test_output_reaches_the_terminal(terminal, script):
    assert terminal.run(script).wait(HANG) == 0
    assert terminal.expect("\n") == "x\r\n"


def test_all_output_is_shown_before_corral_exits(terminal):
    run = terminal.run("seq 20000; echo end")
    assert terminal.expect("end").split() == [*map(str, range(1, 20001)), "end"]
    assert run.wait(HANG) == 0


def test_typing_is_echoed_once_and_can_be_edited(terminal):
    run = terminal.run('echo ready; read line < /dev/tty; echo "<$line>"; cat')
    terminal.expect("ready\r\n")
    terminal.type("hix\x7f\n")
    assert terminal.expect(">") == "hix\b \b\r\n<hi>"
    terminal.type(CTRL_D)
    assert run.wait(HANG) == 0


@pytest.mark.parametrize(("trap", "code"), [(":", 130), ("trap 'exit 42' INT", 42)])
@pytest.mark.parametrize("piped", [False, True], ids=["terminal", "piped"])
def test_ctrl_c_interrupts_the_target(terminal, trap, code, piped):
    options = {"stdout": PIPE} if piped else {}
    run = terminal.run(f"{trap}; {SLEEPER}; :", **options)
    terminal.expect("ready")
    terminal.type(CTRL_C)
    assert run.wait(HANG) == code


@pytest.mark.parametrize("rest", ["", "> /dev/null"], ids=["terminal", "redirected"])
@pytest.mark.parametrize("caller", ["eval", "bash -c"])
def test_ctrl_c_stops_the_loop_that_started_the_run(shell, caller, rest):
    run = f"{shell.prefix()} {SLEEPER} {rest}"
    shell.type(f'{caller} "for n in 1; do {run}; echo went-on; done"\n')
    shell.expect("ready")
    shell.type(CTRL_C)
    assert "went-on" not in shell.expect(PROMPT)
    shell.type("echo status-$?\n")
    assert shell.expect("\n") == "status-130\r\n"


def test_target_cannot_interrupt_the_script_that_started_it(shell):
    shell.type(f"sh -c '\"$@\"; echo status-$?' sh {shell.prefix()} sh -c 'kill -INT $$'\n")
    assert shell.expect(PROMPT) == f"status-130\r\n{PROMPT}"


def test_resize_reaches_the_target(terminal):
    terminal.run("trap 'stty size; exit' WINCH; echo ready; while :; do :; done")
    terminal.expect("ready\r\n")
    terminal.resize(50, 132)
    assert terminal.expect("\n") == "50 132\r\n"


@pytest.mark.parametrize(
    ("ending", "code"), [("exit", 0), ("kill -KILL $$", 137), ("sleep 1000", 124)]
)
def test_terminal_modes_are_restored(terminal, ending, code):
    before = terminal.modes()
    flags = ["--timeout", "0.3"] if code == 124 else []
    assert terminal.run(f"stty raw -echo; {ending}", flags).wait(HANG) == code
    assert terminal.modes() == before


def test_terminal_modes_are_restored_after_a_signal_to_corral(terminal):
    before = terminal.modes()
    run = terminal.run("echo ready; read line")
    terminal.expect("ready")
    assert terminal.modes() != before
    run.terminate()
    assert run.wait(HANG) == 128 + signal.SIGTERM
    assert terminal.modes() == before


@pytest.mark.parametrize("whom", [os.kill, os.killpg], ids=["alone", "job"])
def test_terminal_modes_are_restored_when_corral_is_killed(terminal, whom):
    before = terminal.modes()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.slave)
    command = [*terminal.corral, "--", "sh", "-c", r"printf '\033[?25lready'; read line"]
    run = terminal.host.spawn(*command, start_new_session=True, **streams)
    terminal.expect("ready")
    assert terminal.modes() != before
    whom(run.pid, signal.SIGKILL)
    terminal.expect(re.escape("\033[?25h"))
    assert terminal.modes() == before


@pytest.mark.parametrize(
    ("ending", "undone"), [("kill -KILL $$", ["?1049l", ">", "?25h", "?1002l"]), ("exit", [])]
)
def test_display_modes_are_switched_off_after_a_killed_target(terminal, ending, undone):
    switches = r"printf '\033[?1049;10'; printf '02;2004h\033[?25l\033=\033[?2004lready'"
    terminal.run(f"{switches}; {ending}").wait(HANG)
    os.write(terminal.slave, b"over")
    terminal.expect("ready")
    assert re.findall(r"\x1b\[?(\?\d+[hl]|>)", terminal.expect("over")) == undone


@pytest.mark.parametrize("terminal", ["session"], indirect=True)
def test_server_left_running_in_a_session_can_still_log(terminal):
    script = "mkfifo /tmp/in /tmp/out; (read a </tmp/in; seq 50000; echo status-$? >/tmp/out) &"
    assert terminal.run(script).wait(HANG) == 0
    done = terminal.host.native(*terminal.corral, "--", "sh", "-c", "echo >/tmp/in; cat /tmp/out")
    assert done.stdout == "status-0\n"


def test_terminal_modes_are_restored_after_runs_that_overlap(host, terminal):
    before = terminal.modes()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.slave)
    runs = []
    for _ in range(2):
        runs.append(host.start("sh", "-c", "echo ready; exec sleep 1000", **streams))
        terminal.expect("ready")
    for run in runs:
        run.terminate()
        run.wait(HANG)
    assert terminal.modes() == before


def test_closing_the_terminal_hangs_up_the_target(terminal):
    run = terminal.run("trap 'exit 42' HUP; echo ready; while :; do :; done")
    terminal.expect("ready")
    with open(os.devnull) as null:
        os.dup2(null.fileno(), terminal.master)
    assert run.wait(HANG) == 42


@pytest.mark.parametrize("rest", ["", "| cat"], ids=["alone", "pipeline"])
def test_ctrl_z_suspends_the_run_and_fg_resumes_it(shell, rest):
    before = shell.modes()
    shell.type(f"run 'read a; echo got-$a; read b; echo got-$b' {rest}\n")
    shell.type("1\n")
    shell.expect("got-1")
    shell.type(CTRL_Z)
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    assert shell.modes() == before
    shell.type("fg\n")
    shell.expect("read b.*\n")
    shell.type("2\n")
    shell.expect(f"(?s)got-2.*{PROMPT}")
    assert shell.modes() == before


def test_ctrl_z_suspends_the_script_that_started_the_run(shell):
    shell.type(f"sh -c '\"$@\"; :' sh {shell.prefix()} sh -c 'echo ready; read a'\n")
    shell.expect("ready")
    shell.type(CTRL_Z)
    shell.expect(f"(?s)Stopped.*{PROMPT}")


@pytest.mark.parametrize("rest", ["", "| cat"], ids=["alone", "pipeline"])
def test_background_run_stops_for_input_until_it_is_brought_forward(shell, rest):
    shell.type(f"run 'read a; echo got-$a' {rest} &\n")
    shell.expect("Stopped.*\n")
    shell.type("fg\n")
    shell.expect("read a.*\n")
    shell.type("1\n")
    shell.expect("got-1")


def test_background_run_prints_and_ends(shell):
    shell.type("run 'echo $((6 * 7))' & wait $!; echo status-$?\n")
    assert re.search(r"(?s)\n42\r.*status-0", shell.expect(r"status-\d+\r"))


def test_interactive_bash_inside_has_job_control(shell):
    shell.type("run 'PS1=inner: exec bash --norc --noediting'\n")
    assert "no job control" not in shell.expect("inner:")
    shell.type("sh -c 'echo ready; exec sleep 1000'\n")
    shell.expect("ready\r")
    shell.type(CTRL_Z)
    shell.expect("(?s)Stopped.*inner:")
    shell.type("kill -KILL %1; wait; exit 7\n")
    if "stopped jobs" in shell.expect(f"{PROMPT}|stopped jobs"):
        shell.type("exit 7\n")
        shell.expect(PROMPT)
    shell.type("echo status-$?\n")
    assert shell.expect("\n") == "status-7\r\n"


def test_pipeline_gets_untranslated_data(shell):
    shell.type("echo a | run 'cat; echo b' | run 'od -An -c'\n")
    assert shell.expect(PROMPT).split() == ["a", r"\n", "b", r"\n", PROMPT.strip()]


def test_run_in_a_pipeline_leaves_the_keyboard_to_its_neighbour(shell):
    shell.type("run 'echo ready; exec yes' | { head -1; read a < /dev/tty; echo got-$a; }\n")
    shell.expect("ready")
    shell.type("1\n")
    shell.expect("got-1")


@pytest.mark.parametrize("redirection", ["< /dev/tty", "> /dev/tty", "2> /dev/tty"])
def test_dev_tty_as_a_stream_is_the_same_terminal(shell, redirection):
    shell.type(f"run '[ -t 0 -a -t 1 -a -t 2 ]' {redirection}; echo status-$?\n")
    assert shell.expect(r"status-\d+") == "status-0"


def test_password_prompt_works_while_input_is_piped(shell):
    shell.type("stty echo; echo data | run 'read -sp pass: a < /dev/tty; echo ${#a} $(cat)'\n")
    shell.expect("pass:")
    shell.type("secret\n")
    assert shell.expect("data") == "6 data"


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "-c", "import os, pty; print(os.ttyname(pty.openpty()[1]))"],
        ["script", "-qc", "tty", "/dev/null"],
    ],
    ids=["openpty", "script"],
)
def test_target_can_make_terminals(host, command):
    done = host.run(*command)
    assert (done.returncode, done.stdout) == (0, "/dev/pts/0\n")


@pytest.mark.parametrize("command", ["cat", "yes"])
def test_a_hang_up_reaches_a_target_that_ignores_the_signal(terminal, command):
    process = terminal.run(f"trap '' HUP; echo ready; {command}; exit 7")
    terminal.expect("ready")
    with open(os.devnull) as null:
        os.dup2(null.fileno(), terminal.master, inheritable=False)
    assert process.wait(HANG) == 7


@pytest.mark.parametrize(
    ("printed", "undone"),
    [
        (r"\e[>4;2m\e[?1049h\e[>1u\e(0", "\x1b[<u\x1b[?1049l\x1b[>4m\x1b(B"),
        (r"\e[8m", ""),
        (r"\e[>4;2m\e[>1u\e(0\e[8m\e[>4;m\e[<u\e(B\e[0m", None),
    ],
)
def test_keys_and_text_are_plain_again_after_a_killed_target(terminal, printed, undone):
    terminal.run(f"printf '{printed}ready'; kill -KILL $$").wait(HANG)
    os.write(terminal.slave, b"over")
    terminal.expect("ready")
    reset = "" if undone is None else f"\x1b[m\x1b7\x1b[r\x1b8{undone}"
    assert terminal.expect("over") == f"{reset}over"
