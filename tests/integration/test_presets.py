"""The policies that come with Corral."""

import json

import pytest
import wire
from harness import write

peer, servers = wire.peer, wire.servers


def listed(host):
    return json.loads(host.corral("policy", "presets", "--json").stdout)["presets"]


def digest(host, *flags):
    done = host.corral("policy", "show", "--plan", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["policy_digest"]


def test_a_preset_is_the_same_as_its_policy(host):
    write(host.workspace / ".env")
    presets, lines = listed(host), host.corral("policy", "presets").stdout.splitlines()
    assert [line.split(maxsplit=1) for line in lines] == [
        [preset["name"], preset["summary"]] for preset in presets
    ]
    assert digest(host, "--preset", "hide-dotenv") != digest(host)
    for preset in presets:
        name = preset["name"]
        policy = json.loads(host.corral("policy", "presets", name).stdout)
        assert policy == preset["policy"] and "presets" not in policy
        assert (
            digest(host, *host.policy(policy))
            == digest(host, "--preset", name)
            == digest(host, *host.policy({"presets": [name]}), "--preset", name)
        )


def test_all_presets_go_together_in_any_order(host):
    names = [preset["name"] for preset in listed(host)]
    assert digest(host, *host.policy({"presets": names})) == digest(
        host, *host.policy({"presets": names[::-1]})
    )


def test_a_preset_adds_to_the_policy_at_every_front_door(host, peer):
    for name in (".env", "key", "notes"):
        write(host.workspace / name, f"{name}\n")
    script = "cat .env key notes 2>/dev/null; true"
    flags = ["--hide", "key", "--preset", "hide-dotenv"]
    policy = {
        "presets": ["hide-dotenv"],
        "files": [{"path": "${workspace}/key", "action": "ACTION_DENY"}],
    }
    assert host.sh(script).stdout == ".env\nkey\nnotes\n"
    assert host.sh(script, flags=flags).stdout == "notes\n"
    assert host.corral("decide", *flags, "file", "read", ".env").stdout.startswith("deny")
    assert peer.output(script, policy=policy) == "notes\n"
    assert peer.output(script, session=peer.open_session(policy=policy)) == "notes\n"


def test_a_learned_policy_keeps_the_presets_name(host):
    done = host.corral("policy", "learn", "--preset", "hide-dotenv", "-o", "p.json", "--", "true")
    assert done.returncode == 0, done.stderr
    assert json.loads((host.workspace / "p.json").read_text()) == {"presets": ["hide-dotenv"]}


@pytest.mark.parametrize("door", ["option", "file", "listing"])
def test_an_unknown_preset_gets_the_nearest(host, door):
    arguments, place = {
        "option": (["run", "--preset", "hide-env", "true"], "--preset: "),
        "file": (["run", *host.policy({"presets": ["hide-env"]}), "true"], "presets[0]: "),
        "listing": (["policy", "presets", "hide-env"], ""),
    }[door]
    done = host.corral(*arguments)
    assert done.returncode == 125
    assert f'{place}unknown preset "hide-env"' in done.stderr and '"hide-dotenv"' in done.stderr


def test_a_server_refuses_an_unknown_preset_and_too_many(peer):
    assert peer.refusal(open_session={"policy": {"presets": ["nope"]}})[0] == "policy"
    assert peer.refusal(open_session={"policy": {"presets": ["hide-dotenv"] * 17}})[0] == "limit"
    peer.open_session(policy={"presets": ["hide-dotenv"] * 16})
