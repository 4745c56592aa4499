"""Command rules and decisions. What would do harm is only ever decided on, and never run."""

import asyncio

import pytest

import corral
from corral import aio

RULE = {"prefix": ["touch", "made"], "action": "deny", "reason": "use the generator"}
TOUCH = ["touch", "made"]
LIVE = {"live": ["commands"]}


def test_a_list_is_words_and_a_string_is_a_script(client):
    policy = {"commands": {"rules": [RULE]}}
    denied = client.decide_command(TOUCH, policy=policy)
    assert denied.action == "deny" and RULE["reason"] in denied.reason
    assert client.decide_command("ls && touch made", policy=policy).action == "deny"
    assert client.decide_command(["echo", "&& touch made"], policy=policy).action == "allow"


def test_a_decision_says_what_is_dangerous_opaque_or_read_only(client):
    plain = client.decide_command("git status")
    assert (plain.dangers, plain.opaque, plain.read_only) == ((), False, True)
    assert client.decide_command("git status", unconfined=True).not_read_only
    assert client.decide_command("git reset --hard").dangers
    assert client.decide_command('eval "$line"').opaque


def test_a_refusal_carries_the_rules_reason(client, workspace):
    with pytest.raises(corral.CorralError, match=RULE["reason"]) as caught:
        client.run(TOUCH, policy={"commands": {"rules": [RULE]}})
    assert caught.value.result.outcome == "refused"
    with pytest.raises(corral.CorralError, match="touch"):
        client.run(TOUCH, policy={"commands": {"forbidden": ["touch"]}})
    assert not (workspace / "made").exists()
    assert client.run(TOUCH).returncode == 0


def test_a_question_carries_the_rules_reason(client):
    asked = []
    policy = {"commands": {"rules": [{**RULE, "action": "ask"}]}}
    client.run(TOUCH, policy=policy, on_question=lambda q: asked.append(q) or "once", check=True)
    assert [(each.domain, each.reason) for each in asked] == [("command", RULE["reason"])]


def test_a_result_lists_its_dangers(client):
    assert client.run("true || git reset --hard", shell=True).result.dangers
    assert not client.run("true || git status", shell=True).result.dangers


def test_rules_change_at_every_scope(client):
    with client.open_session() as fixed, pytest.raises(corral.NotLiveError):
        fixed.change_rules(add_commands=[RULE])
    with client.open_session(policy=LIVE) as session, client.prepare(TOUCH, policy=LIVE) as held:
        for scope in client, session, held:
            added = scope.change_rules(add_commands=[RULE]).commands
            assert added == (RULE,)
            assert scope.decide_command(TOUCH).action == "deny"
            assert scope.change_rules(remove_commands=added).commands == ()
            assert scope.decide_command(TOUCH).action == "allow"


def test_the_same_with_asyncio():
    async def main():
        async with aio.Client() as client, await client.open_session(policy=LIVE) as session:
            await session.change_rules(add_commands=[RULE])
            assert (await session.decide_command(TOUCH)).action == "deny"
            assert (await client.decide_command(TOUCH)).action == "allow"
            with pytest.raises(corral.CorralError, match=RULE["reason"]):
                await session.run(TOUCH)
            await session.change_rules(replace_commands=True)
            await session.run(TOUCH, check=True)

    asyncio.run(main())
