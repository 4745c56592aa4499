"""`corral decide command`, and the options for command rules. No command here is ever run."""

import json

import pytest
from test_cli import refused

RULES = ("--deny-command", "git push", "--allow-command", "git push -n", "--ask-command", "make")


def decide(host, *words):
    done = host.corral("decide", *words)
    assert done.returncode == (not done.stdout.startswith("allow")), done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("answer", "command"),
    [
        ("deny", ["git", "-C", "x", "push"]),
        ("deny", ["bash", "-lc", "true && git push"]),
        ("deny", ["true;git push"]),
        ("deny", ["env", "/usr/bin/nc"]),
        ("allow", ["git", "push", "-n"]),
        ("allow", ["echo", "a; git push"]),
        ("ask", ["make"]),
        ("ask", ["$tool"]),
    ],
)
def test_the_first_word_is_the_answer(host, answer, command):
    lines = decide(host, *RULES, "--forbid", "nc", "command", "--", *command)
    assert lines[0].split()[0] == answer
    assert lines[1].startswith("  remedy: ") == (answer != "allow")


def test_the_floor_goes_by_the_folder_and_yields_to_no_rule(host):
    (host.workspace / "build").mkdir()
    ask = ("--allow-command", "rm", "command", "--", "rm -rf *")
    assert "delete the whole workspace" in decide(host, *ask)[0]
    assert decide(host, "--cwd", "build", *ask)[0].startswith("allow")


def test_it_shows_dangers_and_whether_it_only_reads(host):
    assert decide(host, "command", "--", "ls | wc -l")[1:] == ["  read-only: yes"]
    first, danger, reads = decide(host, "command", "--", "git", "reset", "--hard")
    assert first.startswith("allow exec git reset --hard: ")
    assert danger.startswith("  dangerous: it discards") and reads.startswith("  read-only: no, ")


def test_options_add_to_a_file_whose_reasons_come_back(host):
    rule = {"prefix": ["npm", "publish"], "action": "deny", "reason": "releases come from CI"}
    policy = host.workspace / "policy.json"
    policy.write_text(json.dumps({"commands": {"forbidden": ["nc"], "rules": [rule]}}))
    flags = ("--policy", str(policy), "--forbid", "su", "--deny-command", "a 'b c'", "--json")

    def decision(line):
        return json.loads(host.corral("decide", *flags, "command", "--", line).stdout)

    denied = decision("ls && npm publish")
    assert (denied["action"], denied["reason"]) == ("deny", rule["reason"])
    assert (denied["target"], denied["origin"]) == ("npm publish", "policy")
    actions = [decision(line)["action"] for line in ("nc", "su", "a 'b c'", "a b c")]
    assert actions == ["deny", "deny", "deny", "allow"]


def test_a_command_cannot_steer_the_terminal(host):
    assert "\033" not in "".join(decide(host, "command", "--", "a\033[2J", "b\033[2J"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--deny-command", "a; b"], "is not plain words"),
        (["--deny-command", "git *"], "is not plain words"),
        (["--ask-command", " "], "the prefix is empty"),
        (["--deny-command", "'git push'"], "holds a space"),
        (["--deny-command", "a " * 33], "limit of 32"),
        (["--forbid", "git push"], "more than a program's name"),
    ],
)
def test_a_rule_that_could_not_match_is_refused(host, flags, cause):
    assert refused(host.corral("decide", *flags, "command", "--", "true"), cause)
