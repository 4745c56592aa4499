"""For mypy, not for pytest. Under --strict, an ignore that hides no error is itself an error."""

import corral
import corral.aio


def blocking(client: corral.Client) -> None:
    data: bytes = client.run(["true"], capture_output=True).stdout
    text: str = corral.run(["true"], capture_output=True, text=True).stdout
    text = corral.run(["true"]).stdout  # type: ignore[assignment]
    client.start(["true"], timeout="1")  # type: ignore[arg-type]
    policy: corral.Policy = {"require": ["netwrok"]}  # type: ignore[list-item]
    print(data, text, policy)


def with_the_broker(session: corral.Session) -> bytes:
    session.run(["true"], explain=True, on_question=lambda question: "once")
    session.decide("raed", "/a")  # type: ignore[arg-type]
    session.change_rules(remove=session.rules().files)
    with session.open_file("/a", read=True) as file:
        print(file.outcome.effect)
        return file.readall()


def with_the_network(client: corral.Client) -> int:
    policy: corral.Policy = {"network": {"rules": [{"host": "a.test", "ports": [443]}]}}
    client.decide_network("a.test", 443, op="udp", policy=policy)  # type: ignore[arg-type]
    client.change_rules(remove_network=client.rules().network)
    return client.load_threats("/a", "/b").count


def with_the_audit_log(client: corral.Client) -> list[int]:
    policy: corral.Policy = {"commands": {"forbidden": ["sudo"]}, "no_audit": True}
    client.run(["true"], origin="agent", scope="chat", policy=policy)
    client.change_rules(remove_commands=client.rules().commands)
    client.query_audit(outcome="refuzed")  # type: ignore[arg-type]
    client.put_data("a", "b", "text")  # type: ignore[arg-type]
    with client.subscribe(audit={"dangerous": True}) as subscription:
        return [event.record.sequence for event in subscription if event.record]


def with_undo(client: corral.Client) -> bytes:
    client.run(["true"], txn="dry_run", on_progress=lambda progress: progress.files)
    client.start(["true"], txn="dry")  # type: ignore[arg-type]
    with client.begin_transaction(coverage={"exclude": ["build"]}) as transaction:
        return b"".join(page.patch for page in transaction.diff_pages(patch=True))


async def with_asyncio(client: corral.aio.Client) -> corral.Result:
    async with await client.start(["true"]) as execution:
        return await execution.wait()


def with_a_terminal(client: corral.Client) -> corral.Result:
    client.start_terminal(["vi"], stdin=corral.PIPE)  # type: ignore[call-arg]
    with client.start_terminal(["vi"], rows=30, record="vi.cast") as terminal:
        sent = terminal.send("i", corral.Paste("text"), corral.Key("Escape"))
        print(terminal.expect(after_revision=sent.revision, region={"rows": 1}).lines[0])
        return terminal.execution.wait()


def with_secrets(client: corral.Client) -> list[int]:
    secret = corral.SecretValue("TOKEN", b"value", ["a.test"])
    client.run(["true"], secrets=[secret], redact=True, on_question=lambda _: "stand_ins")
    client.unlock_vault(password="words")  # type: ignore[call-arg]
    client.change_detection(replace=True, add=client.detection().rules)
    return [found.line for found in client.scan_text("text").findings]
