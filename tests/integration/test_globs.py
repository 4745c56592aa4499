"""What a glob enforces, for the files that are there at launch and for those that come later."""

import json
from subprocess import PIPE

import pytest
from harness import HANG, write
from test_ask import PYTHON, TRY, Approver, attempt, rule

PEM = rule("**/*.pem", "deny")


def policy(host, *rules):
    return host.policy({"files": list(rules)})


def fill(folder, *names):
    for name in names:
        write(folder / name, "text")


def unbrokered(path):
    """A spelling that the broker leaves to the mounts."""
    return f"/proc/self/cwd/{path}"


def test_existing_matches_are_masked(host):
    fill(host.workspace, "a.pem", "deep/er/b.pem", "a.txt")
    steps = {
        "read:a.pem": "EACCES",
        "write:deep/er/b.pem": "EACCES",
        "delete:a.pem": "EACCES",
        "move:a.pem": "EACCES",
        f"read:{unbrokered('deep/er/b.pem')}": "EACCES",
        f"move:{unbrokered('deep')}": "EBUSY",
        f"read:{unbrokered('a.txt')}": "text",
    }
    assert attempt(host, policy(host, PEM), *steps) == list(steps.values())


def test_later_matches_are_refused(host):
    steps = ["pause", "read:late.pem", "move:late.pem", "write:new.pem", "read:late.txt"]
    run = host.start(*PYTHON, TRY, *steps, flags=policy(host, PEM), stdin=PIPE)
    assert run.stdout.readline() == "paused\n"
    fill(host.workspace, "late.pem", "late.txt")
    assert run.communicate("\n", HANG)[0].split() == ["ok", *["EACCES"] * 3, "text"]


def test_glob_that_allows_opens_only_its_matches(host):
    fill(host.home, "docs/a.txt", "docs/sub/b.txt", "docs/c.key")
    steps = {
        "read:~/docs/a.txt": "text",
        "read:~/docs/sub/b.txt": "text",
        "read:~/docs/c.key": "ENOENT",
        "list:~/docs": "ENOENT",
        "write:~/docs/a.txt": "EACCES",
    }
    flags = policy(host, rule("~/docs/**/*.txt", "allow", "read"))
    assert attempt(host, flags, *steps) == list(steps.values())


@pytest.mark.parametrize(
    ("rules", "verdict"),
    [
        ([PEM], "deny"),
        ([PEM, rule("${workspace}/keys", "allow")], "deny"),
        ([PEM, rule("${workspace}/keys/a.pem", "allow")], "allow"),
        ([PEM, rule("${workspace}/keys/a.*", "allow")], "deny"),
        ([rule("**/*.pem", "allow"), rule("**/a.*", "ask")], "ask"),
        ([rule("**/*.pem", "allow"), rule("${workspace}/keys", "deny")], "allow"),
        ([rule("**/*.pem", "allow"), rule("${workspace}/keys/a.pem", "deny")], "deny"),
        ([rule("${workspace}/*.pem", "deny")], "allow"),
        ([rule("${workspace}/*/?.pem", "deny")], "deny"),
    ],
)
def test_decide_and_the_sandbox_agree_on_precedence(host, rules, verdict):
    fill(host.workspace, "keys/a.pem")
    for ordered in [rules, rules[::-1]]:
        done = host.corral("decide", *policy(host, *ordered), "file", "read", "keys/a.pem")
        assert (done.stdout.split()[0], done.returncode) == (verdict, verdict != "allow")
    approver = Approver(host, "exit 1")
    results = attempt(host, policy(host, *rules) + approver.flags, "read:keys/a.pem")
    assert results == ["text" if verdict == "allow" else "EACCES"]
    assert len(approver.asked()) == (verdict == "ask")


def test_matches_are_masked_in_a_match_that_a_rule_opens(host):
    fill(host.workspace, "secrets/public", "secrets/secret.txt")
    flags = policy(host, rule("**/secret*", "deny"), rule("${workspace}/secrets", "allow"))
    steps = [f"read:{unbrokered('secrets')}/{name}" for name in ["public", "secret.txt"]]
    assert attempt(host, flags, *steps) == ["text", "EACCES"]


def test_floating_glob_does_not_spare_a_folder_its_question(host):
    fill(host.home, "docs/a.md")
    flags = policy(host, rule("**/*.md", "allow"), rule("~/docs", "ask"))
    for status, result in [(1, "EACCES"), (0, "text")]:
        approver = Approver(host, f"exit {status}")
        assert attempt(host, flags + approver.flags, "read:~/docs/a.md") == [result]


def test_floating_denial_reaches_what_another_glob_opens(host):
    fill(host.home, "docs/a.pem", "docs/a.txt", "docs/sub/b.pem")
    steps = {
        "read:~/docs/a.txt": "text",
        "read:~/docs/a.pem": "EACCES",
        "list:~/docs/sub": "b.pem",
        f"read:/proc/self/root{host.home}/docs/sub/b.pem": "EACCES",
    }
    flags = policy(host, PEM, rule("~/docs/*", "allow"))
    assert attempt(host, flags, *steps) == list(steps.values())


