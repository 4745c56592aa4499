"""Questions, records, and the host's own use of files under a sandbox's rules."""

import fcntl
import os
import socket
import subprocess
from errno import (
    EACCES,
    EAGAIN,
    ECANCELED,
    EEXIST,
    EINVAL,
    EISDIR,
    ELOOP,
    ENOENT,
    ENOTEMPTY,
    ENOTSUP,
    EROFS,
    ETOOMANYREFS,
)

import pytest
import wire
from harness import CORRAL, write
from wire import ending, failure, rule, shell, until, word

servers, peer = wire.servers, wire.peer

NO_SUCH = ("not_found", ENOENT)
DENIED = ("deny", "access_denied", EACCES)
READ, CREATE = {"read": True}, {"write": True, "create": True}
IDLE_THREADS = 2  # The event loop, and the one that saves a sandbox's backups.


class Files:
    """A session, and requests for files under its rules."""

    def __init__(self, peer, *files, policy=None, **fields):
        self.peer = peer
        self.id = peer.open_session(policy={"files": files, **(policy or {})}, **fields)
        self.scope = {"session": self.id}

    def body(self, path, **operation):
        return {"use_file": {"scope": self.scope, "request": {"path": str(path), **operation}}}

    def send(self, path, **operation):
        return self.peer.send(**self.body(path, **operation))

    def use(self, path, **operation):
        return outcome(self.peer, self.send(path, **operation))

    def open(self, path, **rights):
        """The effect and the descriptor of an open that must succeed."""
        request = self.send(path, open=rights)
        action, effect = outcome(self.peer, request)
        assert action == "allow"
        return effect, self.peer.descriptors[request]

    def start(self, script, **fields):
        return self.peer.start(shell(script, **fields), session=self.id)


def outcome(peer, request):
    """The action, and then the effect, or the failure and its errno."""
    reply = peer.reply(request)
    assert reply.HasField("file"), reply
    file, action = reply.file, word(reply.file.decision, "action")
    if not file.failure:
        return action, word(file, "effect")
    assert request not in peer.descriptors
    return action, word(file, "failure"), file.errnum


def gist(decision):
    return decision.op, decision.target, word(decision, "action"), word(decision, "decided_by")


def yes(asked):
    return {"question": asked.question.id, "consent": "CONSENT_ONCE"}


def census(server):
    return [len(os.listdir(f"/proc/{server.pid}/{kind}")) for kind in ("fd", "task")]


@pytest.fixture
def note(host):
    return write(host.outside / "notes" / "note", "text")


@pytest.fixture
def files(peer, note):
    return Files(peer, rule(note.parent, "allow"))


@pytest.fixture
def asking(peer, note):
    return Files(peer, rule(note.parent, "ask"))


def test_a_question_says_who_wants_what_and_takes_one_answer(peer, asking, note):
    execution = asking.start(f"cat {note}")
    asked = peer.news("asked")
    question = asked.question
    assert (asked.scope.session, asked.scope.execution) == (asking.id, execution)
    assert (question.op, question.target, question.program) == ("read", str(note), "cat")
    assert question.rule == str(note.parent) and question.pid in wire.sandboxed(peer.server)
    assert peer.refusal(answer={"question": question.id}) == ("usage", EINVAL)
    peer.done(answer=yes(asked))
    assert peer.refusal(answer=yes(asked)) == NO_SUCH
    assert peer.finish(execution)[1] == b"text"
    assert not [reply for reply in peer.unread if reply.HasField("withdrawn")]


def test_no_and_once_are_asked_again_and_session_is_not(peer, asking, note):
    execution = asking.start(f"for i in 1 2 3 4; do cat {note}; done")
    for consent in ("no", "once", "session"):
        peer.answer(consent)
    result, stdout, stderr = peer.finish(execution)
    assert (stdout, stderr) == (b"text" * 3, f"cat: {note}: Permission denied\n".encode())
    assert [gist(each)[2:] for each in result.decisions if each.target == str(note)] == [
        ("deny", "host"),
        ("allow", "host"),
        ("allow", "host"),
        ("allow", "grant"),
    ]


