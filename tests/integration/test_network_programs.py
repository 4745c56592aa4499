"""Real clients reach an allowed host with no setting of their own, and reach no other."""

import gzip
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import write
from internet import OTHER, PUBLIC6, Web

NAME = "registry.example.test"
ALLOW, ELSEWHERE = ["--allow-host", NAME], ["--allow-host", "other.example.test"]
NODE = {"PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"}

FETCH = "fetch(process.argv[1]).then((reply) => reply.text()).then((x) => process.stdout.write(x))"
URLLIB = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end='')"
CLIENTS = {
    "curl": ["curl", "-sSf"],
    "fetch": ["node", "-e", FETCH],
    "urllib": ["python3", "-c", URLLIB],
}


@pytest.fixture(params=["relayed", "intercepted"])
def flags(request, host, internet):
    """For each of two hosts: options that allow it, and that make the target trust its server."""
    host.env.update(NODE, SSL_CERT_FILE=str(internet.authority))
    shutil.copy(internet.authority, host.workspace / "ca.pem")
    names = [
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
        "NPM_CONFIG_CAFILE",
    ]
    env = [f"{name}={host.workspace}/ca.pem" for name in names if request.param == "relayed"]

    def allowing(name):
        rule = {"host": name, "action": "allow", "intercept": request.param == "intercepted"}
        return host.policy({"env": env, "network": {"rules": [rule]}})

    return allowing


def assert_untouched(internet, server):
    assert (server.connections, [name for name, _ in internet.looked_up]) == (0, [])


@pytest.mark.parametrize("client", CLIENTS)
def test_https_client_reaches_only_the_allowed_host(host, internet, flags, client):
    server = internet.web(NAME, tls=True)
    command = [*CLIENTS[client], f"https://{NAME}/a"]
    assert host.run(*command, flags=flags("other.example.test")).returncode not in (0, 125)
    assert_untouched(internet, server)
    done = host.run(*command, flags=flags(NAME))
    assert done.stdout == f"GET {NAME} /a\n", done.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_http_client_reaches_a_host_that_has_only_ipv6(host, internet, client):
    internet.web(NAME, PUBLIC6)
    done = host.run(*CLIENTS[client], f"http://{NAME}/a", flags=ALLOW, env=NODE)
    assert done.stdout == f"GET {NAME} /a\n", done.stderr


def test_redirect_does_not_lead_to_another_host(host, internet):
    class Redirect(Web):
        def answer(self):
            self.reply(b"", 302, Location="http://other.example.test/b")

    internet.web(NAME, handler=Redirect)
    other = internet.web("other.example.test", OTHER)
    command = ["curl", "-sSfL", f"http://{NAME}/"]
    assert (host.run(*command, flags=ALLOW).returncode, other.connections) == (6, 0)
    assert host.run(*command, flags=ALLOW + ELSEWHERE).stdout == "GET other.example.test /b\n"


@pytest.fixture
def repository(host):
    path = host.outside / "repository"
    write(path / "README", "cloned")
    git = ["git", "-C", path, "-c", "user.name=A", "-c", "user.email=a@example.test"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "first"]:
        assert host.native(*git, *step).returncode == 0
    return path


def test_git_clones_over_https(host, internet, flags, repository):
    class Git(Web):
        def answer(self):
            first = self.command == "GET"
            body = gzip.decompress(self.body) if self.headers["Content-Encoding"] else self.body
            command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * first, "."]
            answer = subprocess.check_output(command, input=body, cwd=repository)
            kind = f"application/x-git-upload-pack-{'advertisement' if first else 'result'}"
            self.reply(b"001e# service=git-upload-pack\n0000" * first + answer, Content_Type=kind)

    server = internet.web(NAME, tls=True, handler=Git)
    command = ["git", "clone", "-q", f"https://{NAME}/repository", "copy"]
    assert host.run(*command, flags=flags("other.example.test")).returncode == 128
    assert_untouched(internet, server)
    done = host.run(*command, flags=flags(NAME))
    assert (done.stderr, (host.workspace / "copy/README").read_text()) == ("", "cloned")


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_npm_installs_a_package(host, internet, flags):
    manifest = {"name": "@scope/answer", "version": "1.0.0"}

    class Registry(Web):
        def answer(self):
            version = {**manifest, "dist": {"tarball": f"https://{NAME}/answer.tgz"}}
            listing = {**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            files = {"package.json": json.dumps(manifest), "index.js": "module.exports = 42"}
            self.reply(
                tarball(files) if self.path.endswith("tgz") else json.dumps(listing).encode()
            )

    server = internet.web(NAME, tls=True, handler=Registry)
    write(host.workspace / "package.json", "{}")
    settings = ["fetch-retries=0", "audit=false", "fund=false", "update-notifier=false"]
    write(host.workspace / ".npmrc", "\n".join([f"registry=https://{NAME}/", *settings]))
    command = ["npm", "install", "@scope/answer"]
    assert host.run(*command, flags=flags("other.example.test")).returncode == 1
    assert_untouched(internet, server)
    done = host.run(*command, flags=flags(NAME))
    assert done.returncode == 0, done.stderr
    assert (host.workspace / "node_modules/@scope/answer/index.js").exists()


def test_ssh_runs_a_command_on_the_allowed_port(host, internet):
    # In a sandbox, where even a user with no account has a name.
    for name in "key", "host_key":
        assert host.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", name).returncode == 0
    accounts = write(host.outside / "passwd", "guest:x:1234:1234::/:/bin/sh\n")
    settings = [f"AuthorizedKeysFile={host.workspace}/key.pub", "StrictModes=no", "UsePAM=no"]
    sshd = ["/usr/sbin/sshd", "-if", os.devnull, "-h", host.workspace / "host_key"]

    def serve(connection):
        """The server gets an account of its own to log in to, whoever runs the tests."""
        guest = ["unshare", "-m", "--map-user=1234", "--map-group=1234", "--keep-caps"]
        script = ["sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"', accounts]
        options = [f"-o{setting}" for setting in settings]
        subprocess.run([*guest, *script, *sshd, *options], stdin=connection, stdout=connection)

    server = internet.tcp(serve, port=22)
    internet.names[NAME] = [server.socket.getsockname()[0]]
    command = ["ssh", "-ikey", "-oStrictHostKeyChecking=no", f"guest@{NAME}", "tr a-z A-Z"]
    done = host.run(*command, flags=["--allow-host", f"{NAME}:443"], input="hello")
    assert (done.returncode, server.connections) == (255, 0) and "Permission denied" in done.stderr
    done = host.run(*command, flags=["--allow-host", f"{NAME}:22"], input="hello")
    assert (done.returncode, done.stdout) == (0, "HELLO"), done.stderr
