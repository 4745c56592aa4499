"""`corral txn`, and the options of `run` and `session exec` that use transactions."""

import json
import os
import re
import signal
from subprocess import PIPE

import pytest
from harness import CORRAL, HANG, write
from test_terminal import Terminal

EDIT = "echo new > kept; rm gone; mkdir made"
LISTED = ["deleted   gone", "modified  kept", "added     made/"]
BEFORE, AFTER = {"gone": "old\n", "kept": "old\n"}, {"kept": "new\n", "made": None}


@pytest.fixture(autouse=True)
def files(host):
    for name, text in BEFORE.items():
        write(host.workspace / name, text)


@pytest.fixture
def terminal(host):
    made = Terminal(host)
    yield made
    os.close(made.master)
    os.close(made.slave)


@pytest.fixture(params=["run", "session exec"])
def verb(host, request):
    if request.param == "run":
        yield ["run"]
        return
    session = host.corral("session", "start", check=True).stdout.strip()
    yield ["session", "exec", session]
    host.corral("session", "close", session, check=True)


def tree(host):
    return {p.name: p.read_text() if p.is_file() else None for p in host.workspace.iterdir()}


def txn(host, *arguments, **options):
    done = host.corral("txn", *arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def answer(host, *arguments, **options):
    return json.loads(txn(host, *arguments, "--json", **options))


def refusal(host, *arguments):
    done = host.corral(*arguments)
    assert (done.returncode, done.stdout) == (125, "")
    assert all(line.startswith("corral: ") for line in done.stderr.splitlines())
    return done.stderr


def edited(host, *flags):
    begun = txn(host, "begin", *flags)
    assert re.fullmatch(r"[0-9a-f]+\n", begun)
    host.native("sh", "-c", EDIT, check=True)
    return begun.strip()


def reported(host, verb, script, *flags):
    path = host.root / "report.json"
    done = host.corral(*verb, "--report", path, *flags, "--", "sh", "-c", script)
    return done, json.loads(path.read_text())


def slow_to_checkpoint(host):
    """Names of one file, each of which is read, take next to no room."""
    (host.workspace / "large").write_bytes(bytes(16 << 20))
    for number in range(4000):
        os.link(host.workspace / "large", host.workspace / f"large-{number}")
    return ["--max-size", "1T"]


def test_each_step_moves_the_workspace_and_says_the_way_back(host):
    id = edited(host)
    assert txn(host, "diff", id).splitlines() == LISTED
    assert f"corral txn undo-restore {id}\n" in txn(host, "rollback", id)
    assert tree(host) == BEFORE
    assert answer(host, "undo-restore", id)["state"] == "accepted"
    assert tree(host) == AFTER
    assert answer(host, "restore", id)["state"] == "restored"
    assert tree(host) == BEFORE
    assert txn(host, "diff", id).splitlines() == LISTED


def test_restore_names_later_edits_and_needs_force(host):
    id = edited(host)
    txn(host, "accept", id)
    write(host.workspace / "kept", "later\n")
    assert "corral: later edit: modified  kept\n" in refusal(host, "txn", "restore", id)
    done = host.corral("txn", "restore", id, "--json")
    assert [change["path"] for change in json.loads(done.stdout)["changes"]] == ["kept"]
    assert tree(host)["kept"] == "later\n"
    txn(host, "restore", id, "--force")
    assert tree(host) == BEFORE


def test_a_rollback_that_discards_offers_no_way_back(host):
    id = edited(host)
    assert "undo-restore" not in txn(host, "rollback", id, "--discard")
    refusal(host, "txn", "undo-restore", id)
    assert tree(host) == BEFORE


def test_list_and_inspect_describe_the_transactions_of_a_workspace(host):
    id = edited(host, "--label", "try\x1b[m it", "--exclude", "build")
    other = answer(host, "begin", "-w", host.outside)["id"]
    assert host.run("true").returncode == 0

    when = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
    assert re.fullmatch(
        rf"{id}  open +{when}  {host.workspace}  try\\x1b\[m it\n", txn(host, "list")
    )
    assert txn(host, "list", "-w", "../../../outside").split()[0] == other
    listed = answer(host, "list", "--all-workspaces")["transactions"]
    assert [each["id"] for each in listed] == [id, other]

    [execution] = answer(host, "executions")["executions"]
    assert txn(host, "executions").startswith(f"{execution['id']}  exit 0 ")
    described = txn(host, "inspect", id)
    assert "state      open\n" in described
    assert "excluded   build\n" in described
    assert re.search(rf"execution  {execution['id']}  exit 0 +{when}  true\n", described)


@pytest.mark.parametrize("command", ["rollback", "inspect", "diff"])
def test_a_workspace_beside_an_id_is_checked(host, command):
    id = edited(host)
    assert f"is about {host.workspace}" in refusal(host, "txn", command, id, "-w", host.outside)
    assert tree(host) == AFTER
    txn(host, command, id, "--workspace=~/src/project", cwd="/")


def test_an_exclusion_may_be_spelled_as_a_shell_completes_it(host):
    (host.outside / "door").symlink_to(host.workspace)
    (host.workspace / "link").symlink_to(host.outside)
    spellings = {
        "./kept": "kept",
        "made/": "made",
        "a//./b": "a/b",
        "**/*.o": "**/*.o",
        "~/src/project/c": "c",
        f"{host.workspace}/d/*/e/": "d/*/e",
        f"{host.outside}/door/link": "link",
    }
    id = edited(host, *[f"--exclude={typed}" for typed in spellings], "--max-size", "2M")
    coverage = answer(host, "inspect", id)["coverage"]
    assert (coverage["exclude"], coverage["max_bytes"]) == (list(spellings.values()), 2 << 20)
    txn(host, "rollback", id)
    assert tree(host) == {**BEFORE, **AFTER, "link": None}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("txn begin --exclude /etc", "/etc is not inside the workspace"),
        ("txn begin --exclude .", "is not inside the workspace"),
        ("txn begin --exclude ../x", "cannot be an exclusion"),
        ("txn begin --max-size 0", '--max-size cannot be "0"'),
        ("txn begin --max-size 1X", '--max-size cannot be "1X"'),
        ("txn begin --max-size 99999999T", "--max-size cannot be"),
        ("txn begin --max-size 7", "--exclude"),
        ("txn begin --max-file-size 3", "--exclude"),
        ("txn begin -w missing", "missing"),
        ("txn list -w . --all-workspaces", "contradict each other"),
        ("txn prune --keep -1", '--keep cannot be "-1"'),
        ("txn prune --older-than soon", "such as 30d"),
        ("txn prune --all --keep 1", "leave --all out"),
        ("txn rollback", "an argument is missing"),
        ("txn rollback 0123456789abcdef", "0123456789abcdef"),
        ("txn diff ../x --json", "../x"),
        ("txn rolback x", "the nearest is `corral txn rollback`"),
        ("run --txn maybe -- rm kept", "use keep, rollback-on-failure or dry-run"),
        ("run --exclude gone -- rm kept", "add --txn MODE or --changes"),
        ("run --txn keep --max-size 7 -- rm kept", "--exclude"),
    ],
)
def test_bad_input_is_refused_and_begins_nothing(host, line, message):
    assert message in refusal(host, *line.split())
    assert (txn(host, "list"), tree(host)) == ("", BEFORE)


