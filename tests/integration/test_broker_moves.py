"""Rules go by name, so a move or a link must gain nothing that nobody agreed to."""

import json
import os

import pytest
from harness import write
from test_ask import ONCE, SESSION, Approver, rule
from test_broker_modifiers import ATTEMPTS, allow


def expect(host, rules, expected, flags=()):
    """Runs each statement in the workspace, in order, and checks how it ends."""
    flags = [*host.policy({"files": rules}), *flags]
    done = host.run("python3", "-ISc", ATTEMPTS, *expected, flags=flags)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected


@pytest.fixture
def tree(host):
    for name in ["tree/file", "tree/folder/inner", "plain/deep/a.txt", "keys/deep/a.pem", "loose"]:
        write(host.workspace / name, "text")
    return host.workspace / "tree"


@pytest.mark.parametrize("modifiers", [[], ["recycle"]], ids=["native", "brokered"])
@pytest.mark.parametrize(
    "glob", [{"action": "deny"}, {"action": "ask"}, allow("", "create_only")], ids=str
)
def test_a_folder_brings_in_no_name_that_a_glob_covers(host, tree, modifiers, glob):
    rules = [{**glob, "path": f"{tree}/**/*.pem"}]
    expected = {
        "rename('keys', 'tree/keys')": "EXDEV",
        "exchange('tree/folder', 'keys')": "EXDEV",
        "rename('plain', 'tree/plain')": "ok",
    }
    expect(host, rules + [allow(tree, *modifiers)] * len(modifiers), expected)


def test_a_folder_that_cannot_be_listed_is_not_brought_under_a_glob(host, tree):
    expected = {
        "chmod('plain/deep', 0o300); rename('plain', 'tree/plain')": "EXDEV",
        "chmod('plain/deep', 0o700); rename('plain', 'tree/plain')": "ok",
    }
    expect(host, [allow(tree, "recycle"), rule(f"{tree}/**/*.pem", "deny")], expected)


@pytest.mark.parametrize("action", ["deny", "ask"])
@pytest.mark.parametrize("op", ["write", "delete"])
def test_a_move_out_gains_no_right(host, tree, action, op):
    rules = [allow(tree, ops=["read", "rename"]), allow(tree), rule(tree, action, op)]
    expected = {
        "rename('tree/file', 'file')": "EXDEV",
        "rename('tree/folder', 'folder')": "EXDEV",
    }
    if op == "delete":
        expected["exchange('loose', 'tree/file')"] = "EXDEV"
        expected["rename('tree/file', 'tree/folder/file'); rename('loose', 'tree/loose')"] = "ok"
    expect(host, rules, expected)
    expect(host, rules[:2], {"rename('tree/folder', 'folder')": "ok"})


def test_mv_copies_and_deletes_under_the_rules(host, tree):
    flags = host.policy({"files": [rule(tree, "deny", "delete")]})
    assert host.sh("mv tree/file copy", flags=flags).returncode != 0
    assert (tree / "file").read_text() == (host.workspace / "copy").read_text() == "text"
    assert host.sh("mv loose tree", flags=flags).returncode == 0


def test_one_answer_does_not_expose_a_folder(host, tree):
    (tree / "open").mkdir()
    script = f'case "$q" in *tree/open*|*tree/left/inner*) exit {SESSION};; esac; exit {ONCE}'
    expected = {
        "rename('tree/folder', 'folder')": "EXDEV",
        "chmod('tree/open', 0o700)": "ok",
        "rename('tree/folder', 'tree/open/folder')": "EXDEV",
        "link('tree/file', 'tree/open/alias')": "EXDEV",
        "mkdir('tree/left'); close(open('tree/left/inner', O_CREAT | O_WRONLY))": "ok",
        "unlink('tree/left/inner'); rename('tree/folder', 'tree/left')": "EXDEV",
        "rename('tree/folder', 'tree/moved'); link('tree/file', 'tree/alias')": "ok",
    }
    expect(host, [rule(tree, "ask")], expected, Approver(host, script).flags)


def test_answers_for_the_session_at_both_ends_move_a_folder(host, tree):
    flags = Approver(host, f"exit {SESSION}").flags
    expect(host, [rule(tree, "ask")], {"rename('tree/folder', 'tree/moved')": "ok"}, flags)


def test_nothing_with_another_link_moves_into_create_only(host, tree):
    os.link(host.workspace / "loose", host.workspace / "keys/deep/alias")
    expected = {
        "rename('loose', 'tree/loose')": "EXDEV",
        "rename('keys', 'tree/keys')": "EXDEV",
        "unlink('keys/deep/alias'); rename('loose', 'tree/loose')": "ok",
        "rename('keys', 'tree/keys')  # again": "ok",
    }
    expect(host, [allow(tree, "create_only")], expected)


def test_a_file_with_its_own_rule_is_not_replaced_in_a_writable_folder(host, tree):
    expected = {
        "rename('loose', 'tree/file')": "EBUSY",
        "exchange('loose', 'tree/file')": "EBUSY",
        "rename('loose', 'tree/folder/inner')": "ok",
    }
    rules = [rule(tree / "file", "ask", "write"), rule(tree / "folder", "ask", "write")]
    expect(host, rules, expected, ["--approver", "true"])


@pytest.mark.parametrize("modifiers", [[], ["recycle"]], ids=["native", "brokered"])
def test_a_folder_too_deep_to_search_is_not_moved(host, tree, modifiers):
    nest = "top = open('.', 0)\nfor _ in range({}): mkdir('d'); chdir('d')\nfchdir(top)\n"
    expected = {
        nest.format(20) + "rename('d', 'tree/shallow')": "ok",
        nest.format(200) + "rename('d', 'tree/deep')": "EXDEV",
    }
    rules = [rule(f"{tree}/**/*.pem", "deny")] + [allow(tree, *modifiers)] * len(modifiers)
    expect(host, rules, expected)


def test_a_folder_that_is_slow_to_search_does_not_hold_up_the_timeout(host, tree):
    source = """
import os
top = os.open(".", 0)
for _ in range(100):
    os.mkdir("/proc/self/cwd/d")
    os.chdir("/proc/self/cwd/d")
for number in range(1000):
    os.mknod(f"/proc/self/cwd/{number}")
os.fchdir(top)
while True:
    print("moving", flush=True)
    try:
        os.rename("d", "tree/d")
    except OSError:
        pass
"""
    rules = [rule(f"{tree}/**/*.{number}", "deny") for number in range(200)]
    done = host.python(source, flags=[*host.policy({"files": rules}), "--timeout", "2"])
    assert (done.returncode, done.stdout.split()[0]) == (124, "moving")
