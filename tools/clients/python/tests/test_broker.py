"""Rules, questions, decisions, and the host's own use of files."""

import asyncio
import fcntl
import os
import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import FOR_EVER, HANG, REMOTE

import corral
from corral import aio

LIVE = {"live": ["files"]}
ASK = {"files": [{"path": "~/notes", "action": "ask"}]}
ALLOW = {"path": "~/notes", "action": "allow"}


@pytest.fixture(autouse=True)
def note(tmp_path):
    """A file outside the workspace."""
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a").write_text("hello")
    return tmp_path / "notes/a"


def cat(place, note, **options):
    return place.run(["cat", note], capture_output=True, **options)


def test_a_sessions_rules(any_client, note):
    with any_client.open_session(policy=LIVE) as session:
        assert (session.rules().revision, session.decide("read", note).action) == (0, "deny")
        assert cat(session, note).returncode == 1
        assert [session.change_rules(add=[ALLOW]).revision for _ in range(2)] == [1, 1]
        assert session.decide("read", "~/notes/a").action == "allow"
        assert cat(session, note).stdout == b"hello"
        assert session.change_rules(remove=session.rules().files).files == ()
        assert cat(session, note).returncode == 1
        with pytest.raises(corral.PolicyError, match=r"add\[0\]: unknown key"):
            session.change_rules(add=[{"pth": "/a"}])
    with pytest.raises(corral.CorralError, match="has closed"):
        session.rules()


def test_the_servers_rules_and_an_executions(client, note):
    assert client.decide("read", note).action == "deny"
    assert client.decide("read", note, policy=ASK).action == "ask"
    assert client.change_rules(add=[ALLOW]).files[0]["path"] == "~/notes"
    assert cat(client, note).stdout == b"hello"
    assert client.change_rules(replace=True).revision == 2

    script = ["sh", "-c", 'read _; cat "$0"', note]
    with client.start(script, policy=LIVE, stdin=corral.PIPE) as execution:
        assert execution.change_rules(add=[ALLOW]).revision == 1
        assert client.rules().files == ()
        assert execution.communicate(b"\n")[0] == b"hello"


def test_changes_that_are_refused(client, note):
    with client.open_session() as fixed, pytest.raises(corral.NotLiveError):
        fixed.change_rules(add=[ALLOW])
    with client.open_session(policy={**LIVE, "files": [ALLOW]}) as session:
        with session.start(FOR_EVER), pytest.raises(corral.UnenforceableError):
            session.change_rules(remove=[ALLOW])
        assert session.change_rules(remove=[ALLOW]).revision == 1


@pytest.mark.parametrize(("answer", "asked"), [("once", 2), ("session", 1), ("no", 2)])
def test_answers(any_client, note, answer, asked):
    questions = []

    def handler(question):
        questions.append(question.to_json())
        return answer

    with any_client.open_session(policy=ASK, on_question=handler) as session:
        outputs = [cat(session, note).stdout for _ in range(2)]
        assert bool(session.rules().grants) == (answer == "session")
    assert outputs == [b"" if answer == "no" else b"hello"] * 2
    assert [(q["target"], q["session"]) for q in questions] == [(str(note), session.id)] * asked


@pytest.mark.parametrize("handler", [None, lambda _: True, lambda _: 1 / 0])
def test_without_a_sound_handler_the_answer_is_no(client, note, handler):
    assert cat(corral, note, policy=ASK, on_question=lambda _: "once").stdout == b"hello"
    (denial,) = cat(client, note, policy=ASK, on_question=handler).result.denials
    assert (denial.target, denial.decided_by) == (str(note), "host")


def test_the_nearest_handler_answers(note):
    with corral.Client(on_question=lambda _: "once") as client:
        assert cat(client.open_session(policy=ASK), note).returncode == 0
        session = client.open_session(policy=ASK, on_question=lambda _: "no")
        assert cat(session, note).returncode == 1
        assert cat(session, note, on_question=lambda _: "once").returncode == 0


@pytest.mark.parametrize("end", ["abort", "close"])
def test_an_open_question_holds_nothing_up_and_is_withdrawn(client, note, end):
    questions = queue.SimpleQueue()

    def slow(question):
        questions.put(question)
        question.withdrawn.wait(HANG)
        return "session"

    session = client.open_session(policy=ASK)
    held = session.start(["cat", note], on_question=slow)
    question = questions.get(timeout=HANG)
    assert cat(session, note, on_question=lambda _: client.status() and "once").stdout == b"hello"
    assert not question.withdrawn.is_set()
    held.abort() if end == "abort" else client.close()
    assert question.withdrawn.wait(HANG)


