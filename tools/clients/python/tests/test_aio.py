"""The asyncio face. Its logic is the blocking one's, so this is about waiting and cancelling."""

import asyncio
import functools
import inspect
import os
import signal

import pytest
from support import FOR_EVER, REMOTE

import corral
from corral import aio


def in_loop(test):
    @functools.wraps(test)
    def wrapper(**fixtures):
        asyncio.run(test(**fixtures))

    return wrapper


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def begun(coroutine):
    """A task that has run as far as its first wait."""
    task = asyncio.ensure_future(coroutine)
    await asyncio.sleep(0)
    return task


@pytest.mark.parametrize(
    "name", ["Client", "Execution", "OwnTerminal", "Reader", "Session", "Terminal", "Transaction"]
)
def test_the_faces_match(name):
    def shape(kind):
        return {
            name: inspect.signature(member).parameters if callable(member) else None
            for name, member in inspect.getmembers(kind)
            if not name.startswith("_")
        }

    assert shape(getattr(aio, name)) == shape(getattr(corral, name))


@in_loop
async def test_run():
    assert (await aio.run("cat", input="a", text=True, capture_output=True)).stdout == "a"
    with pytest.raises(FileNotFoundError):
        await aio.run("nonesuch")


@pytest.mark.parametrize("options", [{}, {"command": REMOTE}])
@in_loop
async def test_the_gate_and_streams_in_a_session(options):
    async with aio.Client(**options) as client, await client.open_session() as session:
        async with await session.prepare("cat", stdin=corral.PIPE) as cat:
            await cat.commit(cat.policy_digest)
            await cat.write(b"a\nb\n")
            with pytest.raises(TimeoutError):
                await cat.wait(0.01)
            await cat.close_stdin()
            assert [line async for line in cat.stdout] == [b"a\n", b"b\n"]
            assert (await cat.wait()).exit_code == 0

        runs = [session.run(["echo", str(n)], capture_output=True) for n in range(20)]
        assert [int(done.stdout) for done in await asyncio.gather(*runs)] == list(range(20))


@in_loop
async def test_cancelling_run_ends_the_target():
    reader, writer = os.pipe()
    async with aio.Client() as client:
        task = await begun(client.run(FOR_EVER, stdout=writer))
        assert await asyncio.to_thread(os.read, reader, 3) == b"up\n"
        assert (await client.status()).executions == 1
        await cancel(task)
        assert (await client.status()).executions == 0
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)


@pytest.mark.parametrize("is_answered", [False, True])
@in_loop
async def test_cancelling_undoes_prepare_and_open_session(is_answered):
    async with aio.Client() as client:
        for request in (client.prepare("true"), client.open_session(id="undone")):
            task = await begun(request)
            # This keeps the loop, and so the task, from seeing the reply.
            while is_answered and client._host._connection._calls:
                os.sched_yield()
            await cancel(task)
        status = await client.status()
        assert (status.executions, status.sessions) == (0, ())

        await client.prepare("true")
        await client.open_session()
        status = await client.status()
        assert (status.executions, len(status.sessions)) == (1, 1)


@in_loop
async def test_a_cancelled_read_loses_nothing():
    async with aio.Client() as client, await client.start("cat", stdin=corral.PIPE) as cat:
        task = await begun(cat.stdout.readline())
        await cat.write(bytes(3 << 20))
        await cancel(task)
        assert await cat.communicate(b"\n") == (bytes(3 << 20) + b"\n", b"")


@in_loop
async def test_a_killed_server():
    async with aio.Client() as client:
        task = await begun((await client.start(FOR_EVER)).wait())
        os.kill((await client.info()).server.pid, signal.SIGKILL)
        with pytest.raises(corral.ConnectionLost, match="signal 9"):
            await task
