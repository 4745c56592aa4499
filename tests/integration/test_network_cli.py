"""The network on the command line: options, `decide`, `--explain`, questions and `policy learn`."""

import contextlib
import json
import socket

import pytest
from harness import CORRAL, HANG, IS_ROOT, write
from internet import NAME_SERVER, OTHER, OWN, PRIVATE, PUBLIC, PUBLIC6
from test_ask import Approver
from test_cli import refused
from wire import Servers, word

CONNECT = """
import socket, sys
for word in sys.argv[1:]:
    host, port = word.split(":")
    try:
        socket.create_connection((host, int(port))).close()
        print("ok")
    except OSError:
        print("failed")
"""


def shown(host, *flags):
    done = host.corral("policy", "show", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["network"]


def decide(host, *words):
    done = host.corral("decide", *words)
    assert done.returncode == (not done.stdout.startswith("allow")), done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ("A.Test.", {"host": "a.test"}),
        ("*.Bücher.test:443", {"host": "*.xn--bcher-kva.test", "ports": [443]}),
        ("0x7f.1:80", {"host": "127.0.0.1", "ports": [80]}),
        ("2001:db8::0:443", {"host": "2001:db8::443"}),
        ("[2001:db8::1]:443", {"host": "2001:db8::1", "ports": [443]}),
        ("10.0.0.0/8:22", {"host": "10.0.0.0/8", "ports": [22]}),
        ("[fd00::/8]:22", {"host": "fd00::/8", "ports": [22]}),
    ],
)
def test_a_host_option_becomes_a_canonical_rule(host, given, rule):
    assert shown(host, "--allow-host", given)["rules"] == [{**rule, "action": "allow"}]


def test_options_add_to_a_policy_file(host):
    rules = [{"host": f"{name}.test", "action": "allow"} for name in "abcde"]
    flags = host.policy({"network": {"rules": rules, "publish": [{"port": 1}]}})
    flags += ["--deny-host", "f.test", "--ask-host", "g.test", "--publish", "8080:80"]
    network = shown(host, *flags)
    assert [each["action"] for each in network["rules"]] == ["deny", "ask", *["allow"] * 5]
    assert {(each["host_port"], each["port"]) for each in network["publish"]} == {
        (1, 1),
        (8080, 80),
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --allow-host https://me:secret@a.test/ -- true", "--allow-host: this is a URL"),
        ("run --allow-host a.test:0 -- true", '--allow-host: "0" is not a port'),
        ("run --allow-host a.test:65536 -- true", '"65536" is not a port'),
        ("run --allow-host a.test: -- true", '"" is not a port'),
        (
            "run --deny-host a.test,b.test -- true",
            '--deny-host: "a.test,b.test" is not a host name',
        ),
        ("run --allow-host 10.1.2.3/8 -- true", "write 10.0.0.0/8 for the range"),
        ("run --publish 0.0.0.0:80:80 -- true", "is not a port or a pair of ports"),
        ("run --publish 80 --publish 80:81 -- true", "port 80 is published twice"),
        ("run --share-network --allow-host a.test -- true", "cannot go with rules for hosts"),
        ("run --threat-list missing -- true", "missing"),
        ("serve --strict-network", "exactly one way to be reached"),
        ("decide network", "expected `network` and a host"),
        ("decide network 192.0.2.1", "the port is missing"),
        ("decide network *.test:443", "not a pattern or a range"),
        ("decide network a.test:80 --request GET", "give a method and a path"),
        ("decide file read x --udp", "are about the network"),
    ],
)
def test_misuse_gets_a_cause_and_a_remedy(host, line, message):
    done = host.corral(*line.split())
    assert refused(done, message), done.stderr
    assert "\ncorral: remedy: " in done.stderr
    assert "secret" not in done.stderr


def test_decide_answers_and_looks_nothing_up(host, internet):
    rule = {"host": "a.test", "action": "allow", "http": [{"methods": ["GET"], "path": "/v1"}]}
    flags = [*host.policy({"network": {"rules": [rule]}}), "network"]

    assert decide(host, *flags, "A.test").startswith("allow resolve a.test: ")
    assert decide(host, *flags, "a.test:80").startswith("allow connect a.test:80: ")
    assert decide(host, *flags, "a.test:80", "--udp").startswith("deny sendto a.test:80: ")
    assert decide(host, *flags, "a.test:80", "--request", "GET /v1/a?b=c").startswith("allow")
    assert decide(host, *flags, "a.test:80", "--request", "PUT /v1").startswith("deny request PUT")
    assert decide(host, *flags, "b.test:443") == (
        "deny connect b.test:443: no rule allows it; to allow it: --allow-host b.test:443"
    )
    assert internet.looked_up == []


@pytest.mark.parametrize(
    ("path", "action"),
    [
        ("/v2/..//v1/%61", "allow"),
        ("/v1/a%2fb", "allow"),
        ("/v1/../v2", "deny"),
        ("/v1/admin%2Fusers", "deny"),
        ("/v1/admin;x", "deny"),
        ("/v1/..%2Fv1", "deny"),
    ],
)
def test_decide_judges_a_path_as_a_run_does(host, internet, path, action):
    server = internet.web("a.test")
    http = [{"path": "/v1"}, {"path": "/v1/admin", "action": "deny"}]
    flags = host.policy(
        {"network": {"rules": [{"host": "a.test", "action": "allow", "http": http}]}}
    )
    request = ["network", "a.test:80", "--request", f"GET {path}"]

    host.run("curl", "--path-as-is", f"http://a.test{path}", flags=flags)
    assert len(server.requests) == (action == "allow")
    assert decide(host, *flags, *request).startswith(action)
    assert decide(host, "--allow-host", "a.test", *request).startswith("allow")


