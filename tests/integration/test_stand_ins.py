"""What a command gets in place of a secret, from the command line and from a host."""

import json
import random
import re
import string
from errno import E2BIG, EEXIST, EINVAL, ENOENT, EPERM

import pytest
import wire
from wire import command, failure, shell

servers, peer = wire.servers, wire.peer


def token(seed, size=36):
    letters = random.Random(seed).choices(string.ascii_letters + string.digits, k=size)
    return "ghp" + "_" + "".join(letters)


VALUE, OTHER = token(1), token(2)
SHAPE = re.compile(r"ghp_[0-9A-Za-z]{36}")
ENV = {"TOKEN": VALUE}
FLAGS = ["--secret-env", "TOKEN=api.test", "--allow-host", "api.test"]
LIVE = {"live": ["RULE_KIND_SECRETS"]}
# All that /proc tells of every process that is in sight.
SEARCH = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr -c '[:print:]' '\n'"


def given(name="TOKEN", value=VALUE, hosts=("api.test",), **fields):
    return {"secret": {"name": name, "hosts": hosts, **fields}, "value": value.encode()}


def is_stand_in(text):
    return SHAPE.fullmatch(text.strip()) and text.strip() not in (VALUE, OTHER)


def test_each_run_gets_a_new_stand_in_and_an_authority(host):
    script = 'test -s "$SSL_CERT_FILE" && echo "$TOKEN"'
    first, second = (host.sh(script, flags=FLAGS, env=ENV) for _ in range(2))
    assert is_stand_in(first.stdout) and is_stand_in(second.stdout)
    assert (first.stdout != second.stdout, first.stderr) == (True, "")


def test_the_value_is_in_no_variable_argument_report_or_policy(host):
    passing = ["--env", "TOKEN", "--env", "COPY", "--env", f"URL=https://me:{VALUE}@api.test/"]
    env = {**ENV, "COPY": VALUE}
    script = f'echo "$TOKEN $COPY $URL $1"; {SEARCH}'
    words = ["sh", "-c", script, "sh", f"-H{VALUE}"]

    assert host.run(*words, flags=passing, env=env).stdout.count(VALUE) > 4
    done, report = host.report(*words, flags=[*FLAGS, *passing], env=env)
    stand_in = done.stdout.split()[0]
    assert is_stand_in(stand_in)
    assert done.stdout.split()[1:4] == [
        stand_in,
        f"https://me:{stand_in}@api.test/",
        f"-H{stand_in}",
    ]

    shown = host.corral("policy", "show", *FLAGS, *passing, env=env).stdout
    assert "URL=[holds TOKEN]" in json.loads(shown)["env"]
    assert VALUE not in done.stdout + done.stderr + json.dumps(report) + shown


def test_the_digest_follows_names_and_hosts_but_not_values(host):
    def digest(option, value=VALUE):
        flags = ["--secret-env", option]
        return host.report("true", flags=flags, env={"TOKEN": value})[1]["policy_digest"]

    assert digest("TOKEN=a.test,b.test") == digest("TOKEN=B.test.,a.test,a.test", OTHER)
    assert digest("TOKEN=a.test,b.test") != digest("TOKEN=a.test")


def test_a_stored_secret_is_disguised_too(host):
    assert host.corral("secret", "add", "TOKEN", "--host", "api.test", input=VALUE).returncode == 0
    flags = ["--secret", "TOKEN", "--env", f"COPY={VALUE}"]
    stand_in, copy = host.sh("echo $TOKEN $COPY", flags=flags).stdout.split()
    assert is_stand_in(stand_in) and copy == stand_in


def test_a_terminal_has_the_stand_in(host):
    host.env.update(ENV)
    script = 'echo "$TOKEN over"; read x'
    terminal = host.corral("term", "start", *FLAGS, "--", "sh", "-c", script).stdout.strip()
    try:
        assert host.corral("term", "wait", terminal, "--text", "over").returncode == 0
        assert is_stand_in(host.corral("term", "capture", terminal).stdout.split()[0])
    finally:
        host.corral("term", "end", terminal)


