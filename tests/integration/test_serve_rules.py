"""Rules that change while a sandbox lives: in full, or not at all."""

from errno import EBUSY, EINVAL, ENOENT, EPERM

import pytest
import wire
from harness import write
from wire import ending, pb, rule, shell, until, word

servers, peer = wire.servers, wire.peer

LIVE = {"live": ["RULE_KIND_FILES"]}
BUSY = ("unenforceable", EBUSY)
NO_SUCH = ("not_found", ENOENT)


class Live:
    """A session whose file rules are live."""

    def __init__(self, peer, *files, **policy):
        self.peer = peer
        self.id = peer.open_session(policy={**LIVE, "files": files, **policy})
        self.scope = {"session": self.id}

    def change(self, **fields):
        return change(self.peer, self.scope, **fields)

    def refusal(self, **fields):
        before = listing(self.peer, self.scope)
        refusal = self.peer.refusal(change_rules={"scope": self.scope, **fields})
        assert listing(self.peer, self.scope) == before
        return refusal

    def output(self, script):
        return self.peer.output(script, session=self.id)

    def error(self, script):
        """The reason that a failing script gives."""
        result, stdout, stderr = self.peer.sh(script, session=self.id)
        assert result.exit_code != 0 and not stdout
        return stderr.decode().strip().rpartition(": ")[2]


def change(peer, scope, **fields):
    reply = peer.call(change_rules={"scope": scope, **fields})
    assert reply.HasField("rules"), reply
    return reply.rules


def listing(peer, scope):
    reply = peer.call(get_rules={"scope": scope})
    assert reply.HasField("rules"), reply
    return reply.rules


def summary(rules):
    return rules.revision, [each.path for each in rules.files]


def decide(peer, op, path, **fields):
    reply = peer.call(decide={"op": f"FILE_OP_{op.upper()}", "path": str(path), **fields})
    assert reply.HasField("decision"), reply
    return word(reply.decision, "action")


def resume(peer, execution):
    peer.done(write_input={"execution": execution, "close": True})
    return peer.finish(execution)


@pytest.fixture
def live(peer):
    return Live(peer)


@pytest.fixture
def note(host):
    return write(host.outside / "notes" / "note", "text")


@pytest.fixture
def secret(host):
    return write(host.workspace / "a" / "b" / "secret.pem", "text")


@pytest.mark.parametrize("level", ["session", "execution", "server"])
def test_rules_are_edited_and_the_revision_counts_only_real_changes(host, peer, level):
    a, b, c = (rule(write(host.outside / name), "allow", "read") for name in "abc")
    scope = Live(peer).scope if level == "session" else {}
    if level == "execution":
        scope = {"execution": peer.start_ready("echo ready; cat", policy=LIVE)}

    assert summary(listing(peer, scope)) == (0, [])
    assert summary(change(peer, scope, add=[a, b])) == (1, [a["path"], b["path"]])
    for idle in ({}, {"add": [a]}, {"replace": True, "add": [b, a]}, {"remove": [a], "add": [a]}):
        assert change(peer, scope, **idle).revision == 1
    assert peer.refusal(change_rules={"scope": scope, "remove": [a, c]}) == NO_SUCH
    assert summary(change(peer, scope, remove=[a])) == (2, [b["path"]])
    assert summary(change(peer, scope, replace=True, add=[c])) == (3, [c["path"]])
    assert list(listing(peer, scope).files) == [pb.FileRule(**c)]


def test_the_effective_policy_and_its_digest_follow_the_rules(peer, live, note):
    grant = rule(note, "allow", "read")
    before, after = listing(peer, live.scope), live.change(add=[grant])
    assert pb.FileRule(**grant) in after.effective.files
    assert pb.FileRule(**grant) not in before.effective.files
    assert after.policy_digest != before.policy_digest
    assert peer.status().sessions[0].policy_digest == after.policy_digest
    assert peer.sh("true", session=live.id)[0].policy_digest == after.policy_digest
    assert listing(peer, Live(peer, grant).scope).policy_digest == after.policy_digest
    assert live.change(remove=[grant]).policy_digest == before.policy_digest