def test_prune_drops_only_what_it_is_asked_to(host):
    ids = []
    for folder in [host.outside, host.workspace, host.workspace]:
        ids.append(txn(host, "begin", "-w", folder).strip())
        txn(host, "accept", ids[-1])
    assert answer(host, "prune", "--older-than", "1h", "--cap", "3G")["dropped"] == []
    assert re.fullmatch(rf"dropped {ids[1]}\nfreed .* 3.0 GiB\n", txn(host, "prune", "--keep", "1"))
    assert answer(host, "prune", "--all")["dropped"] == [ids[2]]
    assert answer(host, "prune", "--all", "--all-workspaces")["dropped"] == [ids[0]]


def test_recover_leaves_a_begun_transaction_open(host):
    id = edited(host)
    assert txn(host, "recover").startswith(f"{id}  left_alone ")
    assert tree(host) == AFTER


def test_recover_rolls_back_a_dead_run_and_fails_while_it_cannot(host):
    script = f"{EDIT}; echo ready; exec cat"
    run = host.start("sh", "-c", script, flags=["--txn", "keep"], stdin=PIPE)
    assert run.stdout.readline() == "ready\n"
    run.kill()
    run.communicate(timeout=HANG)

    aside = host.workspace.rename(host.root / "aside")
    write(host.workspace)
    done = host.corral("txn", "recover", "--all-workspaces", cwd="/")
    assert (done.returncode, done.stdout.split()[1]) == (125, "failed")
    assert done.stderr.startswith("corral: ")

    host.workspace.unlink()
    aside.rename(host.workspace)
    assert [each["action"] for each in answer(host, "recover")["transactions"]] == ["rolled_back"]
    assert tree(host) == BEFORE
    execution, status = txn(host, "executions").split()[:2]
    assert status == "interrupted"
    assert "what it changed is not known" in host.corral("txn", "diff", execution).stderr


def test_the_summary_has_one_line_for_each_change_whatever_its_name(host):
    id = txn(host, "begin").strip()
    write(host.workspace / os.fsdecode(b"a\nadded \x1b\xff"))
    (host.workspace / "kept").chmod(0o700)
    host.native("ln", "-sf", "kept", "gone", check=True)
    lines = txn(host, "diff", id).splitlines()
    assert lines[:2] == [r"added     a\x0aadded \x1b\xff", "modified  gone  (file -> link)"]
    assert re.fullmatch(r"modified  kept  \(mode 6.. -> 700\)", lines[2])


