"""Whichever side dies, nothing survives and nobody hangs."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import FOR_EVER, HANG, all_end, family, is_readable, watch_family

import corral

STEPS = ["prepare sent", "held", "commit sent", "committed", "running"]


@contextlib.contextmanager
def host_at(step, has_child):
    """The host, and pidfds of its server's family. Its child lives until the block ends."""
    reader, writer = os.pipe()
    script = Path(__file__).with_name("doomed_host.py")
    argv = [sys.executable, script, step, str(has_child), str(reader)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with open(reader), open(writer), subprocess.Popen(argv, pass_fds=[reader], **pipes) as host:
        yield host, watch_family(int(host.stdout.readline()))


@pytest.mark.parametrize("has_child", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_a_killed_host(workspace, step, has_child):
    with host_at(step, has_child) as (host, pidfds):
        host.kill()
        host.wait()
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfds[0], signal.SIGCONT)
        assert all_end(pidfds)
    # Any that were born after the pidfds were taken.
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if process.name != str(os.getpid()) and (process / "cwd").samefile(workspace):
                assert all_end([os.pidfd_open(int(process.name))])
    if step in ("prepare sent", "held", "running"):
        assert (workspace / "ran").exists() == (step == "running")


@pytest.mark.parametrize("step", STEPS)
def test_a_host_that_is_spared(workspace, step):
    with host_at(step, has_child=False) as (host, pidfds):
        signal.pidfd_send_signal(pidfds[0], signal.SIGCONT)
        host.communicate(b"\n", HANG)
        assert (host.returncode, (workspace / "ran").exists()) == (0, True)
        assert all_end(pidfds)


def test_a_killed_server(any_client):
    session = any_client.open_session()
    held = any_client.prepare("true")
    running = session.start(FOR_EVER, stdin=corral.PIPE)
    assert running.stdout.readline() == b"up\n"
    pidfds = watch_family(any_client.info().server.pid)

    with ThreadPoolExecutor(4) as pool:
        waits = [running.wait, running.stdout.read, session.wait_closed]
        futures = [*map(pool.submit, waits), pool.submit(running.write, bytes(1 << 20))]
        signal.pidfd_send_signal(pidfds[0], signal.SIGKILL)
        for future in futures:
            assert isinstance(future.exception(HANG), corral.ConnectionLost)
    for attempt in (any_client.status, lambda: held.commit(held.policy_digest)):
        with pytest.raises(corral.ConnectionLost, match="hung up"):
            attempt()
    assert all_end(pidfds)
    session.close()


def test_ctrl_c_ends_the_command_and_keeps_the_client():
    script = f"""if True:
        import corral, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with corral.Client() as client, client.open_session() as session:
            try:
                session.run({FOR_EVER})
            except KeyboardInterrupt:
                print(client.status().executions, session.run("true").returncode)
    """
    argv = [sys.executable, "-c", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as host:
        assert host.stdout.readline() == b"up\n"
        target = os.pidfd_open(family(host.pid)[-1])
        assert not is_readable(target, timeout=0)
        os.killpg(host.pid, signal.SIGINT)
        assert host.stdout.readline() == b"0 0\n"
        assert all_end([target], timeout=0)
