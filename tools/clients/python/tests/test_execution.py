"""The gate, the streams and signals."""

import signal

import pytest
from support import FOR_EVER

import corral


def test_only_the_right_digest_opens_the_gate(any_client, workspace):
    execution = any_client.prepare(["touch", "ran"])
    assert execution.evidence.filesystem == "enforced"
    with pytest.raises(corral.CorralError) as caught:
        execution.commit("sha256:0")
    assert caught.value.kind == "mismatch"
    assert not execution.started and not (workspace / "ran").exists()

    execution.commit(execution.policy_digest)
    assert execution.started
    assert execution.wait().id == execution.id
    assert (workspace / "ran").exists()


@pytest.mark.parametrize("ending", ["abort", "with", "gate_timeout"])
def test_a_held_target_that_is_given_up_never_runs(client, workspace, ending):
    timeout = 0.2 if ending == "gate_timeout" else None
    with client.prepare(["touch", "ran"], gate_timeout=timeout) as execution:
        if ending != "with":
            execution.abort() if ending == "abort" else execution.wait()
    assert execution.result.outcome == "refused"
    with pytest.raises(corral.CorralError, match="never ran"):
        execution.commit(execution.policy_digest)
    assert not (workspace / "ran").exists()
    client.run(["touch", "ran"], check=True)


def test_a_dialogue(any_client):
    with any_client.start("cat", stdin=corral.PIPE) as cat:
        cat.write(b"one\ntwo\nthree")
        assert cat.stdout.readline() == b"one\n"
        assert cat.stdout.readline(2) + cat.stdout.read(2) == b"two\n"
        cat.close_stdin()
        assert list(cat.stdout) == [b"three"]
        assert cat.wait().exit_code == 0
        with pytest.raises(BrokenPipeError):
            cat.write(b"late")


def test_both_streams_as_they_come(client):
    script = "head -c 3000000 /dev/zero >&2; head -c 2000000 /dev/zero"
    sizes = {"stdout": 0, "stderr": 0}
    for name, data in client.start(script, shell=True).output():
        sizes[name] += len(data)
    assert sizes == {"stdout": 2000000, "stderr": 3000000}


def test_unread_output_holds_up_its_own_target_only(client):
    window = client.info().quotas.output_window_bytes
    with client.start(["head", "-c", str(4 * window), "/dev/zero"]) as writer:
        assert writer.stdout.read(1) == b"\0"
        assert len(client.run(writer_of(8 * window), capture_output=True).stdout) == 8 * window
        with pytest.raises(TimeoutError):
            writer.wait(timeout=0.1)
        assert len(writer.stdout.readline()) == 4 * window - 1
        assert writer.wait().outcome == "exited"

    with client.start("yes") as endless:
        client.run(writer_of(8 * window), capture_output=True)
    assert len(endless.stdout.read()) < 2 * window


def writer_of(size):
    return ["head", "-c", str(size), "/dev/zero"]


def test_signal(client):
    execution = client.start(FOR_EVER)
    with pytest.raises(corral.CorralError, match="no signal 99"):
        execution.signal(99)
    execution.signal(signal.SIGTERM, group=True)
    assert (execution.wait().outcome, execution.result.signal) == ("signaled", signal.SIGTERM)
    execution.signal(signal.SIGTERM)
    assert execution.abort() == execution.result


def test_keep_ready(client):
    policy = {"keep_ready": True}
    with client.start("true", policy=policy) as first:
        assert not first.was_ready
    while not client.status().ready_sandboxes:
        pass
    with client.start("true", policy=policy) as second:
        assert second.was_ready