def test_a_held_command_cannot_be_committed_under_an_outdated_digest(peer, live, note):
    commit = peer.hold(shell(f"cat {note}"), session=live.id)
    digest = live.change(add=[rule(note, "allow", "read")]).policy_digest
    assert peer.refusal(commit=commit) == ("mismatch", EINVAL)
    peer.done(commit={**commit, "policy_digest": digest})
    assert peer.finish(commit["execution"])[1] == b"text"


def test_decide_follows_the_rules_and_neither_acts_nor_asks(peer, live, note):
    asking = rule(note.parent, "ask")
    assert decide(peer, "delete", note, scope=live.scope) == "deny"
    assert decide(peer, "write", "${workspace}/new", scope=live.scope) == "allow"
    live.change(add=[asking])
    assert decide(peer, "delete", note, scope=live.scope) == "ask"
    assert decide(peer, "read", note) == "deny"
    assert decide(peer, "read", note, policy={"files": [asking]}) == "ask"
    assert note.exists() and not peer.unread

    whole = {"scope": live.scope, "op": "FILE_OP_READ", "path": "/usr"}
    for flaw in ({"op": 0}, {"path": "usr"}, {"policy": LIVE}):
        assert peer.refusal(decide={**whole, **flaw}) == ("usage", EINVAL)


def test_a_bad_rule_or_scope_changes_nothing(peer, live, note):
    good = rule(note, "allow", "read")
    assert live.refusal(add=[good, rule("/", "allow")]) == ("policy", EINVAL)
    assert live.refusal(add=[good, rule("relative", "allow")]) == ("policy", EINVAL)
    for scope in ({"session": "other"}, {"execution": 999}):
        assert peer.refusal(change_rules={"scope": scope, "add": [good]}) == NO_SUCH
    assert live.change(add=[good]).revision == 1


def test_a_refused_change_makes_no_folder(host, peer, live):
    folder = host.outside / "new"
    good = rule(f"{folder}/", "allow")
    assert live.refusal(add=[good, rule("/", "allow")]) == ("policy", EINVAL)
    missing = rule("${workspace}/missing", "deny")
    assert live.refusal(add=[good, missing]) == ("unenforceable", ENOENT)
    peer.open_session()
    assert peer.refusal(change_rules={"scope": {}, "add": [good]}) == ("not_live", EPERM)
    assert not folder.exists()

    live.change(add=[good])
    live.output(f"touch {folder}/file")
    assert (folder / "file").exists()


def test_a_sandbox_that_is_not_live_refuses_its_own_changes_and_the_servers(peer, live, note):
    fixed, add = {"session": peer.open_session()}, [rule(note, "allow", "read")]
    for scope in (fixed, {}):
        assert peer.refusal(change_rules={"scope": scope, "add": add}) == ("not_live", EPERM)
    assert [listing(peer, scope).revision for scope in (fixed, live.scope, {})] == [0, 0, 0]
    peer.done(close_session=fixed)
    assert change(peer, {}, add=add).revision == 1


def test_the_servers_rules_reach_present_and_later_sandboxes(peer, live, note):
    grant = rule(note.parent, "allow", "read")
    change(peer, {}, add=[grant])
    assert live.output(f"ls {note.parent}") == "note\n"
    assert summary(listing(peer, live.scope)) == (1, [])
    assert peer.output(f"cat {note}", policy={"keep_ready": True}) == "text"
    until(lambda: peer.status().ready_sandboxes)

    change(peer, {}, remove=[grant])
    assert live.error(f"cat {note}") == "No such file or directory"
    peer.output(f"! test -e {note}", policy={"keep_ready": True})