def test_only_the_connection_that_was_asked_can_answer(servers, note):
    first, second = servers.connect(), servers.connect()
    execution = Files(first, rule(note.parent, "ask"), detached=True).start(f"cat {note}")
    asked = first.news("asked")
    assert second.refusal(answer=yes(asked)) == NO_SUCH
    first.done(answer=yes(asked))
    assert first.finish(execution)[1] == b"text" and not second.unread


@pytest.mark.parametrize("end", ["abort", "signal", "close_session"])
def test_a_question_is_withdrawn_when_its_caller_goes(peer, asking, note, end):
    execution = asking.start(f"exec cat {note}")
    asked = peer.news("asked")
    bodies = {"abort": {"execution": execution}, "signal": {"execution": execution, "number": 9}}
    peer.done(**{end: bodies.get(end, asking.scope)})
    assert peer.news("withdrawn").question == asked.question.id
    assert peer.refusal(answer=yes(asked)) == NO_SUCH
    assert peer.finish(execution)[1] == b""


def test_a_question_is_withdrawn_and_denied_when_its_time_runs_out(peer, note):
    files = Files(peer, rule(note.parent, "ask"), policy={"ask_timeout_ms": 300})
    reply = peer.reply(files.send(note, open=READ))
    assert gist(reply.file.decision) == ("read", str(note), "deny", "timeout")
    assert peer.news("withdrawn").question == peer.news("asked").question.id


def test_a_detached_session_does_not_wait_for_a_connection_that_has_gone(servers, note):
    first, second = servers.connect(), servers.connect()
    files = Files(first, rule(note.parent, "ask"), detached=True)
    script = f"mkfifo /tmp/said; setsid sh -c 'cat {note} 2>&1 | cat >/tmp/said' & cat"
    execution = files.start(script, stdin_route="ROUTE_MESSAGES")
    first.news("asked")
    first.done(write_input={"execution": execution, "close": True})
    first.finish(execution)
    first.close()
    assert second.output("cat /tmp/said", session=files.id).endswith("Permission denied\n")


def test_decisions_are_sent_only_to_a_host_that_watches(peer, asking, note):
    for watches in (False, True):
        execution = asking.start(f"cat {note}", watch_decisions=watches)
        peer.answer("once")
        peer.finish(execution)
        assert any(reply.HasField("decided") for reply in peer.unread) == watches
    decided = peer.news("decided")
    assert (decided.scope.execution, decided.decision.program) == (execution, "cat")
    assert gist(decided.decision) == ("read", str(note), "allow", "host")

    assert Files(peer, watch_decisions=True).use(note, remove={}) == DENIED
    decided = peer.find(lambda reply: reply.decided.decision.op == "delete").decided
    assert (decided.scope.execution, decided.decision.pid) == (0, 0)


def test_explain_names_what_was_blocked_and_not_what_is_missing(peer, note):
    script = f"cat {note} {note}.missing"
    assert not peer.finish(peer.start(shell(script)))[0].denials
    result = peer.finish(peer.start(shell(script, explain=True, watch_decisions=True)))[0]
    (denial,) = (each for each in result.denials if each.target.startswith(str(note)))
    assert (denial.target, denial.remedy) == (str(note), f"--read {note}")
    assert denial in [reply.decided.decision for reply in peer.unread]