def test_glob_opens_no_protected_path(host):
    fill(host.workspace, ".git/config", ".agent/notes")
    fill(host.home, ".local/state/corral/sub/data", "other")
    steps = {
        "write:.git/config": "EROFS",
        "read:.agent/notes": "ENOENT",
        "read:~/.local/state/corral/sub/data": "ENOENT",
        "stat:~/.local/state/corral/sub": "ENOENT",
        "read:~/other": "text",
        "list:~/.local": "state",
        "list:~/.local/state/corral": "empty",
    }
    assert attempt(host, policy(host, rule("~/**", "allow")), *steps) == list(steps.values())
    flags = policy(host, rule("${workspace}/.git/c*", "allow"))
    assert attempt(host, flags, "write:.git/config") == ["ok"]


def test_glob_that_asks_only_narrows_a_protected_path(host):
    fill(host.workspace, ".git/a.pem", ".agent/b.pem")
    approver = Approver(host, "exit 10")
    flags = policy(host, rule("**/*.pem", "ask")) + approver.flags
    steps = ["read:.git/a.pem", "write:.git/a.pem", "read:.agent/b.pem"]
    assert attempt(host, flags, *steps) == ["text", "EROFS", "ENOENT"]
    assert approver.asked() == [("read", "a.pem")]


def test_shown_policy_loads_back_the_same(host):
    fill(host.workspace, "a.pem")
    fill(host.home, "docs/a.txt")
    flags = policy(host, PEM, rule("~/docs/*.txt", "ask", "read"))
    shown = json.loads(host.corral("policy", "show", *flags).stdout)
    assert f"{host.workspace}/**/*.pem" in [each["path"] for each in shown["files"]]
    assert json.loads(host.corral("policy", "show", *host.policy(shown)).stdout) == shown
    assert attempt(host, host.policy(shown), "read:a.pem", "write:b") == ["EACCES", "ok"]


@pytest.mark.parametrize("opening", [rule("~/docs", "ask"), rule("~/docs/*", "allow")])
def test_a_match_that_is_not_mounted_cannot_be_moved_from_under_its_glob(host, opening):
    fill(host.home, "docs/secrets/key", "docs/plain/key")
    steps = {
        "move:~/docs/secrets": "EBUSY",
        "read:~/docs/secrets.moved/key": "ENOENT",
        "move:~/docs/plain": "ok",
    }
    flags = [*policy(host, opening, rule("**/secrets/*", "deny")), "--auto-grant"]
    assert attempt(host, flags, *steps) == list(steps.values())


@pytest.mark.parametrize(
    "glob", [rule("**/*.log", "ask"), {**rule("**/*.log", "allow"), "modifiers": ["recycle"]}]
)
def test_cautious_glob_gives_no_more_than_there_was(host, glob):
    fill(host.workspace, "a.log", "hidden/a.log", "shown/a.log", "kept/a.log")
    rules = [
        glob,
        rule("${workspace}/hidden", "deny"),
        rule("${workspace}/shown", "allow", "read"),
        {**rule("${workspace}/kept", "allow"), "modifiers": ["create_only"]},
    ]
    steps = {
        "read:hidden/a.log": "ENOENT",
        "read:shown/a.log": "text",
        "write:shown/a.log": "EROFS",
        "write:kept/a.log": "EEXIST",
        "write:a.log": "ok",
    }
    assert attempt(host, [*policy(host, *rules), "--auto-grant"], *steps) == list(steps.values())

    flags = [*policy(host, glob), "--auto-grant", "--profile", "read-only"]
    assert attempt(host, flags, "read:kept/a.log", "write:kept/a.log") == ["text", "EROFS"]


def test_glob_with_a_modifier_spares_no_question(host):
    fill(host.workspace, "a.log", "asked/a.log")
    glob = {**rule("**/*.log", "allow"), "modifiers": ["create_only"]}
    flags = policy(host, glob, rule("${workspace}/asked", "ask"))
    steps = ["read:a.log", "read:asked/a.log", "write:asked/a.log"]
    refusing = Approver(host, "exit 1").flags
    assert attempt(host, flags + refusing, *steps) == ["text", "EACCES", "EACCES"]
    assert attempt(host, [*flags, "--auto-grant"], *steps) == ["text", "text", "EEXIST"]


@pytest.mark.parametrize("logs", ["**/*.log", "${workspace}/*/*.log"])
@pytest.mark.parametrize(
    ("guard", "results"),
    [
        (rule("**/kept", "ask"), ["EACCES", "EACCES"]),
        (rule("**/kept", "deny"), ["EACCES", "EACCES"]),
        ({**rule("**/kept", "allow"), "modifiers": ["create_only"]}, ["text", "EEXIST"]),
        ({**rule("**/a.*", "allow"), "modifiers": ["create_only"]}, ["text", "EEXIST"]),
    ],
)
def test_glob_with_a_modifier_lifts_no_other_glob(host, logs, guard, results):
    rules = [guard, {**rule(logs, "allow"), "modifiers": ["recycle"]}]
    for ordered in [rules, rules[::-1]]:
        fill(host.workspace, "kept/a.log", "open/b.log")
        flags = policy(host, *ordered) + Approver(host, "exit 1").flags
        steps = ["read:kept/a.log", "write:kept/a.log", "write:open/b.log"]
        assert attempt(host, flags, *steps) == [*results, "ok"]


def test_glob_that_allows_the_same_name_takes_no_modifier_away(host):
    fill(host.workspace, "a.log", "b.log")
    rules = [rule("**/*.log", "allow"), {**rule("**/a.*", "allow"), "modifiers": ["create_only"]}]
    assert attempt(host, policy(host, *rules), "write:a.log", "write:b.log") == ["EEXIST", "ok"]
