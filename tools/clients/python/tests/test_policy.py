"""A policy means here what it means to the command line."""

import json
import subprocess

import pytest
from support import CORRAL

import corral


def check(path):
    return subprocess.run([CORRAL, "policy", "check", path], capture_output=True).returncode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dict_and_a_file_agree(client, workspace, tmp_path, encoding):
    (workspace / "secret").write_text("x")
    policy = {"files": [{"path": "${workspace}/secret", "action": "deny"}], "require": ["network"]}
    (tmp_path / "policy").write_text(json.dumps(policy), encoding)
    runs = [client.run(["cat", "secret"], policy=p) for p in (policy, tmp_path / "policy", None)]
    assert [done.returncode for done in runs] == [1, 1, 0]
    assert runs[0].result.policy_digest == runs[1].result.policy_digest


def test_a_result_names_the_limit_that_was_hit(client):
    policy = {"limits": {"cpus": 0.5, "output_bytes": 2}}
    done = client.run(["echo", "abc"], policy=policy, capture_output=True)
    assert (done.stdout, done.result.outcome) == (b"ab", "limit_exceeded")
    assert done.result.limit == "output"
    assert done.result.evidence.cpu_limit in ("enforced", "best_effort")


def test_git_devices_nesting_proc_and_presets_can_be_asked_for(client, workspace):
    (workspace / ".git").mkdir()
    (workspace / ".env").write_text("key")
    policy = {
        "allow_git_commit": True,
        "devices": ["/dev/no-such*"],
        "no_proc": True,
        "presets": ["hide-dotenv"],
    }
    command = ["sh", "-c", "! test -e /proc/self && ! grep -qs key .env && : >.git/index.lock"]
    done = client.run(command, policy=policy, check=True)
    assert "no_device" in [notice.kind for notice in done.result.notices]
    assert client.run(command).returncode == 1
    with pytest.raises(corral.PolicyError, match="allow_userns"):
        client.run("true", policy={**policy, "allow_userns": True})


@pytest.mark.parametrize(
    ("policy", "message", "remedy"),
    [
        ({"fils": []}, 'top level: unknown key "fils"', '"files"'),
        ({"keepReady": True}, 'unknown key "keepReady"', '"keep_ready"'),
        ({"files": [{"path": "/a", "acton": "deny"}]}, "files[0]: unknown key", '"action"'),
        ({"files": [{"path": "/a", "action": "DENY"}]}, "files[0].action: unknown", '"deny"'),
        ({"require": ["network", "unspecified"]}, "require[1]: unknown value", ""),
        ({"require": [1]}, "require[0]: expected text", ""),
        ({"env": "HOME"}, "env: expected a list", ""),
        ({"network": None}, "network: expected an object", ""),
        ({"keep_ready": 1}, "keep_ready: expected true or false", ""),
        ({"limits": {"pids": True}}, "limits.pids: expected a whole number", ""),
        ({"limits": {"cpus": "2"}}, "limits.cpus: expected a number", ""),
        ({"limits": {"pids": -1}}, "limits.pids: -1 is out of range", ""),
        ({"workspace": "/a\0b"}, "workspace: the text holds a NUL", ""),
        ([], "top level: expected an object", ""),
    ],
)
def test_a_malformed_policy_names_the_place(tmp_path, policy, message, remedy):
    path = tmp_path / "policy"
    path.write_text("{}")
    assert (check(path), corral.run("true", policy=path).returncode) == (0, 0)

    path.write_text(json.dumps(policy))
    assert check(path) == 1
    for source in (policy, path):
        with pytest.raises(corral.PolicyError) as caught:
            corral.run("true", policy=source)
        assert message in caught.value.message
        assert remedy in caught.value.remedy


@pytest.mark.parametrize(
    "text", [None, "", '{"files": [], "files": []}', "[" * 100_000], ids=range(4)
)
def test_a_bad_file_is_named(client, tmp_path, text):
    path = tmp_path / "policy"
    if text is not None:
        path.write_text(text)
    with pytest.raises(corral.PolicyError, match=str(path)):
        client.run("true", policy=path)
    path.write_text('{"files": []}')
    client.run("true", policy=str(path), check=True)


def test_the_servers_refusal_comes_as_a_result(client):
    client.run("true", policy={"profile": "read-only"}, check=True)
    with pytest.raises(corral.PolicyError) as caught:
        client.run("true", policy={"profile": "nonesuch"})
    assert caught.value.remedy
    assert (caught.value.result.outcome, caught.value.result.exit_code) == ("refused", 125)
