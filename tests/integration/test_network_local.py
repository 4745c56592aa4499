"""What a policy says of this machine: its sockets, binding, a shared network, and trust."""

import json
import os
import shutil
import socket
import ssl
from pathlib import Path

import pytest
import wire
from harness import CORRAL, only_root, write
from wire import fault

servers, peer = wire.servers, wire.peer

NO_LANDLOCK = "landlock_create_ruleset=ENOSYS"
SHARED = {"shared": True}
OPEN = {"rules": [{"host": "example.test", "ports": [443, 80], "action": "allow"}]}

ATTEMPTS = """
import errno, sys
from socket import *
for attempt in sys.argv[1:]:
    try:
        eval(attempt)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def flags(host, network, **policy):
    return host.policy({"network": network, **policy})


def attempt(host, network, *attempts, under=(), **policy):
    done = host.python(ATTEMPTS, *attempts, flags=flags(host, network, **policy), under=under)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def dial(address):
    return f"socket(AF_UNIX).connect({str(address)!r})"


def evidence(host, network, **options):
    done, report = host.report("true", flags=flags(host, network), **options)
    assert done.returncode == 0, done.stderr
    return report["evidence"]


def findings(record, kind, boundary):
    return "\n".join(each["text"] for each in record[kind] if each["boundary"] == boundary)


def refusal(host, network, under=(), **policy):
    done = host.run("touch", "ran", flags=flags(host, network, **policy), under=under)
    assert done.returncode == 125 and not (host.workspace / "ran").exists()
    return done.stderr


def digest(host, document):
    done, report = host.report("true", flags=host.policy(document))
    assert done.returncode == 0, done.stderr
    return report["policy_digest"]


@pytest.fixture
def listen():
    """Starts a listener of the test's own, and returns its address."""
    listeners = []

    def start(address, family=socket.AF_UNIX):
        if isinstance(address, Path):
            address.parent.mkdir(parents=True, exist_ok=True)
        listeners.append(socket.socket(family))
        listeners[-1].bind(str(address) if isinstance(address, Path) else address)
        listeners[-1].listen()
        return address if family == socket.AF_UNIX else listeners[-1].getsockname()

    yield start
    for listener in listeners:
        listener.close()


@pytest.fixture
def scoped(host):
    if evidence(host, {})["host_sockets"] != "enforced":
        pytest.skip("this kernel's Landlock cannot deny sockets")


@pytest.mark.parametrize("policy", [{}, {"live": ["files"]}], ids=["mounts", "broker"])
def test_an_admitted_socket_is_mounted_without_its_neighbours(host, listen, policy):
    ours, other = (listen(host.outside / "run" / name) for name in ("ours", "other"))
    (link := host.outside / "link").symlink_to(ours)
    calls = [dial(ours), dial(link), dial(other), f"__import__('os').chmod({str(ours)!r}, 0)"]
    *reached, changed = attempt(host, {"sockets": [str(link)]}, *calls, **policy)
    assert reached == ["ok", "ok", "ENOENT"] and changed != "ok"
    assert attempt(host, {}, dial(ours), **policy) == ["ENOENT"]


def test_in_a_visible_folder_only_the_admitted_socket_is_reached(host, listen, scoped):
    ours, other = (listen(host.workspace / name) for name in ("ours", "other"))
    network = {"sockets": ["${workspace}/ours"]}
    assert attempt(host, network, dial(ours), dial(other)) == ["ok", "EACCES"]
    assert str(ours) in findings(evidence(host, network), "caveats", "host_sockets")


def test_a_socket_is_admitted_in_a_hidden_folder_and_without_landlock(host, listen):
    ours, other = (listen(host.workspace / "run" / name) for name in ("ours", "other"))
    hidden = [{"path": str(ours.parent), "action": "deny"}]
    network, under = {"sockets": [str(ours)]}, fault(NO_LANDLOCK)
    outcomes = attempt(host, network, dial(ours), dial(other), files=hidden, under=under)
    assert outcomes == ["ok", "ENOENT"]
    assert evidence(host, network, under=under)["host_sockets"] == "off"


def in_read_only(peer, session, *attempts):
    command = wire.command("python3", "-c", ATTEMPTS, *attempts)
    result, stdout, _ = peer.finish(peer.start(command, session=session, read_only=True))
    return result, stdout.decode().split()


def test_a_read_only_execution_has_the_same_sockets(host, peer, listen, scoped):
    near, far = listen(host.workspace / "near"), listen(host.outside / "far")
    other = listen(host.workspace / "other")
    session = peer.open_session(policy={"network": {"sockets": [str(near), str(far)]}})
    calls = dial(near), dial(far), dial(other)
    assert in_read_only(peer, session, *calls)[1] == ["ok", "ok", "EACCES"]

    near.unlink()
    listen(near)
    assert in_read_only(peer, session, *calls)[1] == ["EACCES", "ok", "EACCES"]


