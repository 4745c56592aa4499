import asyncio
import os
import traceback

import pytest

import corral
import corral.aio

RULE = {"kind": "ticket", "pattern": "ticket-[0-9]{12}", "keywords": ["ticket-"]}
TICKET = "ticket-" + "5831" * 3
VALUE = os.urandom(16).hex()
SECRET = corral.SecretValue("TOKEN", VALUE, ["a.test"])
SHOW = ["sh", "-c", 'printf %s "$TOKEN"']
CAPTURE = {"capture_output": True, "text": True}


def stands_in(text, value=VALUE):
    return len(text) == len(value) and text != value


def refusal(call, *args, **options):
    with pytest.raises(corral.CorralError) as caught:
        call(*args, **options)
    return caught.value.kind


def test_the_vault_keeps_a_secret_for_a_policy_to_name(client):
    assert client.add_secret("TOKEN", VALUE, ["a.test"], ask=True).stored
    moved = client.update_secret("TOKEN", hosts=["b.test"])
    assert (moved.hosts, moved.ask) == (("b.test",), True)
    assert not client.update_secret("TOKEN", ask=False).ask

    policy = {"secrets": {"use": [{"name": "TOKEN"}]}}
    assert stands_in(client.run(SHOW, policy=policy, **CAPTURE).stdout)
    assert [secret.name for secret in client.secrets().secrets] == ["TOKEN"]
    client.remove_secret("TOKEN")
    assert refusal(client.remove_secret, "TOKEN") == "not_found"


def test_the_vaults_key_can_be_the_hosts(client):
    key = os.urandom(32)
    client.set_vault_key(key=key)
    client.lock_vault()
    assert refusal(client.secrets) == "denied"
    client.unlock_vault(key=key)

    for bad in [{}, {"passphrase": ""}, {"passphrase": None}, {"key_file": False}]:
        with pytest.raises((TypeError, ValueError)):
            client.set_vault_key(**bad)
    assert client.secrets().protection == "host_key"
    client.set_vault_key(key_file=True)
    assert client.secrets().protection == "key_file"


def test_a_sessions_secrets_change_only_if_they_are_live(client):
    fixed = client.open_session(secrets=[SECRET])
    assert stands_in(fixed.run(SHOW, **CAPTURE).stdout)
    assert refusal(fixed.add_secret, "OTHER", VALUE, ["a.test"]) == "not_live"

    live = client.open_session(policy={"live": ["secrets"]})
    assert not live.add_secret("TOKEN", VALUE.encode(), ["a.test"]).stored
    assert live.update_secret("TOKEN", ask=True).ask
    assert stands_in(live.run(SHOW, **CAPTURE).stdout)
    assert client.secrets().secrets == ()
    live.remove_secret("TOKEN")
    assert live.secrets().secrets == ()


def test_no_repr_and_no_error_shows_a_value(client):
    done = client.run(SHOW, secrets=[SECRET], **CAPTURE)
    assert stands_in(done.stdout)
    assert VALUE not in repr((SECRET, done, done.result))

    for secrets in [
        [VALUE],
        [SECRET, SECRET],
        [corral.SecretValue("TOKEN", VALUE + "\ud800", ["a.test"])],
        [corral.SecretValue("TOKEN", VALUE.encode() + b"\0", ["a.test"])],
        [corral.SecretValue("TOKEN", [VALUE], ["a.test"])],
        [corral.SecretValue("TOKEN", "a.test", VALUE)],
    ]:
        with pytest.raises((TypeError, ValueError, corral.CorralError)) as caught:
            client.run(["true"], secrets=secrets)
        told = traceback.format_exception(caught.type, caught.value, caught.tb)
        assert VALUE not in repr((told, caught.value, vars(caught.value)))


def test_scans_follow_the_rules_of_detection(client, workspace):
    first = client.detection()
    assert not first.enabled and not client.scan_text(TICKET).findings
    assert client.change_detection(enabled=True).enabled
    assert client.change_detection(replace=True, add=[RULE]).enabled

    (workspace / "notes").write_text(f"\n{TICKET}\n")
    (found,) = client.scan_file(workspace / "notes").findings
    assert (found.kind, found.line) == ("ticket", 2)
    client.change_detection(update=[{**RULE, "min_entropy": 700}])
    assert not client.scan_text(TICKET).findings

    assert len(client.change_detection(remove=["ticket"], add=first.rules).rules) == len(
        first.rules
    )
    last = client.change_detection(reset=True, enabled=False)
    assert (last.rules, last.enabled) == (first.rules, False)


def test_a_read_is_answered_with_stand_ins_and_remembered(workspace):
    async def answer(question):
        return "stand_ins" if question.secret_kinds == ("ticket",) else "no"

    async def main():
        async with corral.aio.Client(on_question=answer) as client:
            await client.change_detection(add=[RULE])
            session = await client.open_session(policy={"secrets": {"detect": True}})
            assert stands_in((await session.run(["cat", "notes"], **CAPTURE)).stdout, TICKET)

            (kept,) = await session.secret_answers()
            assert (kept.path, kept.disclosure) == (str(workspace / "notes"), "stand_ins")
            assert await session.clear_secret_answers([]) == ()
            assert await session.clear_secret_answers() == (kept,)
            assert await session.secret_answers() == ()

    (workspace / "notes").write_text(TICKET)
    asyncio.run(main())


def test_stand_ins_are_no_answer_to_another_question(client, workspace, capsys):
    (workspace / "notes").write_text("plain")
    policy = {"files": [{"path": "${workspace}/notes", "action": "ask"}]}
    for word, code in [("once", 0), ("stand_ins", 1)]:
        done = client.run(["cat", "notes"], policy=policy, on_question=lambda _, word=word: word)
        assert done.returncode == code
    assert "secret_kinds" in capsys.readouterr().err


@pytest.mark.parametrize("redact", [False, True])
def test_redact_masks_output_a_terminal_and_a_patch(client, workspace, redact):
    client.change_detection(add=[RULE])
    with client.begin_transaction() as transaction:
        (workspace / "notes").write_text(f"{TICKET} end\n")
        texts = [
            transaction.diff(patch=True, redact=redact).patch.decode(),
            next(client.diff_pages(transaction.id, patch=True, redact=redact)).patch.decode(),
            client.run(["cat", "notes"], redact=redact, **CAPTURE).stdout,
        ]
    with client.start_terminal(["cat", "notes"], redact=redact) as terminal:
        texts.append(terminal.expect(exit=True).lines[0])
    assert [(TICKET in text, " end" in text) for text in texts] == [(not redact, True)] * 4
