"""Codex and sandbox-runtime, unchanged, with corral-bwrap and then bubblewrap as their `bwrap`.

`tools/test callers` runs this under `apart`, in a folder that has their packages in peers/.
"""

import contextlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from harness import HANG, Host, wait_readable, write
from twins import OURS, THEIRS, needs_bubblewrap

PEERS = Path("peers/node_modules/.bin").resolve()
NODE = Path(shutil.which("node")).parent

CODEX_SETTINGS = """
default_permissions = "hiding"
[permissions.hiding]
extends = ":workspace"
[permissions.hiding.filesystem]
"""


@pytest.fixture(params=[OURS, pytest.param(THEIRS, marks=needs_bubblewrap)], ids=["ours", "theirs"])
def bwrap(request):
    return request.param


@pytest.fixture
def host(tmp_path, bwrap):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use tools/test callers"
    user = Host(tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to(bwrap)
    user.env["PATH"] = f"{tmp_path}/bin:{NODE}:{user.env['PATH']}"
    write(user.workspace / ".git/HEAD", "ref: refs/heads/main\n")
    write(user.workspace / ".git/config")
    (user.home / ".codex").mkdir()
    yield user
    user.close()


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served\n")


@contextlib.contextmanager
def web():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        server.asked = []
        server.place = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def codex(host, hidden=()):
    rules = "".join(f'"{path}" = "deny"\n' for path in hidden)
    if hidden:
        write(host.home / ".codex/config.toml", CODEX_SETTINGS + rules)
    return [PEERS / "codex", "sandbox", "-P", "hiding" if hidden else ":workspace", "--"]


def srt(host, hidden=(), allowed=()):
    settings = {
        "network": {"allowedDomains": list(allowed), "deniedDomains": []},
        "filesystem": {"denyRead": list(map(str, hidden)), "allowWrite": ["."], "denyWrite": []},
    }
    return [PEERS / "srt", "--settings", write(host.root / "srt.json", json.dumps(settings)), "--"]


each_caller = pytest.mark.parametrize("caller", [codex, srt])


def sh(host, sandbox, script):
    """What the script wrote, to either stream."""
    done = host.native(*sandbox, "sh", "-c", f"exec 2>&1; {script}")
    assert done.stderr == ""
    return done.stdout.splitlines()


def programs_below(pid):
    """Whichever thread started them."""
    for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split():
        with contextlib.suppress(FileNotFoundError, PermissionError, ProcessLookupError):
            yield Path(os.readlink(f"/proc/{int(child)}/exe"))
        yield from programs_below(int(child))


@each_caller
def test_the_command_runs_under_the_bwrap_on_the_path(host, bwrap, caller):
    """Codex would quietly take another, if it did not like the first."""
    script = "echo; read status; exit $status"
    process = host.spawn(*caller(host), "sh", "-c", script, stdin=subprocess.PIPE)
    wait_readable(process.stdout)
    assert process.stdout.readline() == "\n", process.stderr.read()

    assert {p for p in programs_below(process.pid) if "bwrap" in p.name} == {Path(bwrap)}
    process.communicate("7\n", timeout=HANG)
    assert process.returncode == 7


@each_caller
def test_only_the_workspace_can_be_written(host, caller):
    outside = write(host.outside / "notes", "kept\n")
    script = f"echo made >new; cat new {outside}; touch {outside} .git/config"
    assert sh(host, caller(host), script) == [
        "made",
        "kept",
        f"touch: cannot touch '{outside}': Read-only file system",
        "touch: cannot touch '.git/config': Read-only file system",
    ]
    assert sorted(os.listdir(host.workspace)) == [".git", "new"]


@each_caller
def test_denied_files_cannot_be_read(host, caller):
    """Codex masks each file with data from a descriptor."""
    for name in ("open", "first", "second", "keys/third"):
        write(host.workspace / name, f"{name}\n")
    hidden = [host.workspace / name for name in ("first", "second", "keys")]
    folder = "Permission denied" if caller is codex else "No such file or directory"
    assert sh(host, caller(host, hidden), "cat open first second keys/third") == [
        "open",
        "cat: first: Permission denied",
        "cat: second: Permission denied",
        f"cat: keys/third: {folder}",
    ]


def test_codex_has_a_network_of_its_own(host):
    with web() as server:
        script = f"curl -s {server.place}/; echo $?; readlink /proc/self/ns/net"
        outside = os.readlink("/proc/self/ns/net")
        assert sh(host, [], script) == ["served", "0", outside]
        status, inside = sh(host, codex(host), script)
    assert (status, server.asked) == ("7", ["/"])
    assert inside.startswith("net:") and inside != outside


def test_srt_reaches_only_what_its_proxy_allows(host):
    """The proxy's socket is a mount. Its bridge inside may start later than the command does."""
    with web() as allowed, web() as other:
        script = f"""
            curl -s --noproxy none --retry 5 --retry-connrefused {allowed.place}/proxied
            curl -s --noproxy none -o /dev/null -w '%{{http_code}}\\n' {other.place}/proxied
            curl -s --noproxy '*' {allowed.place}/direct; echo $?
        """
        assert sh(host, srt(host, allowed=[allowed.place]), script) == ["served", "403", "7"]
        assert sh(host, [], f"curl -s {other.place}/control") == ["served"]
    assert (allowed.asked, other.asked) == (["/proxied"], ["/control"])