@pytest.mark.parametrize(
    ("rights", "flags", "effect", "content"),
    [
        ("read", os.O_RDONLY, "opened_existing", "text"),
        ("write", os.O_WRONLY, "opened_existing", "Xext"),
        ("read write create", os.O_RDWR, "opened_existing", "Xext"),
        ("append", os.O_WRONLY | os.O_APPEND, "opened_existing", "textX"),
        ("write truncate", os.O_WRONLY, "overwritten", "X"),
    ],
)
def test_a_descriptor_has_the_rights_that_were_named(files, note, rights, flags, effect, content):
    got, fd = files.open(note, **dict.fromkeys(rights.split(), True))
    assert got == effect
    assert fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK) == flags
    if flags == os.O_RDONLY:
        assert os.read(fd, 9) == b"text"
        with pytest.raises(OSError) as reopening:
            os.open(f"/proc/self/fd/{fd}", os.O_WRONLY)
        assert reopening.value.errno == EROFS
    else:
        os.write(fd, b"X")
    assert note.read_text() == content


def test_a_file_is_created_with_its_mode_under_an_executions_rules(host, peer, files):
    files.scope = {"execution": peer.start_ready("echo ready; cat")}
    assert files.open("${workspace}/new", **CREATE, exclusive=True, mode=0o600)[0] == "created"
    assert (host.workspace / "new").stat().st_mode & 0o7777 == 0o600
    assert files.use(host.outside / "notes" / "new", open=CREATE) == DENIED


def test_delete_on_close_takes_the_name_and_needs_the_right_to(peer, files, note):
    keeping = Files(peer, rule(note.parent, "allow"), rule(note.parent, "deny", "delete"))
    rights = {"write": True, "truncate": True, "delete_on_close": True}
    assert keeping.use(note, open=rights) == DENIED
    assert keeping.open(note, **READ)[0] == "opened_existing"
    effect, fd = files.open(note, **READ, delete_on_close=True)
    assert (effect, os.read(fd, 9), note.exists()) == ("opened_existing", b"text", False)


def test_an_allowed_open_that_fails_is_typed_and_never_reads_as_denied(files, note):
    link, pipe, missing = (note.with_name(name) for name in ("link", "pipe", "missing"))
    link.symlink_to(note)
    os.mkfifo(pipe)
    assert files.open(link, **READ)[0] == "opened_existing"
    exclusive = {**CREATE, "exclusive": True}
    assert files.use(note, open=exclusive) == ("allow", "already_exists", EEXIST)
    assert files.use(missing, open=READ) == ("allow", "not_found", ENOENT)
    assert files.use(missing / "x", open=CREATE) == ("unspecified", "not_found", ENOENT)
    assert files.use(link, open={**READ, "no_follow": True}) == ("allow", "open_failed", ELOOP)
    for path in (pipe, note.parent, "/dev/null", "/proc/self/environ"):
        assert files.use(path, open=READ) == ("unspecified", "unsupported", ENOTSUP)
    assert files.use("/etc/passwd", open=READ) == ("allow", "unsupported", ENOTSUP)
    note.chmod(0)
    assert files.use(note, open=READ) == ("allow", "access_denied", EACCES)


def test_the_host_is_denied_what_a_target_would_be(host, peer, note):
    hidden = write(host.outside / "hidden")
    (host.workspace / "link").symlink_to(hidden)
    write(host.workspace / ".git" / "config")
    files = Files(peer, rule(note.parent, "allow", "read"))
    for path in (note, "${workspace}/.git/config"):
        assert files.open(path, **READ)[0] == "opened_existing"
        assert files.use(path, open={"write": True}) == files.use(path, remove={}) == DENIED
    assert files.use(hidden, open=READ) == files.use("${workspace}/link", open=READ) == DENIED


def test_a_malformed_request_is_an_error_and_no_outcome(peer, files, note):
    for body in (
        files.body(note),
        files.body(note, open={}),
        files.body(note, open={**READ, "truncate": True}),
        files.body(note, open={**READ, "exclusive": True}),
        files.body("note", open=READ),
        files.body(note, rename={}),
        {"use_file": {"scope": files.scope}},
        {"use_file": {"request": {"path": str(note), "open": READ}}},
    ):
        assert peer.refusal(**body) == ("usage", EINVAL), body
    assert files.open(note, **READ)[0] == "opened_existing"