def test_an_answer_that_comes_too_late(client, note):
    def late(question):
        question.withdrawn.wait(HANG)
        return "once"

    assert cat(client, note, policy=ASK, on_question=lambda _: "once").returncode == 0
    done = cat(client, note, policy={**ASK, "ask_timeout_ms": 50}, on_question=late)
    assert (done.stdout, done.result.denials[0].decided_by) == (b"", "timeout")


def test_explain_and_decision_events(client, note):
    own, sessions = [], queue.SimpleQueue()
    with client.open_session(on_decision=sessions.put) as session:
        assert cat(session, note).result.denials == ()
        result = cat(session, note, explain=True, on_decision=own.append).result
    (denial,) = (each for each in result.denials if each.target == str(note))
    assert denial.remedy
    assert tuple(event.decision for event in own) == result.decisions != ()
    assert [sessions.get(timeout=HANG) for _ in own] == own


def test_using_files(client, note):
    with client.open_session(policy={"files": [ALLOW]}) as session:
        with session.open_file("~/notes/b", write=True, create=True, mode=0o600) as file:
            assert (file.outcome.effect, file.write(b"new")) == ("created", 3)
            assert fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            assert not os.get_inheritable(file.fileno())
        with pytest.raises(FileExistsError) as caught:
            session.rename_file("~/notes/b", note, no_replace=True)
        assert pickle.loads(pickle.dumps(caught.value)).outcome.decision.action == "allow"
        assert session.rename_file("~/notes/b", note).effect == "renamed"
        with session.open_file(note, read=True) as file:
            assert file.read() == b"new"

        with client.prepare("true") as other, pytest.raises(PermissionError) as caught:
            other.remove_file(note)
        assert caught.value.outcome.decision.action == "deny"
        assert session.remove_file(note).effect == "deleted"
        with pytest.raises(FileNotFoundError):
            session.remove_file(note)


def test_nothing_is_opened_through_a_command(client, workspace):
    with corral.Client(command=REMOTE) as remote, pytest.raises(corral.CorralError) as caught:
        remote.open_session().open_file(workspace / "new", write=True, create=True)
    assert (caught.value.kind, os.listdir()) == ("unsupported", [])
    client.open_session().open_file(workspace / "new", write=True, create=True).close()


def test_each_descriptor_reaches_its_own_request_amid_output(client, workspace):
    def read(number):
        (workspace / str(number)).write_text(str(number))
        with session.open_file(workspace / str(number), read=True) as file:
            return int(file.read())

    with client.open_session() as session, ThreadPoolExecutor(6) as pool:
        before = set(os.listdir("/proc/self/fd"))
        with session.start("yes") as noise:
            pool.submit(lambda: sum(1 for _ in noise.output()))
            assert list(pool.map(read, range(200))) == list(range(200))
        assert set(os.listdir("/proc/self/fd")) <= before


def test_asyncio(note):
    async def main():
        asked, cancelled, threads = asyncio.Event(), asyncio.Event(), set()

        async def slow(question):
            asked.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        async def approve(question):
            return "once" if (await session.decide("read", note)).action == "ask" else "no"

        async with aio.Client(on_question=approve) as client:
            session = await client.open_session(policy={**ASK, **LIVE})
            async with await session.start(["cat", note], on_question=slow):
                await asked.wait()
                done = await cat(
                    session, note, on_decision=lambda _: threads.add(threading.get_ident())
                )
                assert (done.stdout, threads) == (b"hello", {threading.get_ident()})
                assert not cancelled.is_set()
            await cancelled.wait()
            with await session.open_file(note, read=True) as file:
                assert (file.read(), file.outcome.decision.decided_by) == (b"hello", "host")
            await session.change_rules(add=[ALLOW], replace=True)
            await session.rename_file(note, "~/notes/b")
            assert (await session.remove_file("~/notes/b")).effect == "deleted"

    asyncio.run(main())


def test_the_descriptor_of_a_cancelled_open_is_closed(note):
    async def main():
        heard = asyncio.Queue()

        def approve(question):
            opening.cancel()
            return "session"

        async with aio.Client(on_question=approve) as client:
            session = await client.open_session(policy=ASK, on_decision=heard.put_nowait)
            before = set(os.listdir("/proc/self/fd"))
            opening = asyncio.ensure_future(session.open_file(note, read=True))
            assert (await heard.get()).decision.effect == "opened_existing"
            (await session.open_file(note, read=True)).close()
            await session.close()
            assert opening.cancelled()
            assert set(os.listdir("/proc/self/fd")) <= before

    asyncio.run(main())
