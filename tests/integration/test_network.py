"""Loopback works inside, and none of the host's listeners can be reached."""

import select
import shutil
import socket

import pytest

CLIENT = """
import ast, errno, socket, sys
family, kind, address = ast.literal_eval(sys.argv[1])
client = socket.socket(family, kind)
try:
    client.connect(address)
    client.send(b"one")
    client.send(b"two")  # A refused datagram shows on the next call.
    print("ok")
except OSError as error:
    print(errno.errorcode[error.errno])
"""

TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM


def need(family):
    try:
        with socket.socket(family) as probe:
            if family == socket.AF_INET6:
                probe.bind(("::1", 0))
    except OSError:
        pytest.skip("this machine has no IPv6")


def assert_unreachable(host, family, kind, address, refusal):
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == TCP:
            listener.listen()
        where = repr((int(family), int(kind), listener.getsockname()))
        assert host.python(CLIENT, where).stdout == f"{refusal}\n"
        assert not select.select([listener], [], [], 0)[0]
        assert host.native("python3", "-c", CLIENT, where).stdout == "ok\n"


@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, TCP, ("127.0.0.1", 0)),
        (socket.AF_INET, UDP, ("127.0.0.1", 0)),
        (socket.AF_INET6, TCP, ("::1", 0)),
        (socket.AF_UNIX, TCP, "/tmp/socket"),
        (socket.AF_UNIX, TCP, "in-the-workspace"),
        (socket.AF_UNIX, TCP, "\0abstract"),
    ],
    ids=["tcp", "udp", "ipv6", "tmp", "workspace", "abstract"],
)
def test_server_and_client_inside_reach_each_other(host, family, kind, address):
    need(family)
    server = f"""
import socket, subprocess, sys
server = socket.socket({family:d}, {kind:d})
server.bind({address!r})
if server.type == socket.SOCK_STREAM:
    server.listen()
where = repr(({family:d}, {kind:d}, server.getsockname()))
subprocess.run([sys.executable, "-Sc", sys.argv[1], where])
print((server.accept()[0] if server.type == socket.SOCK_STREAM else server).recv(3))
"""
    assert host.python(server, CLIENT).stdout == "ok\nb'one'\n"


@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, TCP, "127.0.0.1"),
        (socket.AF_INET, UDP, "127.0.0.1"),
        (socket.AF_INET6, TCP, "::1"),
    ],
    ids=["tcp", "udp", "ipv6"],
)
def test_hosts_loopback_is_unreachable(host, family, kind, address):
    need(family)
    assert_unreachable(host, family, kind, (address, 0), "ECONNREFUSED")


def test_hosts_abstract_socket_is_unreachable(host):
    assert_unreachable(host, socket.AF_UNIX, TCP, f"\0{host.root.name}", "ECONNREFUSED")


def test_hosts_socket_outside_the_workspace_is_unreachable(host):
    assert_unreachable(host, socket.AF_UNIX, TCP, str(host.outside / "socket"), "ENOENT")


@pytest.mark.parametrize("kind", [TCP, UDP], ids=["stream", "datagram"])
def test_hosts_socket_in_the_workspace_is_unreachable(host, kind):
    if host.report("true")[1]["evidence"]["landlock_abi"] < 9:
        pytest.skip("needs Landlock ABI 9")
    assert_unreachable(host, socket.AF_UNIX, kind, str(host.workspace / "socket"), "EACCES")


def test_port_that_the_host_uses_is_free_inside(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import socket; socket.create_server({listener.getsockname()})"
        assert "Address already in use" in host.native("python3", "-c", source).stderr
        assert host.python(source).returncode == 0


def test_there_is_no_route_beyond_loopback(host):
    assert host.run("tail", "-n", "+2", "/proc/net/route").stdout == ""
    assert "127.0.0.1" in host.run("cat", "/proc/net/fib_trie").stdout


@pytest.mark.parametrize("name", ["'localhost'", "gethostname()"])
def test_own_names_resolve_to_loopback(host, name):
    source = f"from socket import *; print(getaddrinfo({name}, 80, AF_INET)[0][4][0])"
    assert host.python(source).stdout.startswith("127.0.")


def test_getifaddrs_works(host):
    source = "from ctypes import *; print(CDLL(None).getifaddrs(byref(c_void_p())))"
    assert host.python(source).stdout == "0\n"


@pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="needs node")
def test_node_sees_only_loopback(host):
    assert host.run("node", "-p", "Object.keys(os.networkInterfaces()).join()").stdout == "lo\n"


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_ssh_accepts_its_configuration(host):
    # -G prints the settings for a name, and connects to nothing.
    assert "hostname localhost\n" in host.run("ssh", "-G", "localhost").stdout
