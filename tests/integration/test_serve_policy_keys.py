"""Git, devices, nesting, /proc, presets and limits, as a host of `corral serve` asks for them."""

from errno import ENOTSUP

import pytest
import wire
from harness import IS_ROOT, write
from test_devices import with_devices
from wire import ending, shell, until, word

servers, peer = wire.servers, wire.peer

COMMIT = {"allow_git_commit": True}
OWNER = 61235


@pytest.fixture(autouse=True)
def _repository(host):
    write(host.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n")
    assert host.native("git", "init", "-q", "--template=").returncode == 0


def scope_of(peer, policy, lasting):
    return {"session": peer.open_session(policy=policy)} if lasting else {"policy": policy}


@pytest.mark.parametrize("lasting", [False, True], ids=["alone", "session"])
@pytest.mark.parametrize(
    ("policy", "script"),
    [
        (COMMIT, "git commit -q --allow-empty -m x && ! git config core.pager x"),
        ({"allow_userns": True}, "unshare -U true"),
        ({"no_proc": True}, "! test -e /proc/self"),
        ({"presets": ["hide-dotenv"]}, "! grep -qs key .env"),
    ],
    ids=["allow_git_commit", "allow_userns", "no_proc", "presets"],
)
def test_a_key_takes_effect_and_is_in_the_digest(host, servers, policy, script, lasting):
    write(host.workspace / ".env", "key")
    if IS_ROOT and "allow_userns" in policy:
        host.native("chown", "-R", f"{OWNER}:{OWNER}", host.workspace)
    peer = servers.spawn()
    without = peer.sh(script, **scope_of(peer, {}, lasting))[0]
    result, _, stderr = peer.sh(script, **scope_of(peer, policy, lasting))
    assert ending(result) == ("exited", 0), stderr
    assert word(without, "outcome") == "exited" and without.exit_code != 0
    assert result.policy_digest != without.policy_digest


@pytest.mark.parametrize("lasting", [False, True], ids=["alone", "session"])
def test_a_device_is_passed_and_a_limit_is_named(host, servers, lasting):
    peer = servers.spawn(under=with_devices(host, "one"))
    policy = {"devices": ["/dev/one"], "limits": {"output_bytes": 2}}
    result, stdout, _ = peer.sh("head -c3 /dev/one", **scope_of(peer, policy, lasting))
    assert (stdout, word(result, "limit")) == (b"\0\0", "output")
    assert peer.output("test -e /dev/one || echo absent") == "absent\n"


def test_a_session_that_can_commit_is_not_narrowed(peer):
    prepare = {"command": shell("true"), "session": peer.open_session(policy=COMMIT)}
    assert peer.refusal(prepare={**prepare, "read_only": True}) == ("unsupported", ENOTSUP)
    peer.hold(**prepare)


@pytest.mark.parametrize(
    ("change", "script"),
    [
        ("git init -q b; echo path = b >> .gitmodules", "test -e b && ! touch b/.git/config"),
        ("git worktree add -q b", "git -C b commit -q --allow-empty -m x"),
    ],
    ids=["submodule", "worktree"],
)
def test_a_ready_sandbox_is_dropped_when_a_checkout_is_added(host, peer, change, script):
    write(host.workspace / ".gitmodules", '[submodule "b"]\n')
    before = "git commit -q --allow-empty -m x; git worktree add -q a"
    assert host.native("sh", "-ec", before).returncode == 0
    policy = {**COMMIT, "keep_ready": True}

    def was_ready():
        reply = peer.call(prepare={"command": shell(script), "policy": policy, "commit": True})
        assert peer.finish(reply.id)[0].exit_code != 0
        until(lambda: peer.status().ready_sandboxes)
        return reply.prepared.was_ready

    # A mount anywhere on the machine discards a ready sandbox, so it may take more than one.
    until(was_ready)
    # The file system's clock is coarse.
    listed = (host.workspace / ".git/worktrees").stat().st_ctime_ns
    until(lambda: write(host.outside / "clock", "x").stat().st_ctime_ns > listed)
    assert host.native("sh", "-ec", change).returncode == 0
    peer.output(script, policy=policy)
