"""Command rules at launch and at each exec. Every program that they are about is a stand-in."""

import json
import os
import platform
import shutil
from errno import EACCES, EPERM
from pathlib import Path

import pytest
import wire
from harness import program, write
from wire import command, ending, shell, word

servers = wire.servers

LIVE = {"live": ["RULE_KIND_COMMANDS"]}


def rule(prefix, action, reason=""):
    return {"prefix": prefix.split(), "action": action, "reason": reason}


def wired(prefix, action, reason=""):
    return rule(prefix, f"ACTION_{action.upper()}", reason)


NO_PUSH = rule("tool push", "deny", "pushing is for CI")
ASK_PUSH = rule("tool push", "ask", "pushing needs a yes")


@pytest.fixture
def tools(host):
    """A folder that is first on PATH. Its `tool` is a copy of echo with a byte more."""
    folder = host.outside / "bin"
    folder.mkdir()
    (folder / "tool").write_bytes(Path(shutil.which("echo")).read_bytes() + b"\0")
    (folder / "tool").chmod(0o755)
    for name in ("mkfs.ext4", "git"):
        write(folder / name, f"#!/bin/sh\n: > {host.workspace}/marker\n", 0o755)
    host.env["PATH"] = f"{folder}:/usr/bin:/bin"
    return folder


def deep(host, script, commands, flags=(), **policy):
    """Runs a script from a file, which no check at launch can see into."""
    write(host.workspace / "job", script)
    policy = host.policy({"commands": commands, **policy})
    return host.report("sh", "job", flags=[*policy, *flags])


def approver(host, status):
    path = write(
        host.root / "approver",
        f"#!/bin/sh\n(cat; echo) >> {host.root}/questions\nexit {status}\n",
        0o755,
    )
    return ["--approver", path]


def questions(host):
    return [json.loads(line) for line in (host.root / "questions").read_text().splitlines() if line]


def loader():
    maps = Path("/proc/self/maps").read_text().split()
    return next(path for path in maps if os.path.basename(path).startswith("ld-"))


def test_the_floor_refuses_before_anything_is_made(host, tools):
    flags = ["--write", f"{host.outside}/new/"]
    done, report = host.report("sh", "-c", "true; mkfs.ext4 /dev/sdzz99", flags=flags)
    assert (done.returncode, report["outcome"]) == (125, "refused")
    assert report["error"]["kind"] == "denied"
    assert report["denials"][0]["reason"] in done.stderr
    assert not (host.outside / "new").exists() and not (host.workspace / "marker").exists()

    assert host.sh("true; git status", flags=flags).returncode == 0
    assert (host.outside / "new").exists() and (host.workspace / "marker").exists()


def test_a_rule_refuses_a_launch_with_its_reason(host, tools):
    flags = host.policy({"commands": {"rules": [NO_PUSH]}})
    done, report = host.report("sh", "-c", "echo ran; env tool push", flags=flags)
    assert (done.returncode, done.stdout) == (125, "")
    assert "pushing is for CI" in report["error"]["message"]
    assert host.run("tool", "pull", flags=flags).stdout == "pull\n"


def test_dangers_are_in_the_result(host, tools):
    assert host.report("git", "reset", "--hard")[1]["dangers"]
    assert not host.report("git", "status")[1].get("dangers")
    assert deep(host, "git reset --hard", {"rules": [NO_PUSH]})[1]["dangers"]


def test_only_a_policy_with_commands_traps_execs(host, tools):
    def filters(commands):
        script = "grep Seccomp_filters /proc/self/status"
        return int(deep(host, script, commands)[0].stdout.split()[1])

    assert filters({"rules": [NO_PUSH]}) == filters({}) + 1


def test_commands_are_in_the_digest_and_no_audit_is_not(host):
    def digest(policy):
        return host.report("true", flags=host.policy(policy))[1]["policy_digest"]

    assert digest({}) == digest({"commands": {}, "no_audit": True})
    assert digest({}) != digest({"commands": {"rules": [NO_PUSH]}})


