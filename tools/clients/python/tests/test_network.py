"""Network rules, questions and decisions, the strict switch, and the threat list."""

import asyncio
import socket

import pytest

import corral
from corral import aio

LIVE = {"live": ["network"]}
ASK = {"network": {"unlisted": "ask"}}


@pytest.fixture
def port():
    """On the host's loopback. The backlog takes the connections."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def rule(port, action="allow"):
    return {"host": "localhost", "ports": [port], "action": action}


def dial(port):
    return ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}"]


def test_a_sessions_rules_change_only_if_they_are_live(client, port):
    with client.open_session() as fixed, pytest.raises(corral.NotLiveError):
        fixed.change_rules(add_network=[rule(port)])
    with client.open_session(policy=LIVE) as session:
        assert session.run(dial(port)).returncode == 1
        added = session.change_rules(add_network=[rule(port)]).network
        assert session.decide_network("localhost", port).action == "allow"
        assert session.run(dial(port)).returncode == 0
        assert session.change_rules(remove_network=added).network == ()
        assert session.run(dial(port)).returncode == 1


def test_the_servers_rules_and_an_executions(client, port):
    assert client.change_rules(add_network=[rule(port)]).network[0]["ports"] == [port]
    assert client.decide_network("localhost", port).action == "allow"
    assert client.change_rules(replace_network=True).network == ()
    with client.prepare(dial(port), policy=LIVE) as execution:
        assert execution.decide_network("localhost", port).action == "deny"
        execution.commit(execution.change_rules(add_network=[rule(port)]).policy_digest)
        assert execution.wait().exit_code == 0


def test_deciding_under_a_policy(client):
    http = [{"methods": ["GET"], "path": "/docs"}]
    web = {"host": "a.test", "action": "allow", "ops": ["connect"], "http": http}

    def action(*port, **query):
        return client.decide_network(
            "a.test", *port, policy={"network": {"rules": [web]}}, **query
        ).action

    assert [action(op="resolve"), action(80, op="sendto")] == ["allow", "deny"]
    assert [action(80, path="/docs/a"), action(80, path="/other")] == ["allow", "deny"]
    assert action(80, method="POST", path="/docs/a") == "deny"
    with pytest.raises(TypeError, match="methd"):
        action(80, methd="POST")


@pytest.mark.parametrize(("answer", "action"), [("once", "allow"), ("no", "deny")])
def test_questions_and_decisions_reach_the_handlers(client, port, answer, action):
    asked, decided = [], []
    done = client.run(
        dial(port),
        policy={"network": {"rules": [rule(port, "ask")]}},
        on_question=lambda question: asked.append(question) or answer,
        on_decision=lambda event: decided.append(event.decision),
    )
    assert done.returncode == (answer == "no")
    assert [(each.domain, each.op) for each in asked] == [("network", "connect")]
    assert [each.action for each in decided if each.domain == "network"] == [action]


def test_the_strict_switch(client):
    for strict, action in (True, "deny"), (False, "ask"):
        client.set_strict_network(strict)
        assert client.rules().strict_network == strict
        assert client.decide_network("a.test", 443, policy=ASK).action == action
    with pytest.raises(TypeError):
        client.set_strict_network(None)


def test_a_threat_list_from_a_file(client, tmp_path):
    (tmp_path / "list").write_text("0.0.0.0 bad.test\n")
    assert client.load_threats(tmp_path / "list").count == 1
    with pytest.raises(corral.CorralError, match="missing"):
        client.load_threats(tmp_path / "missing")
    assert client.threats("a.bad.test", "good.test").listed == ("bad.test", "")
    assert client.decide_network("bad.test", 443, policy=ASK).action == "deny"
    assert client.clear_threats().count == 0
    assert client.decide_network("bad.test", 443, policy=ASK).action == "ask"


def test_text_longer_than_a_frame_goes_in_pieces_one_list_at_a_time():
    async def main():
        async with aio.Client() as client:
            count = (await client.info()).quotas.frame_bytes // 50
            text = "".join(f"{n:050}.test\n" for n in range(count))
            first, second = await asyncio.gather(
                client.load_threat_text(text),
                client.load_threat_text("other.test"),
                return_exceptions=True,
            )
            assert (first.count, first.skipped) == (count, 0)
            assert isinstance(second, corral.BusyError)
            assert (await client.load_threat_text(b"other.test")).count == 1

    asyncio.run(main())
