import subprocess

import pytest
from support import FOR_EVER

import corral


def test_state_lasts_until_it_closes(any_client):
    with any_client.open_session(id="mine") as session:
        server = session.start(FOR_EVER)
        session.run(["touch", "/tmp/kept"], check=True)
        with pytest.raises(subprocess.TimeoutExpired):
            session.run(FOR_EVER, timeout=0.05, capture_output=True)
        assert server.result is None
        assert session.run(["test", "-e", "/tmp/kept"], check=True).result.session == "mine"
        assert any_client.run(["test", "-e", "/tmp/kept"]).returncode == 1
        assert [info.id for info in any_client.status().sessions] == ["mine"]
    assert server.result.outcome == "signaled"
    assert session.wait_closed() is None

    # The old object does not lead to a new session with the same id.
    with any_client.open_session(id="mine") as successor:
        with pytest.raises(corral.CorralError, match="has closed"):
            session.run("true")
        session.close()
        successor.run("true", check=True)


def test_read_only(client):
    with client.open_session() as session:
        narrowed = session.run(["touch", "file"], read_only=True)
        assert narrowed.returncode == 1
        assert narrowed.result.policy_digest != session.info.policy_digest
        session.run(["touch", "file"], check=True)
    assert client.run(["touch", "file"], policy=narrowed.result.policy).returncode == 1


def test_idle_timeout(client):
    with client.open_session() as lasting, client.open_session(idle_timeout=0.01) as brief:
        assert brief.wait_closed().kind == "timeout"
        lasting.run("true", check=True)


def test_only_a_detached_session_outlives_its_client(listener):
    with corral.Client(socket=listener) as first:
        first.open_session(id="attached")
        first.open_session(id="detached", detached=True).run(["touch", "/tmp/kept"])
    with corral.Client(socket=listener) as second:
        with pytest.raises(corral.CorralError, match="no session"):
            second.attach_session("attached")
        with second.attach_session("detached") as session:
            session.run(["test", "-e", "/tmp/kept"], check=True)
        assert second.status().sessions == ()
