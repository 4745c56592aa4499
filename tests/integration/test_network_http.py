"""Claimed names, HTTP rules and interception, with real clients and servers."""

import filecmp
import os
import shutil
import ssl
import threading

import pytest
from harness import HANG, write
from internet import Web

NAME = "api.example.test"
RULES = [
    {"path": "/public"},
    {"path": "/public/admin", "action": "deny"},
    {"path": "/upload", "methods": ["PUT"]},
]
CURL = ["curl", "-sS", "--path-as-is"]

# Connects `stream` to the URL that is its argument. Its checks are those of Python 3.13.
CONNECT = """
import socket, ssl, sys
scheme, name = sys.argv[1].split("://")
stream = socket.create_connection((name, 443 if scheme == "https" else 80))
if scheme == "https":
    context = ssl.create_default_context()
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    stream = context.wrap_socket(stream, server_hostname=name, suppress_ragged_eofs=False)
reader = stream.makefile("rb")
"""
SEND = CONNECT + "stream.sendall(sys.stdin.buffer.read()); sys.stdout.buffer.write(reader.read())"


def request(line, *fields):
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {NAME}", *fields, "", ""])


def allowing(host, **rule):
    return host.policy({"network": {"rules": [{"host": NAME, "action": "allow", **rule}]}})


class Site:
    """A host that has RULES, over plain HTTP or intercepted TLS."""

    def __init__(self, host, internet, scheme):
        self.host, self.internet, self.tls = host, internet, scheme == "https"
        self.url = f"{scheme}://{NAME}"
        self.flags = allowing(host, http=RULES, intercept=self.tls)
        host.env["SSL_CERT_FILE"] = str(internet.authority)

    def serve(self, handler=Web):
        return self.internet.web(NAME, tls=self.tls, handler=handler)

    def curl(self, *arguments):
        words = [self.url + word if word.startswith("/") else word for word in arguments]
        return self.host.run(*CURL, *words, flags=self.flags)

    def python(self, source, **options):
        return self.host.python(source, self.url, flags=self.flags, **options)


@pytest.fixture(params=["http", "https"])
def site(request, host, internet):
    return Site(host, internet, request.param)


@pytest.fixture
def secure_site(host, internet):
    return Site(host, internet, "https")


def test_another_server_name_is_refused(host, internet):
    server = internet.web(NAME, tls=True)
    command = [*CURL, "-k", "--connect-to", f"::{NAME}:"]
    done = host.run(*command, "https://other.example.test/", flags=allowing(host))
    assert (done.returncode, server.requests) == (35, []) and "access denied" in done.stderr
    done = host.run(*command, f"https://{NAME}/", flags=allowing(host))
    assert done.stdout == f"GET {NAME} /\n"


def test_another_host_header_is_refused_on_a_kept_connection(host, internet):
    server = internet.web(NAME)
    second = ["--next", "-H", "Host: other.example.test", f"http://{NAME}/b"]
    done = host.run(*CURL, f"http://{NAME}/a", *second, flags=allowing(host))
    assert (server.connections, server.requests) == (1, [f"GET {NAME} /a"])
    denial = done.stdout.splitlines()[1]
    assert denial.startswith("corral: ") and "other.example.test" in denial


def test_rules_narrow_by_method_and_normalised_path(site):
    server = site.serve()
    allowed = ["/public/a?q=1", "/x/..//%70ublic/b", "/public/@scope%2fname"]
    denied = ["/publicity", "/public/%2e%2e/x", "/public/admin%2fx", "/public/admin;x", "/upload"]
    refused = ["/public/..%2fx", "/public/..;/x"]
    report = ["-w", "%{stderr}%{http_code} "]
    done = site.curl(*report, *allowed, *denied, *refused, "--next", *report, "-sXPUT", "/upload")
    assert done.stderr.split() == ["200"] * 3 + ["403"] * 5 + ["400"] * 2 + ["200"]
    paths = [line.split()[2] for line in server.requests]
    assert paths == ["/public/a?q=1", "/public/b", "/public/@scope%2Fname", "/upload"]
    assert done.stdout.count("corral: ") == 7


def test_pipelined_denial_comes_in_its_turn(site):
    server = site.serve()
    lines = ["GET /public/a", "GET /public/b", "GET /private", "GET /public/c"]
    done = site.python(SEND, input="".join(map(request, lines)))
    statuses = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("HTTP/")]
    assert (statuses, len(server.requests), done.stderr) == (["200", "200", "403"], 2, "")