@pytest.mark.parametrize("key", ["sockets", "threat_lists"])
def test_a_path_must_be_there_and_not_be_a_link_in_the_workspace(host, listen, key):
    real = listen(host.outside / "real") if key == "sockets" else write(host.outside / "real")
    (link := host.workspace / "link").symlink_to(real)
    os.mkfifo(pipe := host.outside / "pipe")
    assert "gone: No such file" in refusal(host, {key: [str(host.outside / "gone")]})
    assert "it is not a" in refusal(host, {key: [str(pipe)]})
    assert "is a symbolic link" in refusal(host, {key: [str(link)]})
    assert attempt(host, {key: [str(real)]}, "0") == ["ok"]


def test_a_socket_cannot_be_both_admitted_and_hidden(host, listen):
    ours = str(listen(host.workspace / "ours"))
    hidden = [{"path": ours, "action": "deny"}]
    assert "a file rule hides it" in refusal(host, {"sockets": [ours]}, files=hidden)


def test_forbidding_sockets_leaves_unix_ones(host):
    calls = ["socket()", "socket(AF_INET6, SOCK_DGRAM)", "create_server('s', family=AF_UNIX)"]
    assert attempt(host, {"forbid_sockets": True}, *calls) == ["EPERM", "EPERM", "ok"]
    assert attempt(host, {}, calls[0]) == ["ok"]


def test_forbidding_binding_leaves_clients_and_getifaddrs(host, listen):
    calls = ["socket().bind(('127.0.0.1', 0))", "socket().listen()"]
    calls += ["socket(type=SOCK_DGRAM).bind(('127.0.0.1', 0))"]
    ours = listen(host.outside / "ours")
    spared = [dial(ours), "if_nameindex()", "socket(type=SOCK_DGRAM).connect(('127.0.0.1', 9))"]
    network = {"forbid_binding": True, "sockets": [str(ours)]}
    assert attempt(host, network, *calls, *spared) == ["EPERM"] * 3 + ["ok"] * 3
    assert attempt(host, {}, *calls) == ["ok"] * 3


@pytest.mark.parametrize(
    ("key", "call"),
    [
        ("forbid_sockets", "socket(AF_INET)"),
        ("forbid_sockets", "socket(AF_INET6)"),
        ("forbid_binding", "bind()"),
        ("forbid_binding", "listen()"),
    ],
)
def test_a_forbidden_call_is_seen_to_fail(host, key, call):
    seen = f"{call} was tried, and failed with EPERM"
    assert seen in findings(evidence(host, {key: True}), "observations", "network")
    assert seen not in findings(evidence(host, {}), "observations", "network")


@pytest.mark.parametrize("key", ["forbid_sockets", "forbid_binding"])
def test_a_forbidden_call_that_does_not_fail_refuses_the_run(host, key):
    _, report = host.report("true", flags=flags(host, {key: True}), under=fault("seccomp=0"))
    assert report["evidence"]["network"] == "off"
    for boundary in ("network", "seccomp"):
        assert "was not refused" in findings(report["evidence"], "caveats", boundary)


def test_a_read_only_execution_is_forbidden_the_same(peer):
    session = peer.open_session(policy={"network": {"forbid_sockets": True}})
    assert in_read_only(peer, session, "socket()", "socket(AF_UNIX)")[1] == ["EPERM", "ok"]


def test_a_shared_network_is_the_hosts_and_the_evidence_says_so(host, peer, listen):
    reach = f"create_connection({listen(('127.0.0.1', 0), socket.AF_INET)})"
    assert attempt(host, SHARED, reach) == ["ok"]
    assert attempt(host, {}, reach) == ["ECONNREFUSED"]

    record = evidence(host, SHARED)
    assert record["network"] == "off" and "shares" in findings(record, "caveats", "network")
    assert "do not share" in refusal(host, SHARED, require=["network"])

    result, outcomes = in_read_only(peer, peer.open_session(policy={"network": SHARED}), reach)
    assert (wire.word(result.evidence, "network"), outcomes) == ("off", ["ok"])


def test_a_shared_network_keeps_abstract_sockets_out_or_says_not(host, listen, scoped):
    reach = dial(listen(f"\0{host.root}"))
    assert attempt(host, SHARED, reach) == ["EPERM"]
    assert attempt(host, SHARED, reach, under=fault(NO_LANDLOCK)) == ["ok"]
    record = evidence(host, SHARED, under=fault(NO_LANDLOCK))
    assert "abstract sockets can be reached" in findings(record, "caveats", "host_sockets")


