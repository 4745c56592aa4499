"""What a buggy host may send. It gets a typed error, and nobody else notices."""

import os
import resource
import socket
from errno import (
    E2BIG,
    EAGAIN,
    EBADF,
    EBADMSG,
    EINVAL,
    EMFILE,
    EMSGSIZE,
    ENOENT,
    ENOTSUP,
    ERANGE,
    ESHUTDOWN,
)

import pytest
import wire
from harness import wait_readable
from wire import command, ending, failure, frame, varint

servers = wire.servers

CAT = command("cat", stdin_route="ROUTE_MESSAGES")
TRUE = command("true")
MALFORMED, UNKNOWN, FULL = ("protocol", EBADMSG), ("unsupported", ENOTSUP), ("limit", EAGAIN)
USAGE = ("usage", EINVAL)


@pytest.fixture
def peer(servers):
    """A connection, beside another whose session must be none the worse afterwards."""
    bystander = servers.connect()
    execution = bystander.start(CAT, session=bystander.open_session())
    bystander.event("started", execution)
    yield servers.connect()
    bystander.done(write_input={"execution": execution, "data": b"fine", "close": True})
    assert bystander.finish(execution)[1] == b"fine"


def field(number, body):
    return varint(number << 3 | 2) + frame(body)


def with_id(number, body):
    return b"\x08" + varint(number) + body


def prepare_true(policy):
    return field(9, field(2, policy) + field(4, field(1, b"true")))


BAD_BODIES = {
    "no request": (b"", MALFORMED),
    "field 0": (b"\x00\x00", MALFORMED),
    "cut short": (field(6, b"")[:1] + b"\x05", MALFORMED),
    "wrong type": (b"\x30\x01", MALFORMED),
    "two requests": (field(6, b"") + field(4, b""), MALFORMED),
    "two ids": (b"\x08\x01" + field(6, b""), MALFORMED),
    "number too large": (field(14, b"\x08" + varint(1 << 32)), MALFORMED),
    "NUL in text": (prepare_true(field(1, b"read-only\0x")), MALFORMED),
    "not UTF-8": (field(8, field(1, b"\xff")), MALFORMED),
    "reserved field of the limits": (prepare_true(field(9, b"\x18\x02")), UNKNOWN),
    "unknown request": (field(99, b""), UNKNOWN),
    "unknown field in the policy": (prepare_true(field(99, b"")), UNKNOWN),
    "unknown value": (prepare_true(b"\x18\x63"), UNKNOWN),
}


def test_bad_message_gets_a_typed_error_under_its_id(peer):
    for name, (body, expected) in BAD_BODIES.items():
        peer.write(frame(with_id(77, body)))
        reply = peer.read()
        assert (reply.id, failure(reply)) == (77, expected) and reply.error.remedy, name
    peer.write(frame(with_id(77, prepare_true(field(1, b"read-only")))))
    assert peer.read().HasField("prepared")


@pytest.mark.parametrize("body", [b"", b"\xff" * 20], ids=["empty", "noise"])
def test_bad_message_with_no_id_gets_an_error_under_0(peer, body):
    peer.write(frame(body))
    assert failure(peer.reply(0)) == MALFORMED
    peer.status()


@pytest.mark.parametrize("size", [1, 9 << 20], ids=["malformed", "oversized"])
def test_bad_message_is_not_taken_for_the_answer_to_another(peer, size):
    execution = peer.hold(CAT)["execution"]
    for taken in (execution, peer.send(wait={"execution": execution})):
        peer.write(frame(with_id(taken, bytes(size))))
        reply = peer.read()
        assert (reply.id, failure(reply)) == (0, MALFORMED if size == 1 else ("limit", EMSGSIZE))


@pytest.mark.parametrize(
    ("excess", "expected"), [(0, ("not_found", ENOENT)), (1, ("limit", EMSGSIZE))]
)
def test_oversized_frame_is_skipped(peer, excess, expected):
    size = peer.welcome.quotas.frame_bytes + excess
    body = with_id(77, field(12, field(2, bytes(size - 12))))
    assert len(body) == size
    peer.write(frame(body))
    assert failure(peer.reply(77)) == expected
    peer.status()


