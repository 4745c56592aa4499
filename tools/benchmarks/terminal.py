"""From sending one key until a capture shows it, beside tmux's send-keys and capture-pane."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack

from measure import Bench, Figure, medians

# The kernel's echo is off, so a key shows only once cat has read it and written it back.
ECHO = ["sh", "-c", "stty raw -echo; printf '>'; exec cat"]


def race(bench: Bench) -> list[float]:
    socket = str(bench.workspace.with_name("tmux.socket"))
    tmux = ["tmux", "-f", "/dev/null", "-S", socket]
    session = ["new-session", "-d", "-x", "80", "-y", "24", "-s"]

    with ExitStack() as stack:
        terminal = bench.output(bench.corral, "term", "start", "--", *ECHO).strip()
        stack.callback(bench.output, bench.corral, "term", "end", terminal)
        bench.output(*tmux, "set", "-g", "status", "off", ";", *session, "commands", *ECHO)
        stack.callback(bench.output, *tmux, "kill-server")
        bench.output(*tmux, *session, "control", *ECHO)

        keys = str(bench.programs / "corral-keys")
        samples = bench.output(keys, str(bench.rounds), bench.corral, terminal, socket, *ECHO)
    return medians(samples)


def figures(bench: Bench) -> Iterator[Figure]:
    library, tmux, commands, control = race(bench)
    for name, ours, theirs, goal in [
        ("key to capture, to tmux's commands", library, tmux, 0.2),
        ("the same by `corral term`", commands, tmux, None),
        ("key to capture, to tmux's control mode", library, control, None),
    ]:
        yield Figure(name, ours / theirs, goal, f"{ours:.3f} ms and {theirs:.3f} ms")