def test_a_change_that_one_sandbox_cannot_take_reaches_none(peer, live, secret):
    other, add = Live(peer), [rule(secret, "deny")]
    execution = peer.start_ready("echo ready; cat", session=other.id)
    assert peer.refusal(change_rules={"add": add}) == BUSY
    assert live.output(f"cat {secret}") == "text"
    resume(peer, execution)
    change(peer, {}, add=add)
    assert live.error(f"cat {secret}") == other.error(f"cat {secret}") == "Permission denied"


@pytest.mark.parametrize("own_sandbox", [False, True])
def test_widening_reaches_a_running_command(peer, note, own_sandbox):
    where = {"policy": LIVE} if own_sandbox else {"session": Live(peer).id}
    script = f"test -e {note} || echo ready; cat; cat {note} >{note}2 && cd {note.parent} && ls"
    execution = peer.start_ready(script, **where)
    change(peer, {"execution": execution}, add=[rule(note.parent, "allow")])
    result, stdout, stderr = resume(peer, execution)
    assert (ending(result), stdout, stderr) == (("exited", 0), b"note\nnote2\n", b"")
    assert note.with_name("note2").read_text() == "text"


def test_narrowing_is_refused_while_any_process_is_left(peer, live, secret):
    add = [rule(secret.parent, "deny")]
    live.output("mkfifo /tmp/end; setsid cat /tmp/end >/dev/null 2>&1 &")
    assert live.refusal(add=add) == BUSY
    live.output(f"cat {secret} >/tmp/end")
    until(lambda: not peer.refusal(change_rules={"scope": live.scope, "add": add}))
    assert live.error(f"cat {secret}") == "No such file or directory"


def test_denying_a_missing_name_in_a_writable_folder_is_refused(host, live):
    add = [rule("${workspace}/later", "deny")]
    assert live.refusal(add=add) == ("unenforceable", ENOENT)
    write(host.workspace / "later")
    assert live.change(add=add).revision == 1


@pytest.mark.parametrize(
    ("narrow", "attempt", "reason"),
    [
        (rule("${workspace}/a/b/secret.pem", "deny"), "cat", "Permission denied"),
        (rule("**/*.pem", "deny"), "cat", "Permission denied"),
        (rule("${workspace}/a/b", "deny"), "cat", "No such file or directory"),
        (rule("${workspace}/a/b", "allow", "read"), "touch", "Read-only file system"),
        (rule("${workspace}/a/b", "allow", modifiers=["create_only"]), "rm", "Permission denied"),
    ],
)
def test_narrowing_holds_against_renaming_a_parent_until_it_is_lifted(
    live, secret, narrow, attempt, reason
):
    live.output(f"cat {secret} && mv a z && mv z a")
    live.change(add=[narrow])
    assert live.error(f"{attempt} {secret}") == reason
    assert live.error("mv a z") == "Device or resource busy"
    assert live.error("mv a/b a/z") == (reason if attempt == "rm" else "Device or resource busy")
    assert live.output("echo 1 >a/free; cat a/free") == "1\n"

    live.change(remove=[narrow])
    assert live.output(f"echo 2 >>{secret}; cat {secret}; rm {secret}") == "text2\n"


def test_the_whole_workspace_is_narrowed_and_given_back_but_stays_protected(host, peer, secret):
    config = write(host.workspace / ".git" / "config")
    live = Live(peer)
    live.change(add=[rule("${workspace}", "allow", "read")])
    assert live.error("touch new") == "Read-only file system"
    live.change(replace=True)
    assert live.output(f"mkdir new && mv {secret} new && cat new/*") == "text"
    assert live.error(f"touch {config}") == "Read-only file system"


def test_a_mounted_folder_that_becomes_a_question_is_asked_about(peer, live, secret):
    live.change(add=[rule(secret.parent, "ask")])
    for consent, text in (("no", b""), ("once", b"text")):
        execution = peer.start(shell(f"cat {secret}"), session=live.id)
        assert peer.answer(consent).question.target == str(secret)
        assert peer.finish(execution)[1] == text


