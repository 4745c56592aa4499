"""run() behaves as subprocess.run does."""

import json
import os
import pickle
import signal
import subprocess
import sys

import pytest
from support import CORRAL

import corral

BOTH = "echo out; echo err >&2"


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (["printf", "%s|", "a b", "", b"\xff"], {"capture_output": True}),
        (BOTH + "; exit 127", {"shell": True, "capture_output": True, "text": True}),
        (["echo $0 $1", "a", "b"], {"shell": True, "stdout": corral.PIPE}),
        (BOTH, {"shell": True, "stdout": corral.PIPE, "stderr": corral.STDOUT}),
        (BOTH, {"shell": True, "stdout": corral.DEVNULL, "stderr": corral.PIPE}),
        ("cat", {"input": "é\r\nb\r", "encoding": "latin-1", "capture_output": True}),
        ("cat", {"input": b"", "capture_output": True}),
        ("cat", {"stdin": corral.PIPE, "capture_output": True}),
        ("true", {"input": bytes(1 << 20)}),
        (["printf", r"\377"], {"errors": "replace", "capture_output": True}),
        ("kill -TERM $$", {"shell": True}),
        ("echo $A", {"shell": True, "env": {"A": "b=c"}, "capture_output": True}),
    ],
)
def test_agrees_with_subprocess(args, options):
    ours, theirs = corral.run(args, **options), subprocess.run(args, **options)
    assert isinstance(ours, subprocess.CompletedProcess)
    assert {name: vars(ours)[name] for name in vars(theirs)} == vars(theirs)


def test_more_input_and_output_than_any_quota(any_client):
    data = os.urandom(1 << 20) * 20
    assert any_client.run("cat", input=data, capture_output=True).stdout == data


def test_files(any_client, tmp_path):
    data = os.urandom(3 << 20)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        any_client.run(
            "cat; echo end >&2", shell=True, stdin=source, stdout=sink, stderr=corral.STDOUT
        )
    assert (tmp_path / "out").read_bytes() == data + b"end\n"


def test_output_is_inherited(any_client, capfd):
    assert any_client.run(BOTH, shell=True).stdout is None
    assert capfd.readouterr() == ("out\n", "err\n")


def test_a_pipe_that_nobody_reads_ends_the_target(any_client):
    reader, writer = os.pipe()
    os.close(reader)
    assert any_client.run("yes", stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)


@pytest.mark.parametrize(("option", "expected"), [("", b""), ("stdin=None", b"the host's")])
def test_input_is_inherited_only_on_request(option, expected):
    host = [sys.executable, "-c", f"import corral; corral.run('cat', {option})"]
    assert subprocess.check_output(host, input=b"the host's") == expected


def test_a_host_without_standard_streams_gives_nothing_else_away(workspace):
    script = """if True:
        import corral, os
        os.closerange(0, 3)
        corral.run("readlink /proc/$$/fd/[012] | tee seen", shell=True, stdin=None, check=True)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (workspace / "seen").read_text().split() == ["/dev/null"] * 3


def test_check():
    corral.run("true", check=True)
    with pytest.raises(subprocess.CalledProcessError) as caught:
        corral.run("echo why; exit 3", shell=True, check=True, capture_output=True)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.returncode, error.stdout, error.result.exit_code) == (3, b"why\n", 3)


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_timeout(client, timeout):
    client.run("true", timeout=1000, check=True)
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        client.run(["sleep", "1000"], timeout=timeout)
    assert (caught.value.timeout, caught.value.result.outcome) == (timeout, "timed_out")


def test_a_program_that_cannot_be_executed(client, workspace):
    with pytest.raises(FileNotFoundError) as caught:
        client.run(["./tool"])
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.errno, error.filename, error.result.exit_code) == (2, "./tool", 127)
        assert error.remedy in str(error)

    (workspace / "tool").write_text("#!/bin/sh\n")
    with pytest.raises(PermissionError):
        client.run(["./tool"])
    (workspace / "tool").chmod(0o755)
    client.run(["./tool"], check=True)


def test_each_request_brings_the_hosts_directory_and_environment(client, tmp_path, monkeypatch):
    (tmp_path / "other/sub").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "other")
    monkeypatch.setenv("LATE", "yes")
    monkeypatch.setitem(os.environb, b"UNUSED", b"\xff")
    options = {"shell": True, "cwd": "sub", "capture_output": True, "text": True}
    assert client.run("echo $PWD $LATE", **options).stdout == f"{tmp_path}/other/sub\n"
    assert client.run("echo $LATE", policy={"env": ["LATE"]}, **options).stdout == "yes\n"


def test_the_cap_may_fall_inside_a_character(client):
    options = {"capture_output": True, "encoding": "utf-8"}
    done = client.run(["printf", "éé".encode()], max_output_bytes=3, **options)
    assert (done.stdout, done.result.output_truncated) == ("é\ufffd", True)
    done = client.run(["printf", "éé".encode()], max_output_bytes=4, **options)
    assert (done.stdout, done.result.output_truncated) == ("éé", False)


@pytest.mark.parametrize("command", ["true", "missing"])
def test_the_result_is_the_report(client, tmp_path, command):
    subprocess.run([CORRAL, "run", "--report", tmp_path / "report", "--", command])
    report = json.loads((tmp_path / "report").read_text())
    with client.prepare(command) as execution:
        try:
            execution.commit(execution.policy_digest)
        except FileNotFoundError as error:
            assert error.result == execution.result
        ours = execution.wait().to_json()
    assert (ours.keys(), ours["usage"].keys()) == (report.keys(), report["usage"].keys())
    for key in report.keys() - {"id", "usage", "evidence"}:
        assert ours[key] == report[key]
    assert ours["evidence"].keys() == report["evidence"].keys()
    assert ours["evidence"]["observations"][0].keys() == {"boundary", "text"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"polcy": {}}, TypeError),
        ({"input": "text"}, TypeError),
        ({"input": b"", "stdin": corral.PIPE}, ValueError),
        ({"capture_output": True, "stdout": corral.PIPE}, ValueError),
        ({"stdout": corral.STDOUT}, ValueError),
        ({"stdout": 999}, OSError),
        ({"env": {"A=B": "c"}}, ValueError),
        ({"max_output_bytes": 0}, ValueError),
        ({"encoding": "nonesuch"}, LookupError),
        ({"read_only": True}, corral.CorralError),
        ({"cwd": "/etc"}, corral.CorralError),
    ],
)
def test_bad_arguments_run_nothing(client, workspace, options, expected):
    with pytest.raises(expected):
        client.run(["touch", workspace / "ran"], **options)
    assert not (workspace / "ran").exists()
    client.run(["touch", workspace / "ran"], check=True)