def test_decide_does_not_allow_a_request_to_a_host_that_is_asked_about(host):
    request = ["network", "a.test:80", "--request", "GET /"]
    assert decide(host, "--ask-host", "a.test", *request).startswith("ask connect a.test:80: ")


def test_decide_knows_threats_own_addresses_and_a_shared_network(host, internet):
    threats = write(host.outside / "threats", "0.0.0.0 bad.test\r\n")
    flags = ["--allow-host", "*", "--threat-list", threats, "network"]

    assert decide(host, *flags, "good.test:1").startswith("allow")
    assert "bad.test is on a threat list" in decide(host, *flags, "a.bad.test:1")
    assert decide(host, *flags, f"{PUBLIC}:1").startswith("allow")
    assert "the host's own address" in decide(host, *flags, f"{OWN}:1")
    assert decide(host, "--share-network", "network", f"{OWN}:1").startswith("allow")


def test_explain_gives_the_option_that_allows_a_connection(host, internet):
    internet.web("a.test")
    done = host.python(CONNECT, "a.test:80", flags=["--explain", "--allow-host", "a.test:443"])
    said = "denied: connect a.test:80 (no rule allows it); to allow it: --allow-host a.test:80\n"
    assert (done.stdout, said in done.stderr) == ("failed\n", True), done.stderr

    done = host.python(CONNECT, "a.test:80", flags=["--explain", "--allow-host", "a.test:80"])
    assert (done.stdout, "a.test" in done.stderr) == ("ok\n", False), done.stderr


def test_an_approver_is_asked_about_a_host(host, internet):
    internet.web("a.test")
    internet.names["b.test"] = [PUBLIC]
    approver = Approver(host, "case $q in *a.test*) exit 0; esac; exit 1")
    flags = ["--ask-host", "*.test", *approver.flags]

    assert host.python(CONNECT, "a.test:80", "b.test:80", flags=flags).stdout == "ok\nfailed\n"
    assert approver.asked() == [("connect", "a.test:80"), ("connect", "b.test:80")]


def test_a_question_that_nobody_answered_is_mentioned(host, internet):
    internet.web("a.test")
    source = "import socket; socket.create_connection(('a.test', 80))"
    done = host.python(source, flags=["--ask-host", "a.test"], start_new_session=True)
    assert "the policy asks about a host, and nobody answered" in done.stderr


def test_learned_hosts_let_the_command_pass_and_nothing_else(host, internet):
    for port in (80, 81, 82):
        internet.web("a.test", port=port)
    local = internet.web(address="127.0.0.1", port=0).port
    places = ["a.test:80", "a.test:81", "a.test:80", f"127.0.0.1:{local}"]

    done = host.corral("policy", "learn", "--auto-grant", "--", "python3", "-c", CONNECT, *places)
    assert done.stderr == "ok\n" * 4
    policy = json.loads(done.stdout)
    assert policy["network"] == {
        "rules": [
            {"host": "a.test", "ports": [80, 81], "action": "allow", "ops": ["connect"]},
            {"host": "localhost", "ports": [local], "action": "allow", "ops": ["connect"]},
        ]
    }
    done = host.python(CONNECT, *places, "a.test:82", flags=host.policy(policy))
    assert done.stdout == "ok\n" * 4 + "failed\n"


def test_learning_explains_what_it_cannot_ask_about(host, internet):
    internet.web("a.test", PRIVATE)
    done = host.corral(
        "policy", "learn", "--auto-grant", "--", "python3", "-c", CONNECT, "a.test:80"
    )
    assert f"to allow it: --allow-host {PRIVATE}:80" in done.stderr


def test_the_resolvers_own_files_are_no_denial(host):
    source = "import socket; socket.getaddrinfo('localhost', 80)"
    assert host.python(source, flags=["--explain"]).stderr == ""


def test_search_domains_complete_only_the_proxys_name(host, internet):
    server = internet.web("db.corp.test")
    internet.names["listed.corp.test"] = [OTHER]
    settings = {
        "resolv.conf": f"nameserver {NAME_SERVER}\nsearch corp.test\n",
        "hosts": f"{PUBLIC} listed\n{PUBLIC6} six\n",
    }
    internet.web(address=PUBLIC6)
    binds = [f"mount --bind {write(host.outside / k, v)} /etc/{k}" for k, v in settings.items()]
    under = ["unshare", "-m" if IS_ROOT else "-Urm", "sh", "-ec", "; ".join([*binds, '"$@"']), "-"]
    options = {"flags": ["--allow-host", "*", "--deny-host", "*.corp.test"], "under": under}

    done = host.python(CONNECT, "db:80", "a.test:80", "listed:80", "six:80", **options)
    assert done.stdout.split() == ["failed", "failed", "ok", "ok"], done.stderr
    assert {name for name, _ in internet.looked_up} == {"db", "a.test"}

    host.python(CONNECT, "a.test:443", env={"HTTPS_PROXY": "http://db:80"}, **options)
    assert server.requests == ["CONNECT a.test:443 a.test:443"]


@pytest.mark.parametrize(("flags", "action"), [([], "ask"), (["--strict-network"], "deny")])
def test_a_strict_server_asks_about_no_unlisted_host(host, flags, action):
    ours, theirs = socket.socketpair()
    with theirs, contextlib.closing(Servers(host)) as servers:
        server = host.spawn(CORRAL, "serve", "--stdio", *flags, stdin=theirs, stdout=theirs)
        policy = {"network": {"unlisted": "ACTION_ASK"}}
        query = {"policy": policy, "network": {"host": "a.test", "port": 443}}
        assert word(servers.adopt(ours, server).call(decide=query).decision, "action") == action
    assert server.wait(HANG) == 0