@pytest.mark.parametrize("from_launch", [False, True])
def test_taking_a_grant_away_hides_what_it_had_mounted(peer, note, from_launch):
    grant = rule(note.parent, "allow")
    live = Live(peer, *[grant] * from_launch)
    for _ in range(2):
        live.change(add=[grant])
        assert live.output(f"cd {note.parent} && touch note && cat note") == "text"
        live.change(remove=[grant])
        assert live.error(f"cat {note}") == "No such file or directory"


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
def test_hiding_a_folder_leaves_the_workspace_in_it(host, peer, secret, profile):
    beside = write(host.workspace.parent / "beside", "1")
    grant = rule(beside.parent, "allow", "read")
    live = Live(peer, grant, profile=profile)
    assert live.output(f"cat {beside}") == "1"
    live.change(remove=[grant])
    assert live.error(f"cat {beside}") == "No such file or directory"
    assert live.output(f"cat {secret}") == "text"


def test_a_denial_covers_a_file_that_only_a_glob_had_covered(host, peer):
    live = Live(peer, rule("**/*.pem", "deny"))
    late = write(host.workspace / "late.pem", "text")
    assert live.error(f"cat {late}") == "Permission denied"
    live.change(add=[rule(late, "deny")])
    assert live.error(f"cat {late}") == "Permission denied"
    live.change(replace=True)
    assert live.output(f"cat {late}") == "text"


def test_a_new_denial_outlasts_the_hosts_saving_and_a_lifted_one_does_not_return(host, peer):
    lifted, denied = (write(host.workspace / name, "old") for name in ("lifted", "denied"))
    live = Live(peer, rule(lifted, "deny"))
    live.change(replace=True, add=[rule(denied, "deny")])
    for path in (lifted, denied):
        write(host.workspace / "draft", "new").rename(path)
    peer.status()
    assert live.error("cat denied") == "Permission denied"
    assert live.output("cat lifted") == "new"


def test_lifting_a_denial_frees_the_name_but_not_what_is_denied_below(host, peer, secret):
    lifted = [rule(write(host.workspace / "file"), "deny"), rule(host.workspace / "a", "deny")]
    live = Live(peer, *lifted, rule(secret, "deny"))
    script = "echo ready; cat; echo 1 >draft && mv draft file && ls a/b && cat a/b/*"
    execution = peer.start_ready(script, session=live.id)
    live.change(remove=lifted)
    assert resume(peer, execution)[1:] == (
        b"secret.pem\n",
        b"cat: a/b/secret.pem: Permission denied\n",
    )
    assert (host.workspace / "file").read_text() == "1\n"


def test_a_missing_name_is_moved_aside_only_while_it_is_denied(host, peer):
    lifted = rule("${workspace}/lifted", "deny")
    live = Live(peer, lifted, rule("${workspace}/denied", "deny"))
    execution = peer.start_ready("touch denied; echo ready; cat; touch lifted", session=live.id)
    live.change(remove=[lifted])
    resume(peer, execution)
    assert (host.workspace / "lifted").exists() and not (host.workspace / "denied").exists()


def test_a_grant_is_listed_and_does_not_outlive_its_question(peer, note):
    live = Live(peer, rule(note.parent, "ask"))
    execution = peer.start(shell(f"ls {note.parent}"), session=live.id)
    peer.answer("session")
    assert peer.finish(execution)[1] == b"note\n"
    assert [grant.path for grant in listing(peer, live.scope).grants] == [str(note.parent)]
    assert not live.change(replace=True).grants
    assert live.error(f"cat {note}") == "No such file or directory"


@pytest.mark.parametrize("consent", ["once", "session"])
def test_a_yes_does_not_beat_a_denial_that_came_while_it_was_awaited(peer, note, consent):
    live = Live(peer, rule(note.parent, "ask"))
    execution = peer.start(shell(f"cat {note}"), session=live.id)
    answer = {"question": peer.news("asked").question.id, "consent": f"CONSENT_{consent.upper()}"}
    live.change(replace=True, add=[rule(note.parent, "deny")])
    peer.done(answer=answer)
    assert peer.finish(execution)[2].endswith(b"Permission denied\n")
