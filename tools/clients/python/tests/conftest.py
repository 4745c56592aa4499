import signal
import subprocess

import pytest
from support import CORRAL, HANG, REMOTE

import corral


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """The current directory, in a scratch home folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(autouse=True)
def no_hang():
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hung"))
    signal.alarm(2 * HANG)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture
def client(workspace):
    with corral.Client() as client:
        yield client


@pytest.fixture
def listener(workspace, tmp_path):
    """The path of a server's socket."""
    path = tmp_path / "socket"
    with subprocess.Popen([CORRAL, "serve", "--socket", path], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline()
        yield path
        server.terminate()


@pytest.fixture(params=["fd", "stdio", "socket"])
def any_client(request, workspace):
    options = {"command": REMOTE} if request.param == "stdio" else {}
    if request.param == "socket":
        options = {"socket": request.getfixturevalue("listener")}
    with corral.Client(**options) as client:
        yield client
