"""What a host can watch: the audit log, all that happens in the server's sandboxes, and usage."""

import errno
import json

import wire
from harness import write
from wire import command, ending, failure, rule, until

servers, peer = wire.servers, wire.peer

INPUT = {"stdin_route": "ROUTE_MESSAGES"}


def monitor(peer):
    reply = peer.call(get_monitor={})
    assert reply.HasField("monitor"), reply
    return list(reply.monitor.sandboxes)


def events(peer, name):
    """Those that were sent before now."""
    peer.status()
    found = [getattr(reply, name) for reply in peer.unread if reply.HasField(name)]
    peer.unread = [reply for reply in peer.unread if not reply.HasField(name)]
    return found


def test_an_observer_hears_all_that_happens_on_another_connection(host, servers):
    watcher, worker, idle = servers.connect(), servers.connect(), servers.connect()
    watcher.done(subscribe={"events": True})
    secret = write(host.outside / "secret", "text")
    session = worker.open_session(policy={"files": [rule(secret, "ask")]})
    execution = worker.start(command("cat", secret), session=session)
    asked = watcher.find(lambda reply: reply.observed.HasField("asked")).observed
    answer = {"question": asked.asked.id, "consent": "CONSENT_ONCE"}
    assert watcher.refusal(answer=answer) == ("not_found", errno.ENOENT)
    worker.answer("once")
    result, stdout, _ = worker.finish(execution)
    worker.done(close_session={"session": session})

    heard = events(watcher, "observed")
    kinds = [each.WhichOneof("what") for each in heard]
    assert kinds == ["session_opened", "started", "decided", "finished", "session_closed"]
    opened, started, decided, finished, closed = heard
    assert {each.session for each in [asked, *heard]} == {session}
    assert {each.execution for each in (asked, started, decided, finished)} == {result.id}
    assert opened.session_opened.workspace == str(host.workspace)
    assert (started.started.program, decided.decided.target) == ("cat", str(secret))
    assert (finished.finished, stdout, failure(closed.session_closed)) == (result, b"text", None)
    assert not watcher.unread and not events(idle, "observed")


def test_a_subscription_is_replaced_and_ended(peer):
    peer.done(subscribe={"events": True})
    peer.open_session(idle_timeout_ms=1)
    closed = peer.find(lambda reply: reply.observed.HasField("session_closed")).observed
    assert failure(closed.session_closed) == ("timeout", errno.ETIMEDOUT)

    for bad in ({"monitor_interval_ms": 99}, {"monitor_interval_ms": 60001}, {"filter": {}}):
        assert peer.refusal(subscribe=bad)[0] == "usage"
    peer.output("true")
    assert [each.session for each in events(peer, "observed")][1:] == ["", ""]
    peer.done(subscribe={})
    peer.output("true")
    assert not events(peer, "observed")


def test_observations_are_skipped_and_counted_for_a_host_that_is_not_reading(host, servers):
    watcher, worker = servers.connect(), servers.connect()
    watcher.done(subscribe={"events": True})
    folder = host.outside.joinpath(*["d" * 250] * 12)
    folder.mkdir(parents=True)
    policy = {"files": [rule(host.outside, "allow", modifiers=["create_only"])]}
    source = "import sys\nfor n in range(2500): open(f'{sys.argv[1]}/{n}', 'x')"
    execution = worker.start(
        command("python3", "-c", source, folder, watch_decisions=True), policy=policy
    )
    assert ending(worker.finish(execution)[0]) == ("exited", 0)
    decisions = events(worker, "decided")
    happened = 2 + len(decisions) + sum(each.skipped for each in decisions)

    heard = events(watcher, "observed")
    worker.output("true")
    heard += events(watcher, "observed")
    skipped = sum(each.skipped for each in heard)
    assert skipped > 0 and len(heard) + skipped == happened + 2


HOG = """
import os, sys, time
if os.fork() == 0:
    while time.process_time() < 0.2: pass
    os._exit(0)
os.wait()
open("/proc/self/comm", "w").write(") 9 9\\n9 9) 9")
memory = b"x" * (48 << 20)
os.write(1, b"ready")
sys.stdin.read()
"""


def test_the_monitor_covers_every_process_of_every_sandbox(host, servers):
    watcher, worker = servers.connect(), servers.connect()
    assert monitor(watcher) == []
    busy, idle = worker.open_session(), worker.open_session()
    worker.output("setsid sleep 600 >/dev/null 2>&1 &", session=busy)
    hog = worker.start(command("python3", "-c", HOG, **INPUT), session=busy)
    worker.event("output", hog)
    own = worker.start_ready("echo ready; read line")

    usage = {each.session: each for each in monitor(watcher)}
    assert {name: each.processes for name, each in usage.items()} == {busy: 2, idle: 0, "": 1}
    assert 48 << 20 < usage[busy].memory_bytes < 96 << 20 and usage[idle].memory_bytes == 0
    assert usage[busy].age_us >= 200_000 and usage[busy].cpu_us >= 180_000 > usage[idle].cpu_us
    assert {(each.workspace, each.partial) for each in usage.values()} == {
        (str(host.workspace), False)
    }

    for name, execution in [(busy, hog), ("", own)]:
        worker.done(write_input={"execution": execution, "close": True})
        assert list(usage[name].executions) == [worker.finish(execution)[0].id]
    worker.done(close_session={"session": idle})
    until(lambda: monitor(watcher)[0].cpu_us >= 180_000)
    (left,) = monitor(watcher)
    assert (left.session, left.processes, list(left.executions)) == (busy, 1, [])


def test_a_read_only_execution_is_monitored_as_a_sandbox_of_its_own(peer):
    session = peer.open_session()
    peer.start_ready("echo ready; read line", session=session, read_only=True)
    found = [(each.session, each.processes, len(each.executions)) for each in monitor(peer)]
    assert found == [(session, 0, 0), ("", 1, 1)]


def test_monitor_events_come_until_they_are_ended(peer):
    session = peer.open_session()
    peer.done(subscribe={"monitor_interval_ms": 100})
    first, second = peer.news("monitor"), peer.news("monitor")
    assert first.time_us < second.time_us and second.sandboxes[0].session == session
    peer.done(subscribe={})
    events(peer, "monitor")
    peer.output("sleep 0.25")
    assert not events(peer, "monitor")


def test_monitor_requests_are_limited_and_outlast_what_they_measure(peer):
    session, quota = peer.open_session(), peer.welcome.quotas.workers
    *ids, extra, closing = peer.send_together(
        *[{"get_monitor": {}}] * (quota + 1), {"close_session": {"session": session}}
    )
    assert all(peer.reply(each).HasField("monitor") for each in ids)
    assert (failure(peer.reply(extra)), failure(peer.reply(closing))) == (
        ("limit", errno.EAGAIN),
        None,
    )
    peer.send_together({"get_monitor": {}}, {"shutdown": {}})


def test_the_command_line_monitors_its_sessions(host):
    assert host.corral("session", "monitor").stdout == ""
    session = host.corral("session", "start").stdout.strip()
    try:
        host.corral("session", "exec", session, "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 &")
        (usage,) = json.loads(host.corral("session", "monitor", "--json").stdout)["sandboxes"]
        assert (usage["session"], usage["processes"]) == (session, 1)
        assert host.corral("session", "monitor").stdout.split()[:3] == [session, "1", "processes"]
    finally:
        host.corral("session", "close", session)