def test_a_policy_can_choose_the_variable(host):
    use = {"name": "TOKEN", "variable": "GH_TOKEN", "hosts": ["api.test"]}
    done = host.sh(
        'echo "$TOKEN$GH_TOKEN"', flags=host.policy({"secrets": {"use": [use]}}), env=ENV
    )
    assert is_stand_in(done.stdout)


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        ([], True),
        (["--allow-host", "other.test", "--deny-host", "api.test"], True),
        (["--allow-host", "api.test:80"], True),
        (["--allow-host", "*.test"], False),
        (["--ask-host", "api.test:443"], False),
    ],
)
def test_a_secret_that_no_rule_lets_out_is_pointed_out(host, rules, told):
    done = host.run("true", flags=["--secret-env", "TOKEN=api.test:443", *rules], env=ENV)
    assert (done.returncode, "add --allow-host api.test:443" in done.stderr) == (0, told)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--secret", "TOKEN"], "corral secret add TOKEN"),
        (["--secret", f"TOKEN={VALUE}"], "not a name for a secret"),
        (["--secret-env", "UNSET=api.test"], "export UNSET"),
        (["--secret-env", "SHORT=api.test"], "shorter than 8 bytes"),
        (["--secret-env", "TOKEN"], "NAME=HOST"),
        (["--secret-env", f"TOKEN={VALUE}"], "NAME=HOST"),
        (["--secret-env", "TOKEN=*"], "too wide"),
        (["--secret-env", "TOKEN=192.0.2.0/24"], "too wide"),
        (["--secret-env", "TOKEN=api.test", "--secret", "TOKEN"], "secrets.use[1]: "),
        (["--secret-env", "TOKEN=api.test", "--share-network"], "do not share the network"),
    ],
)
def test_a_secret_that_cannot_work_refuses_the_run(host, flags, said):
    done = host.run("touch", "ran", flags=flags, env={**ENV, "SHORT": "1234567"})
    assert (done.returncode, said in done.stderr) == (125, True), done.stderr
    assert VALUE.lower() not in done.stderr.lower() and not (host.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("secrets", "place"),
    [
        ({"use": [{"name": "1A"}]}, "secrets.use[0].name: "),
        ({"use": [{"name": "A", "variable": "CORRAL_SANDBOX"}]}, "secrets.use[0].variable: "),
        ({"use": [{"name": "A"}, {"name": "B", "variable": "A"}]}, "secrets.use[1]: "),
        ({"use": [{"name": "A", "hosts": ["a.test", "a:0"]}]}, "secrets.use[0].hosts[1]: "),
        ({"use": [{"name": f"A{i}"} for i in range(65)]}, "secrets.use: "),
        ({"files": [{"path": ".env"}]}, "secrets.files[0].path: "),
        ({"files": [{"path": "/a", "hosts": ["a.test"] * 65}]}, "secrets.files[0].hosts: "),
    ],
)
def test_a_fault_in_the_policy_is_named_by_its_place(host, secrets, place):
    done = host.corral("policy", "show", *host.policy({"secrets": secrets}))
    assert done.returncode != 0 and place in done.stderr, done.stderr


def test_every_execution_of_a_session_gets_the_same_stand_in(peer):
    session = peer.open_session(secrets=[given()], policy={"env": [f"COPY={VALUE}"]})
    stand_in = peer.output("printf $TOKEN", session=session)
    assert is_stand_in(stand_in)

    for read_only in (False, True):
        script = shell(f"echo $TOKEN $COPY $OWN; {SEARCH}", env=[f"OWN={VALUE}"])
        result, stdout, _ = peer.finish(peer.start(script, session=session, read_only=read_only))
        assert stdout.decode().split()[:3] == [stand_in] * 3
        assert VALUE not in f"{stdout} {result} {peer.status()}"


def test_no_sandbox_with_secrets_is_kept_ready(peer):
    for value in (VALUE, token(3, 20)):
        fields = {"policy": {"keep_ready": True}, "secrets": [given(value=value)]}
        assert len(peer.output("printf $TOKEN", **fields)) == len(value)
    assert peer.status().ready_sandboxes == 0


def test_bad_secrets_in_a_request_are_refused(peer):
    def refusal(*secrets, **fields):
        reply = peer.call(prepare={"command": command("true"), "secrets": secrets, **fields})
        assert VALUE not in str(reply)
        return failure(reply)

    assert refusal({"value": VALUE.encode()}) == ("policy", EINVAL)
    assert refusal(given(hosts=[])) == ("policy", EINVAL)
    assert refusal(given(value=VALUE + "\0")) == ("usage", EINVAL)
    assert refusal(given(value="x" * 16385)) == ("limit", E2BIG)
    assert refusal(given(), given()) == ("usage", EINVAL)
    assert refusal(given(), policy={"network": {"shared": True}}) == ("policy", EINVAL)
    assert refusal(given(), session=peer.open_session()) == ("usage", EINVAL)
    assert refusal(given()) is None


def test_secrets_change_only_in_a_live_session(peer):
    session = peer.open_session(secrets=[given()])
    assert peer.refusal(put_secret={"session": session, "secret": given("B")}) == (
        "not_live",
        EPERM,
    )
    assert peer.refusal(remove_secret={"session": session, "name": "TOKEN"}) == ("not_live", EPERM)
    listed = peer.call(list_secrets={"session": session}).secrets.secrets
    assert [(secret.name, secret.stored) for secret in listed] == [("TOKEN", False)]


def test_a_secret_is_put_rotated_and_removed(peer):
    session = peer.open_session(policy=LIVE)

    def put(secret, update=False):
        return peer.call(put_secret={"session": session, "secret": secret, "update": update})

    def seen():
        return peer.output('printf %s "$TOKEN"', session=session)

    assert (failure(put(given(), update=True)), seen()) == (("not_found", ENOENT), "")
    assert put(given(hosts=["API.test"], ask=True)).secrets.secrets[0].hosts == ["api.test"]
    assert failure(put(given())) == ("state", EEXIST)
    first = seen()
    assert is_stand_in(first)

    (kept,) = put(given(value=OTHER, hosts=[]), update=True).secrets.secrets
    assert (kept.hosts, kept.ask, seen()) == (["api.test"], True, first)
    (moved,) = put(given(value="", hosts=["new.test"]), update=True).secrets.secrets
    assert (moved.hosts, seen()) == (["new.test"], first)
    put(given(value=token(3, 20)), update=True)
    assert len(seen()) == 24

    removal = {"session": session, "name": "TOKEN"}
    peer.done(remove_secret=removal)
    assert (peer.refusal(remove_secret=removal), seen()) == (("not_found", ENOENT), "")
    assert not peer.call(list_secrets={"session": session}).secrets.secrets
    assert peer.output(f"printf {VALUE}", session=session) == first
