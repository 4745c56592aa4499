"""What the benchmarks share: the workspace, timing against a peer, and the table of figures."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bench:
    programs: Path
    workspace: Path
    rounds: int

    @property
    def corral(self) -> str:
        return str(self.programs / "corral")

    def output(self, *command: str) -> str:
        # Standard input is /dev/null and the others are pipes, as under an agent or in CI.
        done = subprocess.run(
            command, cwd=self.workspace, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
        return done.stdout

    def race(self, *commands: Sequence[str]) -> list[float]:
        """The median time of each command in milliseconds, from interleaved runs."""
        words = [word for command in commands for word in (*command, ";")][:-1]
        return medians(self.output(str(self.programs / "corral-race"), str(self.rounds), *words))


def medians(samples: str) -> list[float]:
    """Turns lines of "CONTESTANT MICROSECONDS" into each one's median in milliseconds."""
    times: dict[int, list[int]] = {}
    for line in samples.splitlines():
        which, microseconds = map(int, line.split())
        times.setdefault(which, []).append(microseconds)
    return [statistics.median(times[which]) / 1000 for which in sorted(times)]


def compare(
    ours: Callable[[], float], peers: Callable[[], float], rounds: int
) -> tuple[float, float, float]:
    """The median ratio within a round, which a slow spell does not move, and each median time."""
    pairs = [(ours(), peers()) if i % 2 else (peers(), ours())[::-1] for i in range(rounds)]
    return (
        statistics.median(a / b for a, b in pairs),
        statistics.median(a for a, _ in pairs),
        statistics.median(b for _, b in pairs),
    )


def memory_kb(pid: int, file: str, key: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key + ":"))


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    goal: float | None
    detail: str
    higher_is_better: bool = False

    @property
    def verdict(self) -> str:
        if self.goal is None:
            return ""
        met = self.value >= self.goal if self.higher_is_better else self.value <= self.goal
        return "met" if met else "MISSED"


def print_table(figures: Iterable[Figure]) -> None:
    print(f"{'measure':<42}{'result':>7}{'goal':>9}  {'':<7}detail")
    for figure in figures:
        sign = ">=" if figure.higher_is_better else "<="
        goal = "" if figure.goal is None else f"{sign} {figure.goal:g}"
        print(
            f"{figure.name:<42}{figure.value:>7.2f}{goal:>9}  {figure.verdict:<7}{figure.detail}",
            flush=True,
        )
