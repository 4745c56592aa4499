"""Connecting, threads, forks, and finding the program."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CORRAL, FOR_EVER, all_end, family, is_readable, watch_family

import corral


def test_probe_and_info(any_client):
    assert any_client.probe().ok
    assert any_client.probe(refresh=True).to_json()["checks"][0]["name"]
    assert "sessions" in any_client.info().capabilities


def test_required_capabilities():
    corral.Client(require=["sessions"]).close()
    with pytest.raises(corral.CorralError) as caught:
        corral.Client(require=["nonesuch"])
    assert caught.value.kind == "unsupported"


def test_close_returns_when_the_targets_are_gone(any_client):
    any_client.start(FOR_EVER)
    # The deepest of the server's descendants.
    target = os.pidfd_open(family(any_client.info().server.pid)[-1])
    assert not is_readable(target, timeout=0)
    any_client.close()
    assert all_end([target], timeout=0)
    with pytest.raises(corral.ConnectionLost, match="closed"):
        any_client.run("true")


def test_shutdown(any_client):
    execution = any_client.start(FOR_EVER)
    pidfds = watch_family(any_client.info().server.pid)
    any_client.shutdown()
    assert execution.result.outcome == "signaled"
    assert all_end(pidfds)


def test_a_client_lasts_as_long_as_something_refers_to_it():
    client = corral.Client()
    pidfds = watch_family(client.info().server.pid)
    session = client.open_session()
    del client
    session.run("true", check=True)
    del session
    assert all_end(pidfds)


def test_no_descriptor_is_left_open():
    before = os.listdir("/proc/self/fd")
    corral.run("true", stdin=None)
    assert set(os.listdir("/proc/self/fd")) <= set(before)


def test_threads_share_a_client(client):
    def echo(number):
        data = b"%d\n" % number * 30000
        return client.run("cat", input=data, stdout=corral.PIPE).stdout == data

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(echo, range(40)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_its_own_server_and_leaves_the_parents_alone(client):
    server, session = client.info().server.pid, client.open_session()
    child = os.fork()
    if child == 0:
        try:
            with pytest.raises(corral.ConnectionLost, match="forked"):
                session.run("true")
            session.close()
            client.run("true", check=True)
            assert client.info().server.pid != server
            client.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    session.run("true", check=True)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 7", "exit status 7"),
        (r"printf '\377\377\377\377\377'; cat >/dev/null", "length makes no sense"),
        (r"printf '\1\377'; cat >/dev/null", "cannot understand"),
        ("echo Welcome; cat >/dev/null", "did not answer"),
    ],
)
def test_a_command_that_is_no_server(script, message):
    corral.Client(command=["sh", "-c", f"exec {CORRAL} serve --stdio"]).close()
    timeout = 0.1 if "answer" in message else None
    with pytest.raises(corral.ConnectionLost, match=message):
        corral.Client(command=["sh", "-c", script], connect_timeout=timeout)


def test_a_socket_that_is_not_there(listener):
    corral.Client(socket=listener).close()
    with pytest.raises(corral.ConnectionLost, match="cannot connect"):
        corral.Client(socket=listener.with_name("other"))


def test_a_socket_of_another_user(listener, monkeypatch):
    corral.Client(socket=listener).close()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(corral.ConnectionLost, match="another user"):
        corral.Client(socket=listener)


def plant(folder):
    """A `corral` that works, and leaves a mark."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "corral").write_text(f'#!/bin/sh\n: >{folder}/used\nexec {CORRAL} "$@"\n')
    (folder / "corral").chmod(0o755)
    return folder


@pytest.mark.parametrize("entry", ["", ".", "bin", "{workspace}/bin", "{link}", "{via}"])
def test_the_workspace_cannot_supply_corral(workspace, tmp_path, monkeypatch, entry):
    planted = [plant(workspace), plant(workspace / "bin")]
    installed = plant(tmp_path / "installed")
    (tmp_path / "link").symlink_to(workspace / "bin")
    (workspace / "out").symlink_to(installed)
    (tmp_path / "via").symlink_to(workspace / "out")
    entry = entry.format(workspace=workspace, link=tmp_path / "link", via=tmp_path / "via")
    monkeypatch.delenv("CORRAL_EXECUTABLE")

    monkeypatch.setenv("PATH", f"{entry}:/nonesuch")
    with pytest.raises(corral.CorralError, match="could have written it"):
        corral.Client()
    monkeypatch.setenv("PATH", f"{entry}:{installed}")
    corral.Client().close()
    assert [(folder / "used").exists() for folder in (*planted, installed)] == [False, False, True]


def test_nor_can_the_policys_workspace(workspace, tmp_path, monkeypatch):
    monkeypatch.delenv("CORRAL_EXECUTABLE")
    monkeypatch.setenv("PATH", str(plant(tmp_path / "other/bin")))
    with pytest.raises(corral.CorralError, match="could have written it"):
        corral.run("/bin/true", policy={"workspace": tmp_path / "other"})
    corral.run("/bin/true", policy={"workspace": workspace}, check=True)


@pytest.mark.parametrize("folder", ["/", "~"])
def test_path_counts_from_a_folder_that_is_never_a_workspace(tmp_path, monkeypatch, folder):
    monkeypatch.delenv("CORRAL_EXECUTABLE")
    monkeypatch.setenv("PATH", str(plant(tmp_path / ".local/bin")))
    monkeypatch.chdir(Path(folder).expanduser())
    corral.Client().close()


def test_the_option_beats_the_variable_which_must_be_absolute(workspace, monkeypatch):
    monkeypatch.setenv("CORRAL_EXECUTABLE", "./corral")
    plant(workspace)
    with pytest.raises(corral.CorralError, match="relative"):
        corral.Client()
    corral.Client(executable=CORRAL).close()
    assert not (workspace / "used").exists()
    monkeypatch.setenv("CORRAL_EXECUTABLE", str(workspace / "corral"))
    corral.Client().close()
    assert (workspace / "used").exists()
