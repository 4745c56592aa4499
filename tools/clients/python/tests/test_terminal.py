"""Terminals, in both faces."""

import asyncio
import json
import os
import signal

import pytest
from support import FOR_EVER

import corral
from corral import Key, Paste, aio

# More than the window, so it ends only if its feed is acknowledged.
FLOOD = ["sh", "-c", r"head -c 1500000 /dev/zero | tr '\0' '\r'; printf done"]
FLOODED = "\r" * 1500000 + "done"


def refusal(function, *args, **options):
    with pytest.raises(corral.CorralError) as caught:
        function(*args, **options)
    return caught.value


def test_a_shell_is_typed_at_captured_resized_and_ended(any_client):
    with any_client.start_terminal("sh", rows=5, env={"PS1": "> "}) as terminal:
        terminal.expect(pattern="^> $")
        sent = terminal.send("stty ", b"si", Paste("ze"), Key("Enter"))
        assert sent.data == b"stty size\r"
        screen = terminal.wait(after_revision=sent.revision, pattern=r"^5 80\n> $")
        assert screen.wait_end == "matched"
        assert screen.lines == ("> stty size", "5 80", ">", "", "")

        assert terminal.resize(6, 40).terminal.size.columns == 40
        terminal.type("stty ")
        terminal.paste("size")
        terminal.keys("Enter")
        terminal.expect(text="6 40")
    assert any_client.terminals() == ()
    assert terminal.end().id == terminal.id


def test_a_target_that_exits_leaves_its_result_and_its_last_screen(client):
    script = r"seq 3; printf '\033[30ma\033[38;2;1;2;3mb\033[mc'; exit 7"
    terminal = client.start_terminal(script, shell=True, rows=2)
    assert terminal.execution.wait().exit_code == 7
    terminal.expect(exit=True)

    region = {"row": 1, "columns": 3}
    screen = terminal.capture(region=region, cells=True, scrollback=9, raw=1, svg=True)
    assert (screen.scrollback, screen.lines, screen.raw) == (("1", "2"), ("abc",), b"c")
    black, direct, default = (cell.foreground for cell in screen.cells[0].cells)
    assert (black.index, direct.index, direct.rgb, default) == (0, None, "#010203", None)
    assert "<svg" in screen.svg
    assert refusal(terminal.expect, text="absent").screen.wait_end == "exited"
    assert terminal.end().exit_code == 7


def test_wait_reports_a_timeout_and_expect_raises_it(client):
    terminal = client.start_terminal(FOR_EVER)
    terminal.expect(text="up")
    assert terminal.wait(text="absent", timeout=0.0005).wait_end == "timed_out"
    with pytest.raises(TimeoutError, match="absent") as caught:
        terminal.expect(text="absent", timeout=0.001)
    assert caught.value.screen.lines[0] == "up"


def test_a_zero_is_never_taken_for_the_default():
    with pytest.raises(ValueError, match="max_terminals"):
        corral.Client(max_terminals=0)
    with corral.Client(max_terminals=1) as client:
        assert refusal(client.start_terminal, "cat", rows=0).kind == "usage"
        assert refusal(client.start_terminal, "cat", columns=0).kind == "usage"
        terminal = client.start_terminal("trap '' HUP; echo up; exec sleep 1000", shell=True)
        assert refusal(client.start_terminal, "cat").kind == "limit"
        assert refusal(terminal.resize, 0, 0).kind == "usage"
        assert refusal(terminal.wait, timeout=0).kind == "usage"

        terminal.expect(text="up")
        # With the default of 50 ms, this timeout would be refused.
        assert terminal.wait(quiet=0, timeout=0.04).wait_end == "quiet"
        assert terminal.end(grace=0).signal == signal.SIGKILL


def test_mistakes(client):
    terminal = client.start_terminal("cat")
    for bad in [{"quiet": -1}, {"text": "a", "pattern": "a"}, {"region": {"rows": 0}}]:
        with pytest.raises(ValueError):
            terminal.wait(**bad)
    with pytest.raises(ValueError, match="raw"):
        terminal.capture(raw=True)
    with pytest.raises(TypeError, match="txet"):
        terminal.wait(txet="a")
    with pytest.raises(TypeError, match="stdin"):
        client.start_terminal("cat", stdin=corral.PIPE)
    with pytest.raises(TypeError, match="list"):
        terminal.send(["a"])
    with pytest.raises(ValueError, match="feed"):
        terminal.feed.read()


