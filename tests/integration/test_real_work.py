"""Ordinary builds and test suites run with no options."""

import os
import shutil
import subprocess

import pytest
from harness import HANG, wait_readable, write

NODE = shutil.which("node")
needs_node = pytest.mark.skipif(not NODE, reason="needs node")


def node(host, *arguments):
    return host.run("node", *arguments, env={"PATH": f"{os.path.dirname(NODE)}:/usr/bin:/bin"})


def test_make_builds_and_runs_a_c_project(host):
    write(host.workspace / "answer.c", "int answer(void) { return 42; }\n")
    write(
        host.workspace / "main.c",
        '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d\\n", answer()); }\n',
    )
    write(host.workspace / "Makefile", "check: main\n\t./main\nmain: main.o answer.o\n")
    done = host.run("make", "-s", "-j2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "42\n", "")
    assert host.native("./main").stdout == "42\n"


def test_python_runs_a_unittest_suite(host):
    write(
        host.workspace / "test_sample.py",
        """
import getpass, pathlib, sqlite3, subprocess, sys, tempfile, unittest

class Sample(unittest.TestCase):
    def test_database(self):
        with tempfile.TemporaryDirectory() as folder:
            sqlite3.connect(folder + "/db").execute("create table t (x)").connection.close()

    def test_child(self):
        self.assertEqual(subprocess.check_output([sys.executable, "-c", "print(1)"]), b"1\\n")

    def test_account(self):
        self.assertEqual(pathlib.Path("~" + getpass.getuser()).expanduser(), pathlib.Path.home())
""",
    )
    done = host.run("python3", "-m", "unittest")
    assert done.returncode == 0, done.stderr
    assert "Ran 3 tests" in done.stderr


def test_python_asyncio_and_multiprocessing_work(host):
    done = host.python("""
import asyncio, multiprocessing, socket
from multiprocessing import shared_memory

async def child():
    process = await asyncio.create_subprocess_exec("echo", "hi", stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0]

assert asyncio.run(child()) == b"hi\\n"
with multiprocessing.Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
memory = shared_memory.SharedMemory(create=True, size=4096)
memory.close()
memory.unlink()
left, right = socket.socketpair()
left.send(b"x")
assert right.recv(1) == b"x"
""")
    assert (done.returncode, done.stderr) == (0, "")


@needs_node
def test_node_runs_a_test_suite_that_starts_children(host):
    write(
        host.workspace / "sample.test.js",
        """
const assert = require("node:assert"), os = require("node:os"), test = require("node:test");
const { execSync } = require("node:child_process");

test("child", () => assert.equal(execSync("echo hi"), "hi\\n"));
test("account", () => assert.equal(os.userInfo().homedir, os.homedir()));
""",
    )
    done = node(host, "--test")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "account" in done.stdout


@pytest.mark.parametrize("path", ["/var/run/postgresql/.s.PGSQL.5432", "/run/mysqld/mysqld.sock"])
def test_a_database_server_has_the_usual_place_for_its_socket(host, path):
    source = """
import socket, sys
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(sys.argv[1])
"""
    done = host.python(source, path)
    assert (done.returncode, done.stderr) == (0, "")


def test_twenty_runs_at_once_share_one_workspace(host):
    write(host.workspace / ".git/config")
    write(host.workspace / "a/.env")
    flags = ["--hide", "a/.env", "--hide", "missing", "--write", "~/.cache/tool"]
    script = "echo $0 > /tmp/own; echo ready; read go; cat /tmp/own > out.$0"
    runs = [
        host.start("sh", "-c", script, n, flags=flags, stdin=subprocess.PIPE) for n in range(20)
    ]
    for run in runs:
        wait_readable(run.stdout)
        assert run.stdout.readline() == "ready\n"
    for number, run in enumerate(runs):
        assert (*run.communicate("go\n", timeout=HANG), run.returncode) == ("", "", 0)
        assert (host.workspace / f"out.{number}").read_text() == f"{number}\n"