@pytest.mark.parametrize("colour", [True, False])
def test_a_patch_is_escaped_and_coloured_only_on_a_terminal(host, terminal, colour):
    id = txn(host, "begin").strip()
    write(host.workspace / "kept", "++ a\tb\x1b]0;title\x07\r\nend\n")
    piped = txn(host, "diff", id, "--patch").encode()
    assert b"\n+++ a\tb\x1b]0;title\x07" in piped
    assert b"\x1b[" not in piped

    terminal.spawn(CORRAL, "txn", "diff", id, "--patch", env={"NO_COLOR": "" if colour else "1"})
    shown = terminal.expect(r"\+end.*\n")
    line = "+++ a\tb\\x1b]0;title\\x07\\x0d"
    assert (f"\x1b[32m{line}\x1b[m\r\n" if colour else f"\n{line}\r\n") in shown
    assert ("\x1b" in shown) == colour


def cancel_at_the_first_progress(host, terminal, *arguments):
    process = terminal.spawn(CORRAL, *arguments)
    terminal.expect(r"corral: checkpoint: \d+ files")
    process.send_signal(signal.SIGINT)
    assert process.wait(HANG) == 125
    terminal.expect(r"\x1b8\x1b\[Kcorral: ")
    assert txn(host, "list") == ""


def test_a_long_begin_shows_progress_and_can_be_cancelled(host, terminal):
    cancel_at_the_first_progress(host, terminal, "txn", "begin", *slow_to_checkpoint(host))


def test_a_command_does_not_run_once_its_checkpoint_is_cancelled(host, terminal, verb):
    flags = ["--txn", "keep", *slow_to_checkpoint(host)]
    cancel_at_the_first_progress(host, terminal, *verb, *flags, "--", "rm", "kept")
    assert (host.workspace / "kept").exists()


def test_the_terminal_reaches_a_command_in_a_transaction(host, terminal):
    run = terminal.run("echo ready; read word; echo $word > kept", flags=["--txn", "keep"])
    terminal.expect("ready")
    terminal.type("typed\r")
    assert run.wait(HANG) == 0
    assert tree(host)["kept"] == "typed\n"


@pytest.mark.parametrize(("mode", "status"), [("keep", 0), ("keep", 3), ("rollback-on-failure", 0)])
def test_a_run_that_keeps_its_changes_prints_nothing(host, verb, mode, status):
    done, report = reported(host, verb, f"{EDIT}; exit {status}", "--txn", mode)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", "")
    assert [change["kind"] for change in report["changes"]] == ["deleted", "modified", "added"]
    assert tree(host) == AFTER


def test_a_rollback_on_failure_says_so_in_one_line(host, verb):
    done, report = reported(host, verb, f"{EDIT}; exit 3", "--txn", "rollback-on-failure")
    [line], [id] = done.stderr.splitlines(), report["transactions"]
    assert re.fullmatch(f"corral: .* rolled back.*: corral txn undo-restore {id}", line)
    assert (done.returncode, tree(host)) == (3, BEFORE)


def test_a_dry_run_shows_its_changes_and_commands_that_work(host, verb):
    done = host.corral(*verb, "--txn", "dry-run", "--", "sh", "-c", EDIT)
    assert (done.returncode, done.stdout, tree(host)) == (0, "", BEFORE)
    assert done.stderr.splitlines()[:3] == [f"corral: {line}" for line in LISTED]
    see, get = re.findall(r": corral txn (.*)", done.stderr)
    assert "-old\n+new\n" in txn(host, *see.split())
    txn(host, *get.split())
    assert tree(host) == AFTER


def test_changes_are_shown_and_journalled_without_a_transaction(host, verb):
    done, report = reported(host, verb, EDIT, "--changes", "--exclude", host.workspace / "made")
    assert done.stderr.splitlines() == [f"corral: {line}" for line in LISTED[:2]]
    assert txn(host, "diff", report["id"]).splitlines() == LISTED[:2]
    journalled = answer(host, "diff", report["id"])
    assert (journalled["changes"], journalled["execution"]["id"]) == (
        report["changes"],
        report["id"],
    )
    assert txn(host, "list") == ""


def test_a_long_list_of_changes_is_cut_short_and_says_where_the_rest_is(host):
    done = host.sh("seq 203 | xargs touch", flags=["--changes"])
    found = re.search(r"\ncorral: and 3 more, which `corral txn (.*)` lists\n$", done.stderr)
    assert len(txn(host, *found[1].split()).splitlines()) == 203


def test_the_report_has_changes_only_if_they_were_looked_for(host, verb):
    assert "changes" not in reported(host, verb, "true")[1]
    done, report = reported(host, verb, "true", "--changes")
    assert (done.stderr, report["changes"]) == ("corral: the command changed nothing\n", [])
    txn(host, "begin")
    done, report = reported(host, verb, "rm gone")
    assert (done.stderr, len(report["changes"])) == ("", 1)


def test_overlapping_executions_make_the_changes_uncertain(host):
    other = host.start("sh", "-c", "echo ready; cat", flags=["--changes"], stdin=PIPE)
    assert other.stdout.readline() == "ready\n"
    done, report = host.report("rm", "gone", flags=["--changes"])
    [overlapped] = report["attribution"]["overlapped"]
    assert re.search(f"corral: it is uncertain .*: {overlapped}\n", done.stderr)
    assert "it is uncertain" in other.communicate(timeout=HANG)[1]
    assert "it is uncertain" in host.corral("txn", "diff", report["id"]).stderr