DISGUISES = {
    "plain": "tool VERB",
    "search": "env tool VERB",
    "dots": "/../..TOOL VERB",
    "make": "printf 'all:\\n\\t@tool VERB\\n' > Makefile; make",
    "link": "ln -sf TOOL other; ./other VERB",
    "argv0": "ln -sf TOOL other; bash -c 'exec -a ls ./other VERB'",
    "descriptor": "ln -sf /dev/fd/7 other; ./other VERB 7< TOOL",
    "execveat": 'python3 -c \'import os; os.execve(os.open("TOOL", 0), ["x", "VERB"], {})\'',
    "loader": "LOADER --argv0 ls TOOL VERB",
    "interpreter": "echo '#!TOOL VERB' > other; chmod +x other; ./other",
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_no_disguise_hides_a_command(host, tools, disguise):
    line = DISGUISES[disguise].replace("TOOL", str(tools / "tool")).replace("LOADER", loader())
    script = "\n".join(line.replace("VERB", verb) for verb in ("push", "pull"))
    done, report = deep(host, script, {"rules": [NO_PUSH]})
    assert done.stdout.split()[0] == "pull"
    (denial,) = report["denials"]
    assert (denial["domain"], denial["errnum"]) == ("command", EACCES)
    assert "corral: denied: " in done.stderr and "pushing is for CI" in done.stderr


def test_a_script_counts_by_its_name_and_the_floor_holds_at_depth(host, tools):
    rules = {"rules": [rule("git push", "deny")]}
    _, report = deep(host, "git push; mkfs.ext4 /dev/sdzz99", rules)
    assert len(report["denials"]) == 2 and not (host.workspace / "marker").exists()
    deep(host, "git status", rules)
    assert (host.workspace / "marker").exists()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses the i386 ABI")
def test_an_exec_by_another_abi_is_refused(host):
    call = program("try_call")
    if host.native(call, "i386", "getpid").returncode != 0:
        pytest.skip("this machine has no i386 ABI")
    script = f"{call} i386 execve; {call} i386 execveat; {call} x32 execve"
    flags = ["--read", call]
    assert deep(host, script, {}, flags)[0].stdout.split() == ["EFAULT", "EFAULT", "ENOSYS"]
    done, _ = deep(host, script, {"rules": [NO_PUSH]}, flags)
    assert done.stdout.split() == ["EACCES", "EACCES", "ENOSYS"]


def test_arguments_that_cannot_be_read_are_refused(host, tools):
    source = "import ctypes as c; print(c.CDLL(None).execv(b'/bin/true', c.c_void_p(8)))"
    done, report = deep(host, f'python3 -c "{source}"; tool $(seq 20000)', {"rules": [NO_PUSH]})
    assert done.stdout.split()[0] == "-1" and done.stdout.endswith(" 20000\n")
    assert [each["reason"] for each in report["denials"]] == ["its arguments cannot be read"]


@pytest.mark.parametrize("status, asked, ran", [(0, 2, 2), (10, 1, 2), (1, 2, 0)])
def test_an_exec_waits_for_its_answer(host, tools, status, asked, ran):
    # A search finds nothing in the first folder, and the same file in the next two.
    script = f"PATH=/tmp:{tools}:{tools}/.:/usr/bin; env tool push a; env tool push b"
    done, report = deep(host, script, {"rules": [ASK_PUSH]}, approver(host, status))
    assert (len(questions(host)), done.stdout.count("push")) == (asked, ran)
    first = questions(host)[0]
    assert (first["scope"], first["reason"]) == ("tool push", "pushing needs a yes")
    assert first["target"].endswith("tool push a")
    assert sum(each.get("rule") == "tool push" for each in report["decisions"]) == 2


def test_a_first_exec_that_is_not_granted_is_a_refusal(host, tools):
    flags = host.policy({"commands": {"rules": [ASK_PUSH]}})
    done, report = host.report("tool", "push", flags=[*flags, *approver(host, 1)])
    assert (done.returncode, report["outcome"]) == (125, "refused")
    assert report["error"]["kind"] == "denied" and "pushing needs a yes" in done.stderr
    done, report = host.report("tool", "push", flags=[*flags, "--auto-grant"])
    assert (done.stdout, report["decisions"][0]["decided_by"]) == ("push\n", "auto_grant")


def test_unmentioned_execs_leave_room_for_a_denial(host, tools):
    script = "for i in $(seq 260); do /bin/true; done; tool push"
    _, report = deep(host, script, {"rules": [NO_PUSH]})
    assert len(report["decisions"]) == 251 and report["decisions"][-1]["action"] == "deny"


def test_a_forbidden_program_cannot_be_run_read_or_copied(host, tools):
    os.link(tools / "tool", tools / "twin")
    script = f"tool a; twin b; ln -sf {tools}/tool other; ./other c; cat {tools}/t* | wc -c"
    flags = ["--read", tools / "tool"]
    done, report = deep(host, script, {"forbidden": ["tool", "no-such-program"]}, flags)
    assert done.stdout == "0\n"
    assert len(report["denials"]) == done.stderr.count("corral: denied: ") == 3
    assert any("twin is masked" in each["text"] for each in report["evidence"]["observations"])
    assert deep(host, script, {"forbidden": ["no-such-program"]})[0].stdout.startswith("a\nb\nc\n")


def test_a_copy_of_a_forbidden_program_is_refused(host, tools):
    shutil.copy(tools / "tool", host.workspace / "copy")
    unlike = shutil.copy(tools / "tool", host.workspace / "unlike")
    Path(unlike).write_bytes(Path(unlike).read_bytes()[:-1] + b"x")
    source = (
        "import os; fd = os.memfd_create('m'); os.write(fd, open('copy', 'rb').read());"
        "os.execv(f'/proc/self/fd/{fd}', ['m', 'b'])"
    )
    script = f'./copy a; python3 -c "{source}"; {loader()} ./copy c; ./unlike d'
    done, report = deep(host, script, {"forbidden": ["tool"]})
    assert (done.stdout, len(report["denials"])) == ("d\n", 3)
    assert deep(host, script, {"forbidden": ["other"]})[0].stdout == "a\nb\nc\nd\n"


def test_a_program_off_the_path_is_forbidden_by_its_path(host, tools):
    for name in ("local", "copy"):
        shutil.copy(tools / "tool", host.workspace / name)
    script = "./local a; ./copy b"
    assert deep(host, script, {"forbidden": [f"{host.workspace}/local"]})[0].stdout == ""
    assert deep(host, script, {"forbidden": ["local"]})[0].stdout == "b\n"


def test_forbidding_one_applet_leaves_the_others(host, tools):
    for name in ("one", "two"):
        (tools / name).symlink_to("tool")
    done, report = deep(host, "one a; two b", {"forbidden": ["one"]})
    assert done.stdout == "b\n"
    assert any("by name only" in each["text"] for each in report["evidence"]["caveats"])


def test_no_file_grant_uncovers_a_forbidden_program(host, tools, servers):
    peer = servers.spawn()
    hidden = host.outside / "hidden"
    write(hidden / "secret", "#!/bin/sh\n", 0o755)
    write(hidden / "plain", "plain\n")
    policy = {"live": ["RULE_KIND_FILES"], "commands": {"forbidden": [str(hidden / "secret")]}}
    session = peer.open_session(policy=policy)
    added = [wire.rule(path, "allow", "read") for path in (hidden, hidden / "secret")]
    assert peer.call(change_rules={"scope": {"session": session}, "add": added}).HasField("rules")
    script = f"cat {hidden}/*; cd {hidden} && cat *; true"
    assert peer.output(script, session=session) == "plain\nplain\n"


@pytest.mark.parametrize("form", ["alone", "spare", "session", "read_only", "terminal"])
def test_prepare_refuses_in_every_form(host, tools, servers, form):
    peer = servers.spawn(hello=False)
    peer.greet(terminals=True)
    fields = {"policy": {"commands": {"rules": [wired("tool push", "deny", "not here")]}}}
    fields["policy"]["keep_ready"] = form == "spare"
    if form in ("session", "read_only"):
        fields = {"session": peer.open_session(**fields), "read_only": form == "read_only"}
    extra = {"terminal": {}} if form == "terminal" else {}

    reply = peer.call(prepare={"command": command("tool", "push", **extra), **fields})
    assert (word(reply.error, "kind"), ending(reply.refusal)) == ("denied", ("refused", 125))
    assert reply.refusal.denials[0].reason == "not here"
    write(host.workspace / "job", "tool push || tool pull")
    assert peer.output("sh job", **fields) == "pull\n"


def test_live_rules_count_from_the_next_exec(host, tools, servers):
    peer = servers.spawn()
    session = peer.open_session(policy=LIVE)
    scope = {"session": session}
    write(host.workspace / "job", "tool push a; echo ready >&2; read x; tool push b; tool pull")
    execution = peer.start(shell("sh job", stdin_route="ROUTE_MESSAGES"), session=session)
    assert {peer.event("output", execution).data for _ in range(2)} == {b"push a\n", b"ready\n"}

    before = peer.call(get_rules={"scope": scope}).rules
    denial = wired("tool push", "deny")
    after = peer.call(change_rules={"scope": scope, "add_commands": [denial]}).rules
    assert after.policy_digest != before.policy_digest and len(after.commands) == 1
    peer.done(write_input={"execution": execution, "close": True})
    assert peer.finish(execution)[1] == b"pull\n"

    undone = peer.call(change_rules={"scope": scope, "remove_commands": [denial]}).rules
    assert undone.policy_digest == before.policy_digest
    assert peer.output("tool push", session=session) == "push\n"


def test_the_servers_rules_reach_every_sandbox_or_none(host, tools, servers):
    peer = servers.spawn()
    live = peer.open_session(policy={"live": ["RULE_KIND_COMMANDS", "RULE_KIND_FILES"]})
    change = {"add_commands": [wired("tool push", "deny")]}
    assert len(peer.call(change_rules=change).rules.commands) == 1
    files = {"scope": {"session": live}, "add": [wire.rule(host.outside, "allow", "read")]}
    assert len(peer.call(change_rules=files).rules.effective.commands.rules) == 1

    write(host.workspace / "job", "tool push || tool pull")
    fixed = peer.open_session()
    for fields in ({"session": live}, {"session": fixed}, {}):
        assert peer.output("sh job", **fields) == "pull\n"
    for scope in ({}, {"session": fixed}):
        refused = {"scope": scope, "add_commands": [wired("tool", "deny")]}
        assert peer.refusal(change_rules=refused) == ("not_live", EPERM)


def test_a_grant_lasts_as_long_as_its_rule(host, tools, servers):
    peer = servers.spawn()
    asking = [wired("tool push", "ask")]
    session = peer.open_session(policy={**LIVE, "commands": {"rules": asking}})
    scope = {"session": session}

    def decide(**fields):
        query = {"command": {"script": "true && tool push"}, **fields}
        return word(peer.call(decide=query).decision, "action")

    assert decide(scope=scope) == decide(policy={"commands": {"rules": asking}}) == "ask"
    execution = peer.start(shell("tool push"), session=session)
    peer.answer("session")
    assert peer.finish(execution)[1] == b"push\n"
    assert peer.call(get_rules={"scope": scope}).rules.command_grants[0].prefix == ["tool", "push"]
    assert decide(scope=scope) == "allow"

    peer.call(change_rules={"scope": scope, "replace_commands": True})
    assert not peer.call(change_rules={"scope": scope, "add_commands": asking}).rules.command_grants


def test_a_question_holds_one_exec_and_times_out(host, tools, servers):
    peer = servers.spawn()
    policy = {"commands": {"rules": [wired("tool push", "ask")]}}
    write(host.workspace / "job", "tool push & read x; tool pull; wait")
    execution = peer.start(shell("sh job", stdin_route="ROUTE_MESSAGES"), policy=policy)
    question = peer.news("asked").question
    peer.done(write_input={"execution": execution, "close": True})
    assert peer.event("output", execution).data == b"pull\n"
    peer.done(answer={"question": question.id, "consent": "CONSENT_ONCE"})
    assert peer.finish(execution)[1] == b"push\n"

    result, _, _ = peer.sh("tool push", policy={**policy, "ask_timeout_ms": 20})
    assert word(result.denials[0], "decided_by") == "timeout"
