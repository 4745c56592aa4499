"""An `ask` rule holds a call until somebody answers, and a yes opens no more than the rules do."""

import json
import os
from subprocess import PIPE

import pytest
from harness import HANG, wait_readable, write
from test_session_cli import start  # noqa: F401
from test_terminal import terminal  # noqa: F401

ONCE, NO, SESSION = 0, 1, 10

# Each argument is OP:PATH, and each line of output is what came of one.
TRY = """
import errno, os, sys
ops = {
    "read": lambda path: open(path).read(),
    "write": lambda path: open(path, "w").close(),
    "list": lambda path: ",".join(sorted(os.listdir(path))) or "empty",
    "stat": lambda path: os.stat(path) and None,
    "pin": lambda path: os.close(os.open(path, os.O_PATH)),
    "delete": os.unlink,
    "mkdir": os.mkdir,
    "move": lambda path: os.rename(path, path + ".moved"),
    "pause": lambda _: print("paused", flush=True) or input(),
}
for step in sys.argv[1:]:
    op, _, path = step.partition(":")
    try:
        print(ops[op](os.path.expanduser(path)) or "ok", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""
PYTHON = ["/usr/bin/python3", "-IS", "-c"]


def attempt(host, flags, *steps):
    done = host.run(*PYTHON, TRY, *steps, flags=flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def rule(path, action, *ops):
    return {"path": str(path), "action": action, "ops": list(ops)}


class Approver:
    """A program that notes each question, and then runs a line of shell."""

    def __init__(self, host, then, folder=None):
        self.log = write(host.root / "questions")
        script = f'#!/bin/sh\nq=$(cat)\nprintf "%s\\n" "$q" >> {self.log}\n{then}\n'
        self.path = write((folder or host.root) / "approver", script, 0o755)
        self.flags = ["--approver", self.path]

    def questions(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def asked(self):
        return [(each["op"], os.path.basename(each["target"])) for each in self.questions()]


class Gate:
    """A pipe on which approvers wait for their exit status, and one on which they say so."""

    def __init__(self, host):
        paths = [host.root / "arrived", host.root / "answers"]
        for path in paths:
            os.mkfifo(path)
        self.arrived, self.answers = (os.open(path, os.O_RDWR) for path in paths)
        self.approver = Approver(host, f"echo > {paths[0]}; read s < {paths[1]}; exit $s")

    def await_question(self):
        wait_readable(self.arrived)
        os.read(self.arrived, 1)

    def answer(self, status):
        os.write(self.answers, b"%d\n" % status)


@pytest.fixture
def gate(host):
    made = Gate(host)
    yield made
    os.close(made.arrived)
    os.close(made.answers)


@pytest.fixture
def docs(host):
    write(host.home / "docs/a", "A")
    write(host.home / "docs/b", "B")
    return host.home / "docs"


def asking(host, path, status=SESSION):
    return ["--ask", path, *Approver(host, f"exit {status}").flags]


@pytest.mark.parametrize(
    ("then", "result", "questions"),
    [
        ("exit 0", "A", 2),
        ("exit 10", "A", 1),
        ("exit 1", "EACCES", 2),
        ("exit 11", "EACCES", 2),
        ("kill -USR1 $$", "EACCES", 2),
    ],
)
def test_approvers_status_is_the_answer(host, docs, then, result, questions):
    approver = Approver(host, then)
    flags = ["--ask", docs, *approver.flags]
    assert attempt(host, flags, "read:~/docs/a", "read:~/docs/a") == [result] * 2
    assert len(approver.questions()) == questions


def test_approver_is_told_who_wants_what(host, docs):
    approver = Approver(host, "echo noise")
    policy = host.policy({"files": [rule("~/docs", "ask")], "ask_timeout_ms": 50000})
    (host.workspace / "link").symlink_to(docs / "a")
    assert host.run("cat", "link", flags=policy + approver.flags).stdout == "A"
    (question,) = approver.questions()
    expected = {"domain": "file", "op": "read", "program": "cat", "timeout_ms": 50000}
    expected |= {"target": f"{docs}/a", "scope": f"{docs}/a", "rule": str(docs)}
    assert expected.items() <= question.items()
    assert question["pid"] > 0


def test_with_nobody_to_ask_the_answer_is_no(host, docs):
    done, report = host.report("cat", docs / "a", flags=["--ask", docs], start_new_session=True)
    assert "Permission denied" in done.stderr
    assert "--approver" in done.stderr
    assert [each["decided_by"] for each in report["denials"]] == ["nobody"]


def test_metadata_and_missing_files_raise_no_question(host, docs):
    approver = Approver(host, "exit 1")
    steps = ["stat:~/docs/a", "read:~/docs/none", "read:~/docs/a"]
    assert attempt(host, ["--ask", docs, *approver.flags], *steps) == ["ok", "ENOENT", "EACCES"]
    assert approver.asked() == [("read", "a")]


@pytest.mark.parametrize(
    ("granted", "result", "other"),
    [
        ("read:~/docs/a", "A", "read:~/docs/b"),
        ("read:~/docs/a", "A", "write:~/docs/a"),
        ("read:~/docs/a", "A", "list:~/docs"),
        ("list:~/docs", "a,b", "write:~/docs/a"),
        ("list:~/docs", "a,b", "delete:~/docs/a"),
        ("write:~/docs/new", "ok", "write:~/docs/a"),
    ],
)
def test_grant_covers_only_what_was_asked(host, docs, granted, result, other):
    approver = Approver(host, f"[ $(wc -l < {host.root}/questions) = 1 ] && exit 10")
    flags = ["--ask", docs, *approver.flags]
    assert attempt(host, flags, granted, other, granted) == [result, "EACCES", result]
    assert (docs / "a").read_text() == "A"


def test_grant_to_delete_is_no_grant_to_write(host, docs):
    approver = Approver(host, "case $q in *delete*) exit 10; esac; exit 1")
    steps = ["delete:~/docs/a", "write:~/docs/a"]
    assert attempt(host, ["--ask", docs, *approver.flags], *steps) == ["ok", "EACCES"]


def test_question_holds_only_its_own_call(host, docs, gate):
    script = f"cat {docs}/a & read go; echo free > file; cat file; stat -c %s {docs}/b; wait"
    run = host.start("sh", "-c", script, flags=["--ask", docs, *gate.approver.flags], stdin=PIPE)
    gate.await_question()
    print(file=run.stdin, flush=True)
    assert [run.stdout.readline(), run.stdout.readline()] == ["free\n", "1\n"]
    gate.answer(ONCE)
    assert run.communicate(timeout=HANG)[0] == "A"


def test_no_answer_in_time_is_a_no(host, docs, gate):
    policy = host.policy({"files": [rule(docs, "ask")], "ask_timeout_ms": 50})
    done, report = host.report(*PYTHON, TRY, "read:~/docs/a", flags=policy + gate.approver.flags)
    assert done.stdout == "EACCES\n"
    assert [each["decided_by"] for each in report["denials"]] == ["timeout"]


THREADS = """
import os, sys, threading
def read(path):
    try:
        os.write(1, open(path, "rb").read() + b"\\n")
    except PermissionError as error:
        os.write(1, b"%d\\n" % error.errno)