@pytest.mark.parametrize("length", [b"\xff" * 10, varint(1 << 31)], ids=["endless", "huge"])
def test_lost_framing_closes_the_connection_and_its_sandboxes(peer, length):
    before = wire.sandboxed(peer.server)
    peer.hold(CAT)
    peer.write(length)
    assert (failure(peer.read()), peer.read()) == (MALFORMED, None)
    wire.until(lambda: wire.sandboxed(peer.server) == before)


def test_frame_may_come_a_byte_at_a_time_but_not_in_part(peer):
    for byte in peer.encode(prepare={"command": command("true", "x" * 200)}):
        peer.write(bytes([byte]))
    assert peer.read().HasField("prepared")
    peer.write(peer.encode(shutdown={})[:-1])
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.read() is None


BAD_PREPARES = [
    ({}, USAGE),
    ({"command": {}}, USAGE),
    ({"command": command("true", "a\0b")}, USAGE),
    ({"command": command("true", env=["A"])}, USAGE),
    ({"command": command("true", env=["A=1"] * 1025)}, ("limit", E2BIG)),
    ({"command": command("true", stdin_route="ROUTE_STDOUT")}, USAGE),
    ({"command": command("true", stdout_route="ROUTE_DESCRIPTOR")}, ("usage", EBADF)),
    ({"command": command("true", timeout_ms=2**64 - 1)}, ("limit", ERANGE)),
    ({"command": TRUE, "gate_timeout_ms": 2**64 - 1}, ("limit", ERANGE)),
    ({"command": TRUE, "read_only": True}, USAGE),
    ({"command": TRUE, "session": "none"}, ("not_found", ENOENT)),
    ({"command": TRUE, "session": "none", "policy": {}}, USAGE),
    ({"command": TRUE, "context": {"cwd": "relative"}}, USAGE),
    ({"command": TRUE, "context": {"env": ["A=1"] * 4097}}, ("limit", E2BIG)),
    ({"command": TRUE, "policy": {"limits": {"cpus": float("nan")}}}, ("policy", ERANGE)),
]


def test_bad_prepare_is_refused_with_a_result(peer):
    for index, (body, expected) in enumerate(BAD_PREPARES):
        reply = peer.call(prepare=body)
        assert (failure(reply), ending(reply.refusal)) == (expected, ("refused", 125)), index
    assert (peer.status().executions, peer.unread) == (0, [])
    assert ending(peer.finish(peer.start(TRUE))[0]) == ("exited", 0)


def test_session_cannot_be_used_before_it_is_ready(peer):
    prepare = {"prepare": {"command": TRUE, "session": "early"}}
    opened, early = peer.send_together({"open_session": {"id": "early"}}, prepare)
    assert failure(peer.reply(early)) == ("state", ESHUTDOWN)
    assert (failure(peer.reply(opened)), peer.refusal(**prepare)) == (None, None)


def test_acknowledging_too_much_or_nothing_is_harmless(peer):
    execution = peer.hold(CAT)["execution"]
    for fields in [{}, {"execution": execution}, {"execution": execution, "stream": wire.STDERR}]:
        peer.send(acknowledge={**fields, "bytes": 2**32 - 1})
    assert (peer.status().executions, peer.unread) == (1, [])


@pytest.mark.parametrize(
    ("body", "count", "expected"),
    [
        ({"get_status": {}}, 1, None),
        ({"prepare": {"command": TRUE}}, 1, ("usage", EBADF)),
        (
            {"prepare": {"command": command("true", stdin_route="ROUTE_DESCRIPTOR")}},
            2,
            ("usage", EBADF),
        ),
        ({"get_status": {}}, 20, ("protocol", EMFILE)),
    ],
)
def test_stray_descriptors_are_closed(peer, body, count, expected):
    ours, theirs = os.pipe()
    peer.send(fds=[theirs] * count, **body)
    os.close(theirs)
    assert failure(peer.read()) == expected
    with open(ours) as source:
        wait_readable(source)
        assert source.read() == ""


