"""A terminal of `corral serve`, driven over the bare protocol."""

import pytest
from wire import command, word

LONGEST_WAIT_MS = 30_000


def key(name):
    return {"key": name}


def paste(text):
    return {"paste": text}


def keystroke(given):
    """Text and bytes go as they are. Anything else is from key() or paste()."""
    if isinstance(given, str):
        given = given.encode()
    return {"text": given} if isinstance(given, bytes) else given


class Terminal:
    """Each call must succeed. For one that may not, give request() to the peer."""

    def __init__(self, peer, id, execution=None):
        self.peer = peer
        self.id = id
        self.execution = execution

    @classmethod
    def start(cls, peer, *argv, terminal=None, env=(), **fields):
        """`terminal` is a TerminalSpec, and the other fields are those of Prepare."""
        spec = command(*argv, env=env, terminal=terminal or {})
        reply = peer.call(prepare={"command": spec, "commit": True, **fields})
        assert reply.HasField("prepared"), reply
        return cls(peer, reply.prepared.terminal, reply.id)

    def request(self, name, **fields):
        return {name: {"terminal": self.id, **fields}}

    def call(self, name, answer, **fields):
        reply = self.peer.call(**self.request(name, **fields))
        assert reply.HasField(answer), reply
        return getattr(reply, answer)

    def send(self, *keystrokes):
        return self.call("send_to_terminal", "sent", input=list(map(keystroke, keystrokes)))

    def capture(self, **view):
        return self.call("capture_terminal", "screen", view=view)

    def resize(self, rows, columns):
        return self.call("resize_terminal", "screen", size={"rows": rows, "columns": columns})

    def wait(self, **fields):
        return self.call("wait_for_terminal", "screen", **{"timeout_ms": LONGEST_WAIT_MS, **fields})

    def expect(self, pattern, **fields):
        """The screen, once it shows the pattern."""
        screen = self.wait(pattern=pattern, **fields)
        assert word(screen, "wait_end") == "matched", "\n".join([pattern, *screen.lines])
        return screen

    def end(self, **fields):
        return self.call("end_terminal", "result", **fields)


@pytest.fixture
def driver(servers):
    """A peer that has asked for terminals."""
    return servers.spawn(hello=False).greet(terminals=True)