def test_a_connection_that_cannot_send_descriptors_creates_nothing(host, servers, note):
    ours, theirs = socket.socketpair()
    with theirs:
        server = host.spawn(CORRAL, "serve", "--stdio", stdin=theirs)
        host.spawn("cat", stdin=server.stdout, stdout=theirs, stderr=subprocess.DEVNULL)
    servers.inherited.append(server)
    files = Files(servers.adopt(ours, server), rule(note.parent, "allow"))
    assert files.use(f"{note}2", open=CREATE) == ("unspecified", "unsupported", ENOTSUP)
    assert files.use(note, remove={}) == ("allow", "deleted")
    assert not os.listdir(note.parent)


def test_each_descriptor_comes_with_its_own_reply(peer, files, note):
    paths = [write(note.with_name(str(number)), str(number)) for number in range(60)]
    requests = peer.send_together(*(files.body(path, open=READ) for path in paths))
    for request, path in zip(requests, paths, strict=True):
        assert outcome(peer, request) == ("allow", "opened_existing")
        assert os.read(peer.descriptors[request], 9).decode() == path.name


def test_a_host_that_does_not_read_is_told_which_deliveries_failed(peer, files, note):
    # Enough to fill the socket, so that descriptors queue up behind it.
    peer.send_together(*[{"get_rules": {"scope": files.scope}}] * 3000)
    requests = []
    for number in range(130):
        path = note.with_name(str(number))
        requests.append(files.send(path, open=CREATE))
        until(lambda path=path: path.exists() and census(peer.server)[1] == IDLE_THREADS)
    folder = note.with_name("last")
    peer.send(prepare={"command": shell(f"mkdir {folder}"), "session": files.id, "commit": True})
    until(folder.exists)
    peer.reply(requests[0] - 1)
    peer.unread.clear()
    failed = ("allow", "delivery_failed", ETOOMANYREFS)
    assert [outcome(peer, each) for each in requests] == [("allow", "created")] * 128 + [failed] * 2


def test_remove_says_what_it_did(peer, files, note):
    inner = write(note.with_name("folder") / "inner")
    assert files.use(inner.parent, remove={}) == ("allow", "open_failed", EISDIR)
    assert files.use(inner.parent, remove={"folder": True}) == ("allow", "open_failed", ENOTEMPTY)
    assert files.use(inner, remove={}) == ("allow", "deleted")
    assert files.use(inner.parent, remove={"folder": True}) == ("allow", "deleted")
    absent = peer.reply(files.send(inner.parent, remove={})).file
    assert (word(absent, "effect"), absent.errnum) == ("target_absent", ENOENT)
    assert os.listdir(note.parent) == ["note"]


def test_rename_is_decided_at_both_ends_and_honours_its_flags(host, peer, files, note):
    other, hidden = write(note.with_name("other"), "other"), write(host.outside / "hidden")

    def rename(source, destination, **flags):
        return files.send(source, rename={"destination": str(destination), **flags})

    assert outcome(peer, rename(note, hidden)) == outcome(peer, rename(hidden, note)) == DENIED
    refused = outcome(peer, rename(note, other, no_replace=True))
    assert refused == ("allow", "already_exists", EEXIST)
    assert outcome(peer, rename(note, other, exchange=True)) == ("allow", "renamed")
    nowhere = peer.reply(rename(note, "${workspace}/missing/x")).file
    assert (word(nowhere, "effect"), nowhere.errnum) == ("unspecified", ENOENT)
    moved = peer.reply(rename(other, "${workspace}/moved")).file
    assert moved.decision.destination == str(host.workspace / "moved")
    assert (note.read_text(), (host.workspace / "moved").read_text()) == ("other", "text")
    assert word(peer.reply(rename(other, note)).file, "effect") == "target_absent"


