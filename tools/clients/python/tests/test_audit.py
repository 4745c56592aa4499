"""The audit log, subscriptions, the monitor, and host data."""

import asyncio

import pytest
from support import FOR_EVER

import corral
from corral import _subscription, aio


def test_the_log_is_filtered_and_comes_in_pages(any_client):
    client = any_client
    ids = [client.run(["true"], origin="agent", scope=scope).result.id for scope in "aab"]
    client.run(["true"], policy={"no_audit": True})

    page = client.query_audit(kind="end", limit=2)
    assert [(each.id, each.origin) for each in page.records] == [(id, "agent") for id in ids[:2]]
    assert page.more
    assert [each.scope for each in client.query_audit(kind="end", after=page.next).records] == ["b"]
    assert [each.id for each in client.audit_records(kind="end", limit=1)] == ids
    assert [each.kind for each in client.audit_records(scope="b")] == ["start", "end"]


def test_a_mistake_in_a_filter_does_not_widen_it(client):
    with pytest.raises(TypeError, match="sesion"):
        client.query_audit(sesion="a")
    with pytest.raises(ValueError, match='"refused"'):
        client.subscribe(audit={"outcome": "refuzed"})
    with pytest.raises(ValueError, match="at least one"):
        client.subscribe()


def test_verifying_needs_the_head_to_be_there(client, tmp_path):
    client.run(["true"])
    verdict = client.verify_audit()
    assert (verdict.intact, verdict.records) == (True, 2)
    assert client.verify_audit(verdict.head).intact
    for log in tmp_path.glob(".local/state/corral/**/*.jsonl"):
        log.write_bytes(b"")
    assert not client.verify_audit(verdict.head).intact


def test_a_client_has_one_subscription_at_a_time(client):
    with client.subscribe(audit={"scope": "b", "kind": "end"}) as subscription:
        with pytest.raises(corral.BusyError):
            client.subscribe(events=True)
        with pytest.raises(TimeoutError):
            subscription.get(0)
        ids = [client.run(["true"], scope=scope).result.id for scope in "ab"]
        assert subscription.get().record.id == ids[1]
    assert list(subscription) == []

    subscription = client.subscribe(events=True)
    result = client.run(["true"]).result
    assert next(e.observed.finished for e in subscription if e.observed.finished).id == result.id
    client.close()
    with pytest.raises(corral.ConnectionLost):
        list(subscription)


def test_a_subscriber_that_is_behind_loses_the_oldest(client, monkeypatch):
    monkeypatch.setattr(_subscription, "_QUEUED_BYTES_MAX", 1)
    with client.subscribe(events=True) as subscription:
        client.run(["true"])
        client.status()
    (event,) = subscription
    assert event.observed.finished and event.skipped > 0


def test_the_monitor_is_fetched_or_sent(client):
    assert client.monitor().sandboxes == ()
    with client.start(FOR_EVER) as execution, client.subscribe(monitor_interval=0.1) as events:
        for monitor in client.monitor(), events.get().monitor:
            assert [each.executions for each in monitor.sandboxes] == [(execution.id,)]


def test_host_data_outlasts_the_server(client):
    with corral.Client() as first:
        for key, value in ("a", b"\0\xff"), ("b", b""), ("c", bytearray(b"3")):
            first.put_data("space", key, value)
        with pytest.raises(TypeError):
            first.put_data("space", "a", None)

    assert [client.get_data("space", key) for key in "abd"] == [b"\0\xff", b"", None]
    assert client.get_data("other", "a") is None
    assert client.list_data("space", after="a").keys == ("b", "c")
    assert [client.remove_data("space", "c") for _ in range(2)] == [True, False]
    assert client.clear_data("space").count == 2
    assert client.list_data("space").keys == ()


def test_the_same_with_asyncio():
    async def main():
        async with aio.Client() as client:
            async with await client.subscribe(audit={}) as subscription:
                await client.run(["true"])
                sent = [(await subscription.get()).record for _ in range(2)]
            assert [event async for event in subscription] == []
            assert [record async for record in client.audit_records(limit=1)] == sent
            assert (await client.query_audit(kind="end")).records == (sent[1],)
            assert (await client.verify_audit()).intact
            assert (await client.monitor()).time_us >= sent[1].time_us

            await client.put_data("space", "a", b"1")
            assert await client.get_data("space", "a") == b"1"
            assert (await client.list_data("space")).keys == ("a",)
            assert not await client.remove_data("space", "b")
            assert (await client.clear_data("space")).count == 1

    asyncio.run(main())