@only_root
def test_root_cannot_change_the_proc_files_of_a_shared_network(host):
    script = "import os; print(os.statvfs('/proc/self/net/dev').f_flag & os.ST_RDONLY)"
    assert host.python(script, flags=flags(host, SHARED)).stdout == "1\n"
    assert host.python(script).stdout == "0\n"


def test_names_go_to_corrals_resolver_unless_the_network_is_shared(host, internet):
    files = "/etc/resolv.conf", "/etc/hosts"
    assert host.run("cat", files[0]).stdout == "nameserver 127.0.0.53\n"
    shared = host.run("cat", *files, flags=flags(host, SHARED))
    assert shared.stdout == host.native("cat", *files).stdout != ""


def test_the_digest_covers_the_network_however_it_is_spelled(host, listen):
    ours, names = listen(host.workspace / "ours"), write(host.workspace / "names")
    plain = digest(host, {})
    assert digest(host, {"network": {"unlisted": "deny"}}) == plain
    assert "network" not in json.loads(host.corral("policy", "show").stdout)

    parts = [
        {"rules": [{"host": "example.test", "action": "deny"}]},
        {"sockets": [str(ours)]},
        {"threat_lists": [str(names)]},
        {"forbid_binding": True},
        {"forbid_sockets": True},
        SHARED,
    ]
    digests = [digest(host, {"network": part}) for part in parts]
    assert len({plain, *digests}) == len(parts) + 1
    assert digest(host, {"network": {"sockets": ["${workspace}/ours", str(ours)]}}) == digests[1]
    for part, expected in zip(parts, digests, strict=True):
        shown = host.corral("policy", "show", *flags(host, part)).stdout
        assert digest(host, json.loads(shown)) == expected


def test_the_evidence_says_what_the_rules_open(host):
    seen = findings(evidence(host, OPEN), "observations", "network")
    assert "a rule allows example.test on port 80, 443" in seen


def test_a_command_that_ends_before_any_call_is_trapped_succeeds(host):
    options = flags(host, OPEN)
    assert {host.run("true", flags=options).stderr for _ in range(25)} == {""}


def test_the_proxy_variables_reach_neither_the_target_nor_the_digest(host):
    env = {"HTTPS_PROXY": "http://user:secret@127.0.0.1:9", "no_proxy": "secret.test"}
    done, report = host.report("env", flags=flags(host, OPEN), env=env)
    assert done.returncode == 0 and "secret" not in done.stdout + json.dumps(report)
    assert report["policy_digest"] == digest(host, {"network": OPEN})


TRUST = """
import json, os, ssl
ours = open(os.environ["NODE_EXTRA_CA_CERTS"]).read()
bundle = open(os.environ["SSL_CERT_FILE"]).read()
print(json.dumps([ours, bundle.endswith(ours), ssl.create_default_context().cert_store_stats()]))
"""


def test_the_authority_is_trusted_beside_the_hosts_roots(host):
    network = {"authority": True}
    first, second = (host.python(TRUST, flags=flags(host, network)) for _ in range(2))
    ours, in_bundle, store = json.loads(first.stdout)
    assert in_bundle and "PRIVATE" not in ours and ours != json.loads(second.stdout)[0]

    roots = ssl.create_default_context(cafile=ssl.get_default_verify_paths().cafile)
    assert store["x509"] == roots.cert_store_stats()["x509"] + 1
    assert not list(host.workspace.iterdir())

    done = host.sh("echo >> $SSL_CERT_FILE", flags=flags(host, network))
    assert "Read-only file system" in done.stderr


def test_trust_variables_come_only_with_an_authority_and_yield_to_the_policy(host):
    script = "echo $GIT_SSL_CAINFO $CURL_CA_BUNDLE; test -s /dev/.corral/ca.pem"
    intercepting = {"rules": [{"host": "example.test", "action": "allow", "intercept": True}]}
    done = host.sh(script, flags=flags(host, intercepting, env=["CURL_CA_BUNDLE=mine"]))
    assert (done.stdout, done.returncode) == ("/dev/.corral/ca-bundle.pem mine\n", 0)
    done = host.sh(script, flags=flags(host, OPEN))
    assert (done.stdout, done.returncode) == ("\n", 1)


def test_doctor_warns_when_the_network_helper_is_missing(host):
    def helper_check(program):
        report = json.loads(host.native(program, "doctor", "--json").stdout)
        assert report["ok"]
        return next(each for each in report["checks"] if each["name"] == "network_helper")

    alone = helper_check(shutil.copy(CORRAL, host.outside))
    assert alone["status"] == "warning" and "install all of Corral" in alone["remedy"]
    assert helper_check(CORRAL)["status"] == "ok"
