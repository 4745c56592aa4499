"""corral-bwrap beside bubblewrap: on the options that real callers give, and under the callers."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from launch import TRUE
from measure import Bench, Figure, medians
from network import srt_settings

# Where `apart` puts the current folder.
HERE = Path("/var/tmp", Path.cwd().name)
MARK = "replay-this"

# A caller's sockets, placeholders and descriptors last only as long as its call, so its options are
# replayed from within that call. Its probes are passed on.
RECORDER = """#!/bin/bash
[[ $* == *{mark}* ]] || exec {theirs} "$@"
options=()
while [[ $1 != -- ]]; do options+=("$1"); shift; done
exec {race} {rounds} {ours} "${{options[@]}}" {true} ';' {theirs} "${{options[@]}}" {true}
"""


def apart(bench: Bench, *command: str) -> str:
    inside = ["env", "-C", str(HERE / "callers/project"), *command]
    return bench.output("env", "-C", str(Path.cwd()), "benchmarks/apart", *inside)


def furnish(bench: Bench) -> None:
    for folder in ("ours", "theirs", "recorder", "project", "codex"):
        Path("callers", folder).mkdir(parents=True)
    bench.output("git", "init", "-q", str(Path("callers/project").resolve()))

    ours, theirs = HERE / "bin/corral-bwrap", shutil.which("bwrap") or "/usr/bin/bwrap"
    Path("callers/ours/bwrap").symlink_to(ours)
    Path("callers/theirs/bwrap").symlink_to(theirs)
    words = {"ours": ours, "theirs": theirs, "race": HERE / "bin/corral-race", "true": TRUE}
    quoted = {name: shlex.quote(str(word)) for name, word in words.items()}
    recorder = Path("callers/recorder/bwrap")
    recorder.write_text(RECORDER.format(mark=MARK, rounds=bench.rounds, **quoted))
    recorder.chmod(0o755)


def with_bwrap(which: str, *command: str) -> list[str]:
    path = f"PATH={HERE}/callers/{which}:{os.environ['PATH']}"
    return ["/usr/bin/env", path, f"CODEX_HOME={HERE}/callers/codex", *command]


def measure(bench: Bench, name: str, caller: Sequence[str]) -> Iterator[Figure]:
    ours, theirs = medians(apart(bench, *with_bwrap("recorder", *caller, TRUE, MARK)))
    detail = f"{ours:.2f} ms and {theirs:.2f} ms"
    yield Figure(f"{name}'s options, to bubblewrap", ours / theirs, 0.7, detail)

    rounds = max(3, bench.rounds // 20)
    both = [*with_bwrap("ours", *caller, TRUE), ";", *with_bwrap("theirs", *caller, TRUE)]
    ours, theirs = medians(apart(bench, str(HERE / "bin/corral-race"), str(rounds), *both))
    detail = f"{ours:.0f} ms and {theirs:.0f} ms, in {rounds} rounds"
    yield Figure(f"{name} end to end, to bubblewrap", ours / theirs, None, detail)


def figures(bench: Bench) -> Iterator[Figure]:
    furnish(bench)
    peers = HERE / "peers/node_modules/.bin"
    settings = HERE / srt_settings(bench, 80).name

    yield from measure(bench, "Codex", [f"{peers}/codex", "sandbox", "-P", ":workspace", "--"])
    yield from measure(bench, "srt", [f"{peers}/srt", "--settings", str(settings), "--"])