for path in sys.argv[1:]:
    threading.Thread(target=read, args=[path]).start()
"""


def test_identical_questions_merge(host, docs, gate):
    # More calls than may wait: the first refusal shows that all the others are waiting.
    flags = ["--ask", docs, *gate.approver.flags]
    run = host.start(*PYTHON, THREADS, *[docs / "a"] * 129, flags=flags)
    assert run.stdout.readline() == "13\n"
    gate.await_question()
    assert gate.approver.asked() == [("read", "a")]
    gate.answer(SESSION)
    assert run.stdout.read().split() == ["A"] * 128


def test_flood_of_questions_is_limited(host, docs, gate):
    paths = [write(docs / str(number), "yes") for number in range(40)]
    flags = ["--ask", docs, "--report", host.root / "report", *gate.approver.flags]
    run = host.start(*PYTHON, THREADS, *paths, flags=flags)
    assert [run.stdout.readline() for _ in range(8)] == ["13\n"] * 8
    for _ in range(32):
        gate.await_question()
    for _ in range(32):
        gate.answer(ONCE)
        assert run.stdout.readline() == "yes\n"
    assert run.wait(HANG) == 0
    denials = json.loads((host.root / "report").read_text())["denials"]
    assert [each["decided_by"] for each in denials] == ["rate_limit"] * 8


def test_auto_grant_allows_and_records_what_would_be_asked(host, docs):
    flags = ["--ask", docs, "--hide", docs / "b", "--auto-grant"]
    done, report = host.report(*PYTHON, TRY, "read:~/docs/a", "read:~/docs/b", flags=flags)
    assert done.stdout.split() == ["A", "EACCES"]
    expected = {"action": "allow", "decided_by": "auto_grant", "target": f"{docs}/a"}
    assert expected.items() <= report["decisions"][0].items()


def test_auto_grant_outlasts_the_room_for_grants(host, docs):
    source = f"for n in range(4100): open(f'{docs}/{{n}}', 'w').close()"
    done = host.run(*PYTHON, source, flags=["--ask", docs, "--auto-grant"])
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("ls ~/docs/lib", "m.js\nm.py\n"),
        ("cd ~/docs && cat a", "A"),
        ("~/docs/tool", "ran\n"),
        ("PYTHONPATH=~/docs/lib python3 -Bc 'import m'", "py\n"),
        ("node -e 'require(process.env.HOME + \"/docs/lib/m\")'", "js\n"),
        ("git -C ~/docs ls-files a", "a\n"),
    ],
)
def test_programs_raise_the_question_and_work_after_it(host, docs, script, output):
    if script.startswith("node") and host.native("sh", "-c", "command -v node").returncode:
        pytest.skip("needs Node")
    write(docs / "lib/m.py", "print('py')")
    write(docs / "lib/m.js", "console.log('js')")
    write(docs / "tool", "#!/bin/sh\necho ran", 0o755)
    host.native("sh", "-c", "git init -q && git add a", cwd=docs, check=True)
    done, report = host.report("sh", "-c", script, flags=asking(host, docs, NO))
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert {(each["decided_by"], each["errnum"]) for each in report["denials"]} == {("host", 13)}
    done = host.sh(script, flags=asking(host, docs))
    assert (done.stdout, done.stderr) == (output, "")


def test_graft_keeps_denied_paths_hidden(host, docs):
    write(docs / "keys/id", "secret")
    write(docs / "deep/x.pem", "secret")
    rules = [rule(path, "deny") for path in ["~/docs/b", "~/docs/keys", "**/*.pem"]]
    flags = host.policy({"files": rules}) + asking(host, docs)
    # By way of /proc, which the broker leaves to the mounts.
    names = ["a", "b", "keys/id", "deep/x.pem"]
    steps = [f"read:/proc/self/root{docs}/{name}" for name in names]
    results = attempt(host, flags, "list:~/docs", *steps)
    assert results == ["a,b,deep,keys", "A", "EACCES", "ENOENT", "EACCES"]


def test_denied_file_that_appears_after_the_graft_is_refused(host, docs):
    flags = ["--hide", docs / "late", *asking(host, docs)]
    steps = ["list:~/docs", "pause", "read:~/docs/late", "read:~/docs/other"]
    run = host.start(*PYTHON, TRY, *steps, flags=flags, stdin=PIPE)
    assert [run.stdout.readline(), run.stdout.readline()] == ["a,b\n", "paused\n"]
    write(docs / "late", "secret")
    write(docs / "other", "fine")
    assert run.communicate("\n", HANG)[0].split() == ["ok", "EACCES", "fine"]


def test_graft_of_home_hides_stored_data_and_keeps_the_workspace(host, docs):
    write(host.home / ".local/state/corral/data", "secret")
    write(host.workspace / ".git/config")
    steps = {
        "list:~": ".local,docs,src",
        "read:~/docs/a": "A",
        "list:~/.local/state/corral": "empty",
        "read:~/.local/state/corral/data": "ENOENT",
        "write:near": "ok",
        "write:~/src/project/far": "ok",
        "write:~/src/project/.git/config": "EROFS",
    }
    assert attempt(host, asking(host, host.home), *steps) == list(steps.values())
    assert sorted(os.listdir(host.workspace)) == [".git", "far", "near"]


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
def test_graft_keeps_a_workspace_that_lies_in_a_hidden_folder(host, docs, profile):
    write(host.workspace / "file", "mine")
    flags = ["--profile", profile, "--hide", host.home / "src", *asking(host, host.home)]
    assert attempt(host, flags, "list:~", "read:~/src/project/file")[1] == "mine"


def test_grant_in_one_masked_folder_shows_nothing_in_another(host):
    write(host.workspace / "one/sub/file")
    write(host.workspace / "two/file")
    flags = ["--hide", "two", *asking(host, "one")]
    assert attempt(host, flags, "list:one/sub", "list:two") == ["file", "empty"]


def test_no_answer_grants_a_pipe(host, docs):
    os.mkfifo(docs / "pipe")
    assert attempt(host, asking(host, docs), "pin:~/docs/pipe", "pin:~/docs/a") == ["EACCES", "ok"]


def test_approver_in_the_workspace_cannot_be_rewritten(host, docs):
    approver = Approver(host, "exit 1", host.workspace / "bin")
    steps = {
        "write:bin/approver": "EROFS",
        "delete:bin/approver": "EBUSY",
        "move:bin": "EBUSY",
        "write:bin/other": "ok",
        "read:~/docs/a": "EACCES",
    }
    assert attempt(host, ["--ask", docs, *approver.flags], *steps) == list(steps.values())


def test_approver_cannot_grant_a_change_to_itself(host, docs):
    approver = Approver(host, "exit 10", docs)
    before = approver.path.read_text()
    steps = ["list:~/docs", "write:~/docs/approver", "delete:~/docs/approver", "write:~/docs/a"]
    results = attempt(host, ["--ask", docs, *approver.flags], *steps)
    assert results[1:] == ["EROFS", "EROFS", "ok"]
    assert approver.path.read_text() == before


def test_session_keeps_a_grant_for_later_commands(host, docs, start):  # noqa: F811
    session = start("--ask", docs)
    for status, output in [(NO, ""), (ONCE, "A"), (NO, ""), (SESSION, "A"), (NO, "A")]:
        done = session.sh("cat ~/docs/a", *Approver(host, f"exit {status}").flags)
        assert (done.stdout, "Permission denied" in done.stderr) == (output, not output)


def test_session_refuses_an_approver_that_it_could_change(host, docs, start):  # noqa: F811
    session = start("--ask", docs)
    for folder, status in [(host.workspace, 125), (docs, 125), (host.outside, 0)]:
        done = session.sh("true", *Approver(host, "exit 0", folder).flags)
        assert (done.returncode, "can change" in done.stderr) == (status, status != 0)


@pytest.mark.parametrize(
    ("keys", "output"), [("o", "A"), ("s", "A"), ("n", "Permission denied"), ("", "denied")]
)
def test_user_answers_on_the_terminal(docs, terminal, keys, output):  # noqa: F811
    modes = terminal.modes()
    run = terminal.run("cat ~/docs/a; echo .", policy=["--ask", docs])
    assert f"cat wants to read {docs}/a" in terminal.expect(r"\[n\]o\? ")
    terminal.type(keys + "\n")
    assert terminal.expect(r"\.\r").removesuffix(".\r").strip().endswith(output)
    assert run.wait(HANG) == 0
    assert terminal.modes() == modes


def test_target_can_neither_read_nor_answer_the_prompt(host, docs, terminal):  # noqa: F811
    os.mkfifo(host.workspace / "go")
    os.mkfifo(host.workspace / "done")
    pipes = [os.open(host.workspace / name, os.O_RDWR) for name in ["go", "done"]]
    script = """cat ~/docs/a & read < go; echo s; echo s > /dev/tty; echo > done
        wait; echo waited; read line; echo "<$line>" """
    run = terminal.run(script, policy=["--ask", docs])
    terminal.expect(r"\[n\]o\? ")
    os.write(pipes[0], b"\n")
    wait_readable(pipes[1])
    terminal.type("n\n")
    shown = terminal.expect("waited")
    assert shown.startswith("n\r\n")
    assert "Permission denied" in shown
    terminal.type("later\n")
    assert terminal.expect(">").endswith("<later>")
    assert run.wait(HANG) == 0
    for fd in pipes:
        os.close(fd)


def test_prompt_shows_a_hostile_name_harmlessly(docs, terminal):  # noqa: F811
    write(docs / "x\x1b[2K\ry")
    terminal.run("cat ~/docs/x$'\\e[2K\\r'y", policy=["--ask", docs])
    assert "\x1b" not in terminal.expect(r"\[n\]o\? ")


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
def test_graft_above_the_workspace_leaves_no_process_with_a_stale_view(host, docs, profile):
    write(host.workspace / "asked/file")
    write(host.workspace / ".env", "secret")
    flags = ["--profile", profile, "--hide", ".env", "--ask", "asked", *asking(host, host.home)]
    steps = ["list:~", "list:asked", "pause", "read:.env"]
    run = host.start(*PYTHON, TRY, *steps, flags=flags, stdin=PIPE)
    assert [run.stdout.readline() for _ in range(3)][1:] == ["file\n", "paused\n"]
    write(host.workspace / "saved", "secret").rename(host.workspace / ".env")
    assert run.communicate("\n", HANG)[0].split() == ["ok", "EACCES"]


def test_a_granted_folder_keeps_a_link_on_the_way_to_a_rule(host):
    write(host.outside / "secret")
    write(host.home / "docs/other")
    (host.home / "docs/way").symlink_to(host.outside / "secret")
    flags = ["--ask", host.home / "docs", "--hide", host.home / "docs/way", "--auto-grant"]
    script = "cd ~/docs; chmod 755 .; cd ~/docs; rm way /proc/self/cwd/way; rm other"
    host.sh(script, flags=flags)
    assert os.listdir(host.home / "docs") == ["way"]


def test_a_file_with_its_own_rule_keeps_its_guard(host):
    for name in ["file", "folder/file"]:
        write(host.workspace / name, "text")
    flags = ["--ask", "file", "--ask", "folder", *Approver(host, "exit 0").flags]
    steps = {"delete:file": "EBUSY", "move:file": "EBUSY", "delete:folder/file": "ok"}
    assert attempt(host, flags, *steps) == list(steps.values())


def test_a_path_may_leave_a_private_folder_for_one_that_is_asked_about(host):
    write(host.home / "docs/note", "text")
    flags = [*host.policy({"files": [rule("~/docs", "ask")]}), "--auto-grant"]
    steps = ["mkdir:~/own", "read:~/own/../docs/note", "read:~/own/../docs/missing"]
    assert attempt(host, flags, *steps) == ["ok", "text", "ENOENT"]
