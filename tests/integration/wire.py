"""A bare host for `corral serve`: frames and messages, with nothing of a client's own in between."""

import importlib
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import CORRAL, HANG

PROTO = Path(__file__).parents[2] / "proto"

with tempfile.TemporaryDirectory() as generated:
    schemas = [f"corral/{schema.name}" for schema in PROTO.glob("corral/*.proto")]
    subprocess.run(["protoc", f"--python_out={generated}", *schemas], cwd=PROTO, check=True)
    sys.path.insert(0, generated)
    pb = importlib.import_module("corral.protocol_pb2")
    records = importlib.import_module("corral.records_pb2")
    sys.path.remove(generated)


def varint(number):
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def frame(body):
    return varint(len(body)) + body


def command(*argv, **fields):
    return {"argv": [str(word).encode() for word in argv], **fields}


def kind(reply):
    """The kind of an error reply as a word, or None if it is no error."""
    if reply.WhichOneof("body") != "error":
        return None
    return records.ErrorKind.Name(reply.error.kind).removeprefix("ERROR_KIND_").lower()


def outcome(result):
    return records.Outcome.Name(result.outcome).removeprefix("OUTCOME_").lower()


class Peer:
    """One connection. What is read while looking for something else is kept for later."""

    def __init__(self, connected, server=None):
        connected.settimeout(HANG)
        self.socket = connected
        self.server = server
        self.stream = connected.makefile("rb")
        self.last_id = 0
        self.unread = []

    @classmethod
    def spawn(cls, host, hello=True, under=(), **options):
        ours, theirs = socket.socketpair()
        with theirs:
            fd = theirs.fileno()
            server = host.spawn(*under, CORRAL, "serve", "--fd", fd, pass_fds=[fd], **options)
        peer = cls(ours, server)
        if hello:
            peer.greet()
        return peer

    def greet(self):
        self.welcome = self.call(hello={"version": 1}).welcome
        assert self.welcome.version == 1
        return self

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, fds=(), **body):
        self.last_id += 1
        request = pb.Request(**{"id": self.last_id, **body})
        data = frame(request.SerializeToString())
        if fds:
            data = data[socket.send_fds(self.socket, [data], fds) :]
        if data:
            self.socket.sendall(data)
        return request.id

    def read(self):
        """The next message from the server, or None at the end of the stream."""
        length = shift = 0
        while byte := self.stream.read(1):
            length |= (byte[0] & 0x7F) << shift
            shift += 7
            if byte[0] < 0x80:
                return pb.Reply.FromString(self.stream.read(length))
        return None

    def find(self, matches):
        for index, reply in enumerate(self.unread):
            if matches(reply):
                return self.unread.pop(index)
        while not matches(reply := self.read() or self.fail()):
            self.unread.append(reply)
        return reply

    def fail(self):
        raise EOFError(f"the server hung up, after {self.unread}")

    def reply(self, request):
        return self.find(lambda reply: reply.id == request)

    def call(self, **body):
        return self.reply(self.send(**body))

    def event(self, name, execution):
        def matches(reply):
            return reply.HasField(name) and getattr(reply, name).execution == execution

        return getattr(self.find(matches), name)

    def open_session(self, **fields):
        reply = self.call(open_session=fields)
        assert reply.HasField("session"), reply
        return reply.session.id

    def start(self, command, fds=(), **fields):
        """Prepares and commits, and returns the execution."""
        execution = self.send(prepare={"command": command, "commit": True, **fields}, fds=fds)
        reply = self.reply(execution)
        assert reply.HasField("prepared"), reply
        return execution

    def finish(self, execution):
        """Takes all of an execution's output. Returns the result, its stdout and its stderr."""
        output = {pb.STREAM_STDOUT: bytearray(), pb.STREAM_STDERR: bytearray()}

        def is_ours(reply):
            name = reply.WhichOneof("body")
            return name in ("output", "finished") and getattr(reply, name).execution == execution

        while not (reply := self.find(is_ours)).HasField("finished"):
            stream, data = reply.output.stream, reply.output.data
            output[stream] += data
            self.send(acknowledge={"execution": execution, "stream": stream, "bytes": len(data)})
        return reply.finished.result, *map(bytes, output.values())

    def sh(self, script, **fields):
        return self.finish(self.start(command("sh", "-c", script), **fields))
