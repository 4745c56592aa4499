"""Runs the benchmarks in the current folder. tools/bench calls this as an ordinary user."""

from __future__ import annotations

import argparse
import os
import platform
from pathlib import Path

import audit
import broker
import bwrap
import detection
import hosts
import launch
import network
import terminal
import undo
from measure import Bench, print_table

SUITES = {
    "launch": launch.figures,
    "bwrap": bwrap.figures,
    "hosts": hosts.figures,
    "broker": broker.figures,
    "undo": undo.figures,
    "terminal": terminal.figures,
    "network": network.figures,
    "audit": audit.figures,
    "secrets": detection.figures,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--rounds", type=int, default=1000, help="runs of each timed command")
    arguments = parser.parse_args()
    for unknown in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown}")

    bench = Bench(Path("bin").resolve(), Path("project").resolve(), arguments.rounds)
    (bench.workspace / ".git").mkdir(parents=True)

    print(
        f"Linux {platform.release()}, {os.cpu_count()} cores, uid {os.geteuid()}, "
        f"{bench.output('bwrap', '--version').strip()}, medians of {bench.rounds} rounds\n"
    )
    print_table(figure for name in arguments.suites or SUITES for figure in SUITES[name](bench))


if __name__ == "__main__":
    main()
