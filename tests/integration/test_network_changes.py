"""Open connections follow a change of the rules, which is answered whatever the ferry does."""

import os
import signal

import pytest
import wire
from test_network_flows import ferry_of
from test_serve_network import LIVE, Service, change, is_closed, rule, session, threats

servers = wire.servers

ADDRESS = "203.0.113.1"

# It holds its connection until that ends.
ASKER = """
import socket, sys
client = socket.create_connection((sys.argv[1], int(sys.argv[2])))
client.sendall(b"GET /feed HTTP/1.1\\r\\nHost: claimed.test\\r\\n\\r\\n")
client.recv(1)
"""


@pytest.fixture
def service(internet, servers):
    internet.names["claimed.test"] = [ADDRESS]
    with internet.bind(ADDRESS) as listener:
        listener.listen()
        yield Service(servers.spawn(), listener)


def request(service, host, scope, consent=None):
    service.peer.start(wire.command("python3", "-c", ASKER, host, service.port), **scope)
    if consent:
        service.peer.answer(consent)
    connection = service.listener.accept()[0]
    assert connection.recv(4096).startswith(b"GET /feed")
    return connection


def narrowed(*paths, action="ACTION_ALLOW"):
    return rule("claimed.test", http=[{"path": path, "action": action} for path in paths])


@pytest.mark.parametrize("consent", [None, "once"])
def test_a_request_ends_with_its_http_rule(service, consent):
    action = "ACTION_ASK" if consent else "ACTION_ALLOW"
    scope = session(service.peer, narrowed("/feed", action=action), **LIVE)
    with request(service, "claimed.test", scope, consent) as connection:
        for paths, closed in (("/feed", "/other"), False), (("/other",), True):
            rules = [narrowed(*paths, action=action)]
            change(service.peer, scope, replace_network=True, add_network=rules)
            assert is_closed(connection) == closed


def test_a_connection_by_address_ends_when_its_claim_becomes_a_threat(service):
    with request(service, ADDRESS, session(service.peer, rule(ADDRESS))) as connection:
        threats(service.peer, load_threats={"text": b"other.test"})
        assert not is_closed(connection)
        threats(service.peer, load_threats={"text": b"claimed.test"})
        assert is_closed(connection)


def test_many_changes_at_once_do_not_overwhelm_a_busy_ferry(service):
    peer = service.peer
    scope = session(peer, rule(ADDRESS))
    flows = (
        "from socket import *; client = socket(AF_INET, SOCK_DGRAM); "
        f"[client.sendto(b'', ('{ADDRESS}', 1 + port)) for port in range(450)]; "
        "print('ready'); input()"
    )
    peer.start_ready(f'python3 -uc "{flows}"', **scope)
    for each in peer.send_together(*60 * [{"set_strict_network": {"strict": True}}]):
        assert peer.reply(each).HasField("done")
    assert peer.finish(peer.start(wire.command("echo", "alive"), **scope))[1] == b"alive\n"


@pytest.mark.parametrize("fate", ["is gone", "did not follow"])
def test_a_change_is_answered_when_the_ferry_fails_meanwhile(service, fate):
    peer = service.peer
    with request(service, ADDRESS, session(peer, rule(ADDRESS))) as connection:
        ferry = ferry_of(peer.server)
        os.kill(ferry, signal.SIGSTOP)
        changing = peer.send(set_strict_network={"strict": True})
        peer.status()
        if fate == "is gone":
            os.kill(ferry, signal.SIGKILL)
        assert peer.reply(changing).HasField("done") and is_closed(connection)
    assert fate in peer.session_closed().error.message