def test_modifiers_bind_the_host_too(host, peer, note):
    files = Files(peer, rule(note.parent, "allow", modifiers=["create_only"]))
    assert files.use(note, open={**CREATE, "truncate": True}) == ("allow", "already_exists", EEXIST)
    assert files.use(note, remove={}) == DENIED
    assert files.use(note, open={**READ, "delete_on_close": True}) == DENIED
    assert files.open(f"{note}2", **CREATE)[0] == "created"

    files = Files(peer, rule(note.parent, "allow", modifiers=["recycle"]))
    assert files.use(note, remove={}) == ("allow", "recycled")
    assert (host.home / ".local/share/Trash/files/note").read_text() == "text"


def test_the_hosts_request_is_asked_about_and_its_grant_serves_targets(peer, asking, note):
    for consent, expected in (("no", DENIED), ("session", ("allow", "opened_existing"))):
        request = asking.send(note, open=READ)
        asked = peer.answer(consent)
        assert (asked.scope.session, asked.scope.execution, asked.question.pid) == (asking.id, 0, 0)
        assert outcome(peer, request) == expected
    assert peer.output(f"cat {note}", session=asking.id) == "text"


def test_a_cancelled_request_has_one_reply_and_leaves_no_question(peer, asking, note):
    request = asking.send(note, remove={})
    asked = peer.news("asked")
    peer.done(cancel={"request": request})
    assert failure(peer.reply(request)) == ("cancelled", ECANCELED)
    assert peer.news("withdrawn").question == asked.question.id

    # Before it has had the time to ask.
    cancel = {"cancel": {"request": peer.last_id + 1}}
    request, cancel = peer.send_together(asking.body(note, remove={}), cancel)
    assert failure(peer.reply(request)) == ("cancelled", ECANCELED)
    assert peer.reply(cancel).HasField("done")
    until(lambda: census(peer.server)[1] == IDLE_THREADS)
    peer.status()
    assert note.exists() and not peer.unread


def test_an_open_request_is_denied_once_when_its_sandbox_ends(peer, asking, note):
    request = asking.send(note, remove={})
    peer.news("asked")
    peer.done(close_session=asking.scope)
    assert outcome(peer, request) == DENIED

    execution = peer.start_ready("echo ready; cat", policy={"files": [rule(note.parent, "ask")]})
    asking.scope = {"execution": execution}
    request = asking.send(note, remove={})
    peer.news("asked")
    peer.done(write_input={"execution": execution, "close": True})
    assert ending(peer.finish(execution)[0]) == ("exited", 0)
    assert outcome(peer, request) == DENIED
    assert peer.refusal(cancel={"request": request}) == NO_SUCH
    assert note.exists() and not [reply for reply in peer.unread if reply.HasField("file")]
    assert sum(reply.HasField("withdrawn") for reply in peer.unread) == 2


def test_a_flood_of_requests_gets_one_reply_each(peer, asking, note):
    requests = peer.send_together(*[asking.body(note, remove={})] * 200)
    peer.done(close_session=asking.scope)
    for reply in map(peer.reply, requests):
        assert reply.file.errnum == EACCES or failure(reply) == ("limit", EAGAIN)
    assert note.exists() and not [reply for reply in peer.unread if reply.id]


def test_connections_that_leave_things_open_cost_no_descriptor_or_thread(servers, note):
    stays = servers.connect()
    assert stays.refusal(prepare={})  # That opens the audit log, which stays open.
    before = census(stays.server)
    for _ in range(3):
        leaves = servers.connect()
        files = Files(leaves, rule(note.parent, "ask"))
        files.open("${workspace}/new", **CREATE)
        files.start(f"cat {note}")
        files.send(note, remove={})
        leaves.start(shell(f"rm {note}"), policy={"files": [rule(note.parent, "ask")]})
        for _ in range(3):
            leaves.news("asked")
        leaves.send_together(*[files.body("${workspace}/new", open=READ)] * 20)
        leaves.close()
    until(lambda: census(stays.server) == before)
    assert note.exists() and not stays.status().sessions
