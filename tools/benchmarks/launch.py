"""A cold launch of `true`, beside bubblewrap with the same mounts, and the memory that it takes."""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Iterator

from measure import Bench, Figure, children, memory_kb

TRUE = "/usr/bin/true"
MEMORY_ROUNDS = 21


def bubblewrap_like(bench: Bench) -> list[str]:
    """Options that give bubblewrap the mounts of Corral's plan.

    It is spared the rest: the generated files in /etc, a seccomp filter, Landlock and any checks.
    Its --dev makes the same devices and /dev/pts, and a /dev/shm that is not a mount.
    """
    plan = json.loads(bench.output(bench.corral, "policy", "show", "--plan", "--json"))
    bwrap = shutil.which("bwrap") or "/usr/bin/bwrap"
    options = [bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--dev", "/dev"]

    for entry in plan["entries"]:
        kind, path = entry["kind"], entry["path"]
        if path.startswith("/dev/"):
            continue
        if kind == "bind":
            options += ["--bind" if entry["writable"] else "--ro-bind", path, path]
        elif kind == "link":
            options += ["--symlink", entry["target"], path]
        elif kind in ("tmpfs", "proc"):
            options += [f"--{kind}", path]
        elif kind not in ("folder", "file"):
            raise SystemExit(f"bubblewrap has no match for the {kind} at {path}")
    return [*options, "--remount-ro", "/", "--chdir", str(bench.workspace)]


def resident_kb(bench: Bench) -> tuple[int, int]:
    with subprocess.Popen(
        [bench.corral, "run", "--", "sh", "-c", "echo; exec cat"],
        cwd=bench.workspace,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as run:
        assert run.stdout
        run.stdout.readline()
        supervisor, trampoline = (
            memory_kb(pid, "status", "VmHWM") for pid in (run.pid, *children(run.pid))
        )
    return supervisor, trampoline


def memory(bench: Bench) -> Figure:
    """How many pages come with each fault depends on where the libraries land, so it varies."""
    runs = sorted((resident_kb(bench) for _ in range(MEMORY_ROUNDS)), key=sum)
    supervisor, trampoline = runs[MEMORY_ROUNDS // 2]
    return Figure(
        "supervisor and trampoline, peak RSS in MB",
        (supervisor + trampoline) * 1024 / 1e6,
        4,
        f"{supervisor} KiB and {trampoline} KiB; {sum(runs[0])} to {sum(runs[-1])} KiB in all",
    )


def figures(bench: Bench) -> Iterator[Figure]:
    corral, bwrap, plain = bench.race(
        [bench.corral, "run", "--", TRUE], [*bubblewrap_like(bench), TRUE], [TRUE]
    )
    yield Figure(
        "cold launch, to bubblewrap",
        corral / bwrap,
        0.8,
        f"{corral:.2f} ms and {bwrap:.2f} ms; no sandbox {plain:.2f} ms",
    )
    yield memory(bench)
