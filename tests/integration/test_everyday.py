"""Everyday uses of processes, files and the network, each from end to end as a user meets it.

Their parts are tested one by one in the files for each subject.
"""

import os
import select
import socket

import pytest
import test_terminal
from harness import HANG, write
from test_file_rules import watch
from test_terminal import CTRL_C, CTRL_Z

terminal = test_terminal.terminal

IN_MOVE_SELF, IN_DELETE_SELF = 0x800, 0x400


@pytest.mark.parametrize("script", ["echo x > /dev/stdout", "cat <(echo x)"])
def test_dev_stdout_and_dev_fd_reach_a_terminal(terminal, script):
    run = terminal.run(script)
    assert (terminal.expect("\n"), run.wait(HANG)) == ("x\r\n", 0)


def test_interactive_bash_is_as_without_a_sandbox(host, terminal):
    # It says when it has the terminal, so that no key is typed too early.
    job = """
        $| = 1;
        $SIG{CONT} = sub { print "resumed\\n" };
        $SIG{WINCH} = sub { print "size ", `stty size` };
        open my $tty, "<", "/dev/tty" or die;
        print "ready\\n";
        print "got ", scalar <$tty>;
        select undef, undef, undef, 0.05 while 1;
    """
    write(host.workspace / "job.pl", job)
    before = terminal.modes()
    run = terminal.run("stty -echo; PS1=inner: exec bash --norc --noediting")
    for keys, shown in [
        ("", "inner:"),
        ("perl job.pl\n", "ready\r"),
        ("word\n", "got word\r"),
        (CTRL_Z, "(?s)Stopped.*inner:"),
        ("fg\n", "resumed\r"),
    ]:
        terminal.type(keys)
        terminal.expect(shown)
    terminal.resize(31, 97)
    terminal.expect("size 31 97\r")
    terminal.type(CTRL_C)
    terminal.expect("inner:")
    terminal.type("exit $?\n")
    assert (run.wait(HANG), terminal.modes()) == (130, before)


def test_a_rollback_never_moves_a_git_folder_and_brings_all_else_back(host):
    script = "git init -q . && git init -q lib && echo build > .gitignore && mkdir empty build"
    assert host.native("sh", "-c", f"{script} && echo object > build/a.o").returncode == 0
    listing = ["find", "-printf", "%p %y %m\n", "-type", "f", "-exec", "cksum", "{}", "+"]
    before = sorted(host.native(*listing).stdout.splitlines())
    gone = IN_MOVE_SELF | IN_DELETE_SELF

    with (
        watch(host.workspace / ".git", gone) as top,
        watch(host.workspace / "lib/.git", gone) as nested,
    ):
        script = "rm -r build empty && echo x > lib/.git/HEAD && exit 3"
        assert host.sh(script, flags=["--txn", "rollback-on-failure"]).returncode == 3
        assert sorted(host.native(*listing).stdout.splitlines()) == before
        assert select.select([top, nested], [], [], 0)[0] == []
        os.rename(host.workspace / "lib/.git", host.workspace / "lib/g")
        assert select.select([top, nested], [], [], 0)[0] == [nested]


def test_a_client_that_knows_no_proxy_reaches_the_hosts_port_with_its_first_call(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(HANG)
        port = server.getsockname()[1]
        client = ["bash", "-c", f"echo hi > /dev/tcp/localhost/{port}"]
        assert "Connection refused" in host.run(*client).stderr
        assert host.run(*client, flags=["--allow-host", f"localhost:{port}"]).returncode == 0
        with server.accept()[0] as connection:
            assert connection.recv(9) == b"hi\n"


def test_one_port_number_publishes_a_server_that_is_bound_to_loopback(host, internet):
    source = """
import socket
server = socket.create_server(("127.0.0.1", 8080))
print(flush=True)
server.accept()[0].sendall(b"hi")
"""
    run = host.start("python3", "-Sc", source, flags=["--publish", "8080"])
    assert run.stdout.readline() == "\n"
    with internet.connect("127.0.0.1", 8080) as client:
        assert (client.recv(9), run.wait(HANG)) == (b"hi", 0)


def test_an_abstract_socket_cannot_be_admitted_and_the_refusal_says_what_can(host):
    done, report = host.report("true", flags=["--allow-socket", "@service"])
    assert done.returncode == 125 and "abstract socket @service" in done.stderr
    assert "relay it to a socket file" in report["error"]["remedy"]

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(host.workspace / "@service"))
        assert host.run("true", flags=["--allow-socket", "@service"]).returncode == 0