def test_the_gate_a_transaction_and_questions_in_a_session(client, workspace, tmp_path):
    (tmp_path / "note").write_text("granted\n")
    session = client.open_session(policy={"files": [{"path": "~/note", "action": "ask"}]})
    terminal = session.prepare_terminal(
        f"cat {tmp_path}/note; touch made", shell=True, txn="dry_run", on_question=lambda _: "once"
    )
    assert terminal.execution.evidence.filesystem == "enforced"
    terminal.execution.commit(terminal.execution.policy_digest)
    assert terminal.expect(text="granted", exit=True).terminal.session == session.id
    assert [change.path for change in terminal.end().changes] == ["made"]
    assert not (workspace / "made").exists()


def test_a_start_that_fails_leaves_no_terminal_and_no_recording(client):
    with pytest.raises(FileNotFoundError):
        client.start_terminal("nonesuch", id="only", record="cast")
    assert (client.terminals(), os.listdir()) == ((), [])
    client.prepare_terminal(["touch", "made"], id="only", record="cast").end()
    assert (client.terminals(), os.listdir()) == ((), ["cast"])


def test_the_feed_and_the_recording_are_whole_beyond_the_window(client, workspace):
    with open("raw", "wb") as file:
        recorded = [
            client.start_terminal(FLOOD, feed="raw", record=file),
            client.start_terminal(FLOOD, record="cast", columns=30),
        ]
    fed = client.start_terminal(FLOOD, feed="raw").feed.read()
    for terminal in recorded:
        terminal.expect(exit=True, timeout=30)
        terminal.end()

    header, *events = map(json.loads, (workspace / "cast").read_text().splitlines())
    assert (header["version"], header["width"]) == (2, 30)
    cast = "".join(event[2] for event in events).encode()
    assert {fed, cast, (workspace / "raw").read_bytes()} == {FLOODED.encode()}


def test_a_recording_follows_no_link_and_its_failure_is_reported(client, tmp_path):
    os.symlink(tmp_path / "outside", "cast")
    with pytest.raises(FileExistsError):
        client.start_terminal("true", record="cast")
    assert not (tmp_path / "outside").exists()

    with open("/dev/full", "wb") as full:
        terminal = client.start_terminal(FLOOD, record=full)
    terminal.expect(exit=True, timeout=30)
    error = refusal(terminal.end)
    assert "No space" in error.message and error.result.exit_code == 0


def test_a_shared_terminal_is_listed_attached_and_ended(listener):
    with corral.Client(socket=listener) as owner, corral.Client(socket=listener) as guest:
        own = owner.start_terminal("cat", shared=True, id="pair")
        kept = owner.start_terminal("cat")
        assert [info.id for info in guest.terminals()] == ["pair"]
        assert refusal(guest.attach_terminal, kept.id).kind == "not_found"
        attached = guest.attach_terminal("pair")
        attached.type("hello")
        own.expect(text="hello")
        assert attached.end() == own.end()

        # Neither handle may reach the next terminal of that name.
        following = owner.start_terminal("cat", shared=True, id="pair")
        for stale in (own, attached):
            with stale:
                assert refusal(stale.type, "a").kind == "not_found"
        assert following.capture().terminal.running


def test_asyncio_and_its_cancellations():
    async def cancel(coroutine):
        task = asyncio.ensure_future(coroutine)
        await asyncio.sleep(0)
        # The loop is held up, so the server's answer is never heard before the cancellation.
        blocking.run("true")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def main():
        async with aio.Client() as client:
            await cancel(client.start_terminal("cat"))
            assert await client.terminals() == ()

            async with await client.start_terminal("cat", feed="raw") as terminal:
                await cancel(terminal.wait(exit=True))
                await terminal.send("hello", Key("Enter"))
                await terminal.expect(text="hello\nhello")
                assert await terminal.feed.readline() == b"hello\r\n"
            assert terminal.execution.result.signal == signal.SIGHUP

    with corral.Client() as blocking:
        asyncio.run(main())