def test_descriptor_that_would_block_the_server_is_refused(peer):
    body = {"command": command("cat", stdin_route="ROUTE_DESCRIPTOR"), "commit": True}
    for fd, expected in [(os.eventfd(0), ("usage", EBADF)), (os.memfd_create("input"), None)]:
        assert peer.refusal(prepare=body, fds=[fd]) == expected
        os.close(fd)


def test_quota_of_requests(peer):
    wait = {"wait": {"execution": peer.hold(CAT)["execution"]}}
    first, *_, last = peer.send_together(*[wait] * (peer.welcome.quotas.requests + 1))
    reply = peer.read()
    assert (reply.id, failure(reply)) == (last, FULL)
    peer.done(cancel={"request": first})
    assert peer.refusal(open_session={}) is None


def test_quotas_of_executions_and_of_results(peer):
    quotas = peer.welcome.quotas
    null = {"stdout_route": "ROUTE_NULL", "stderr_route": "ROUTE_NULL"}
    prepare = {"prepare": {"command": command("true", **null), "session": peer.open_session()}}
    *held, extra = peer.send_together(*[prepare] * (quotas.executions + 1))
    assert failure(peer.reply(extra)) == FULL
    assert not any(failure(peer.reply(each)) for each in held)

    for execution in held[: quotas.results]:
        peer.done(abort={"execution": execution})
        peer.finish(execution)
    assert peer.refusal(wait={"execution": held[0]}) is None
    peer.sh(":")
    assert peer.refusal(wait={"execution": held[0]}) == ("not_found", ENOENT)
    assert peer.refusal(wait={"execution": held[1]}) is None


def test_quota_of_input(peer):
    execution, piece = peer.hold(CAT)["execution"], bytes(peer.welcome.quotas.input_bytes // 4)
    for _ in range(4):
        peer.send(write_input={"execution": execution, "data": piece})
    assert peer.refusal(write_input={"execution": execution, "data": piece}) == FULL
    assert not peer.unread
    peer.done(abort={"execution": execution})
    peer.finish(execution)

    execution = peer.start(command("wc", "-c", stdin_route="ROUTE_MESSAGES"))
    peer.done(write_input={"execution": execution, "data": piece})


def test_quota_of_sessions(peer):
    quota = peer.welcome.quotas.sessions
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 5 * quota:
        pytest.skip("needs a higher limit on open files")
    sessions = []
    while len(sessions) < quota:
        replies = map(peer.reply, peer.send_together(*[{"open_session": {}}] * 16))
        sessions += [reply.session.id or pytest.fail(str(reply)) for reply in replies]
    assert peer.refusal(open_session={}) == FULL
    peer.done(close_session={"session": sessions[0]})
    peer.open_session()


def test_quota_of_connections(servers, peer):
    others = [servers.connect() for _ in range(254)]
    refused = servers.connect(hello=False)
    assert (failure(refused.read()), refused.read()) == (FULL, None)
    others[0].socket.shutdown(socket.SHUT_WR)
    assert others[0].read() is None
    servers.connect()


def test_host_that_asks_without_reading_is_made_to_wait_and_loses_nothing(servers, peer):
    execution = peer.start(TRUE)
    size = peer.finish(execution)[0].ByteSize()
    requests = peer.send_together(*[{"wait": {"execution": execution}}] * ((24 << 20) // size))
    servers.connect().sh(":")
    peer.unread.clear()
    assert [peer.read().id for _ in requests] == list(requests)


def test_server_that_runs_out_of_descriptors_refuses_and_recovers(servers):
    peer = servers.spawn()
    session = peer.open_session()
    peer.sh(":", session=session)
    peer.status()
    pid = peer.server.pid
    before, limits = os.listdir(f"/proc/{pid}/fd"), resource.prlimit(pid, resource.RLIMIT_NOFILE)
    for where in ({}, {"session": session}, {"session": session, "read_only": True}):
        for room in range(40):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(before) + room, limits[1]))
            reply = peer.call(prepare={"command": TRUE, "commit": True, **where})
            if not failure(reply):
                break
        assert room > 0 and peer.finish(reply.id)[0].exit_code == 0
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    wire.until(lambda: os.listdir(f"/proc/{pid}/fd") == before)