def test_ambiguous_framing_is_refused_and_recorded(host, internet):
    server = internet.web(NAME)
    command = ["python3", "-c", SEND, f"http://{NAME}"]
    fields = ["Connection: close", "Content-Length: 0"]
    text = request("POST /", *fields, "Transfer-Encoding: chunked")
    done, report = host.report(*command, flags=allowing(host), input=text)
    assert done.stdout.startswith("HTTP/1.1 400 ") and server.requests == []
    assert "gives its length in more than one way" in str(report)
    done = host.run(*command, flags=allowing(host), input=request("POST /", *fields))
    assert done.stdout.startswith("HTTP/1.1 200 ")


def test_large_bodies_arrive_whole_and_the_next_request_is_judged(site):
    class Echo(Web):
        def answer(self):
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for start in range(0, len(self.body) + 100_000, 100_000):
                chunk = self.body[start : start + 100_000]
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    server = site.serve(Echo)
    (site.host.workspace / "sent").write_bytes(os.urandom(3_000_000))
    upload = ["-Tsent", "-H", "Expect: 100-continue", "--expect100-timeout", str(HANG), "-oback"]
    done = site.curl(*upload, "/upload", "--next", "-s", "/private")
    assert filecmp.cmp(site.host.workspace / "sent", site.host.workspace / "back", shallow=False)
    assert done.stdout.startswith("corral: ") and server.connections == 1


def test_events_arrive_before_the_response_ends(site):
    seen = threading.Event()

    class Events(Web):
        def answer(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n1\n")
            seen.wait(HANG)
            self.wfile.write(b"2\n")
            self.close_connection = True

    site.serve(Events)
    curl = site.host.start(*CURL, "-N", f"{site.url}/public", flags=site.flags)
    assert curl.stdout.readline() == "1\n"
    seen.set()
    assert curl.stdout.read() == "2\n"


def test_websocket_carries_anything_once_the_server_agrees(site):
    class Socket(Web):
        def answer(self):
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True

    site.serve(Socket)
    talk = "stream.sendall(sys.stdin.buffer.read()); print([reader.readline() for _ in range(4)])"
    fields = ["Connection: Upgrade", "Upgrade: websocket"]
    done = site.python(CONNECT + talk, input=request("GET /public", *fields) + "\x01frame\n")
    assert "FRAME" in done.stdout, done.stderr
    done = site.python(CONNECT + talk, input=request("GET /private", *fields) + "\x01frame\n")
    assert "403 Forbidden" in done.stdout


def test_rules_need_interception_to_allow_tls(host, internet):
    server = internet.web(NAME, tls=True)
    command = [*CURL, "-k", f"https://{NAME}/public"]
    done, report = host.report(*command, flags=allowing(host, http=RULES))
    assert (done.returncode, server.requests) == (35, []) and "`intercept`" in str(report)


@pytest.mark.parametrize("cause", ["hostname mismatch", "unable to get local issuer"])
def test_unproven_server_gets_no_request(secure_site, host, internet, cause):
    server = internet.web(NAME, tls="other.example.test" if "hostname" in cause else True)
    if "issuer" in cause:
        del host.env["SSL_CERT_FILE"]
    done = secure_site.curl("-i", "/public")
    assert done.stdout.startswith("HTTP/1.1 502 ") and cause in done.stdout
    assert server.requests == []


def test_chain_is_followed_to_a_root_in_a_hashed_folder(secure_site, host, internet):
    def signed(name, issuer, extension):
        signer = ["-CA", issuer, "-CAkey", issuer.with_suffix(".key")]
        return internet.world.certificate(name, *signer, "-addext", extension)

    middle = signed("middle", internet.authority, "keyUsage=keyCertSign")
    leaf = signed("chained", middle, f"subjectAltName=DNS:{NAME}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    chain = write(host.outside / "chain", leaf.read_text() + middle.read_text())
    context.load_cert_chain(chain, leaf.with_suffix(".key"))
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    internet.tls_context = lambda name: context
    secure_site.serve()

    shutil.copy(internet.authority, host.outside)
    assert host.native("openssl", "rehash", host.outside).returncode == 0
    del host.env["SSL_CERT_FILE"]
    host.env["SSL_CERT_DIR"] = str(host.outside)
    assert secure_site.curl("/public").stdout == f"GET {NAME} /public\n"


@pytest.mark.parametrize("polite", [True, False])
def test_client_can_tell_whether_tls_was_cut_short(secure_site, polite):
    class Unframed(Web):
        def answer(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nso far")
            self.close_connection = True
            if polite:
                self.connection.unwrap()

    secure_site.serve(Unframed)
    done = secure_site.python(SEND, input=request("GET /public"))
    assert done.stdout.endswith("so far") == polite
    assert ("EOF" in done.stderr) != polite, done.stderr
