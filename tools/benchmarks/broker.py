"""What the file broker costs, and that the default profile does not pay it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator

from measure import Bench, Figure, compare

OPENS = 10000
UNITS = 8
HEADERS = ["errno", "fcntl", "math", "pthread", "signal", "stdio", "stdlib", "string", "unistd"]
FUNCTION = """
double f{unit}_{n}(const char *text, size_t size)
{{
    char copy[64];
    double sum = 0;

    for (size_t i = 0; i < size; i++) {{
        snprintf(copy, sizeof(copy), "%zu %s", i * {n}, text);
        sum += strlen(copy) % 3 ? sqrt(i + sum) : strtod(copy, NULL) / ({n} + 1);
    }}
    return sum;
}}
"""


def delegated_open(bench: Bench) -> Figure:
    file = bench.workspace / "data" / "file"
    file.parent.mkdir(exist_ok=True)
    file.touch()
    rule = {"path": str(file.parent), "action": "allow", "modifiers": ["recycle"]}
    policy = bench.workspace.parent / "policy.json"
    policy.write_text(json.dumps({"files": [rule]}))

    native = [str(bench.programs / "corral-opens"), str(file), str(OPENS)]
    confined = [bench.corral, "run", "--policy", str(policy), "--", *native]
    rounds = max(3, bench.rounds // 50)
    ratio, brokered, plain = compare(
        lambda: int(bench.output(*confined)) / 1000,
        lambda: int(bench.output(*native)) / 1000,
        rounds,
    )
    return Figure(
        "delegated open, to a native one",
        ratio,
        7,
        f"{brokered:.1f} us and {plain:.1f} us, in {rounds} rounds of {OPENS}",
    )


def write_project(bench: Bench) -> None:
    includes = "".join(f"#include <{header}.h>\n" for header in HEADERS)
    for unit in range(UNITS):
        functions = "".join(FUNCTION.format(unit=unit, n=n) for n in range(25))
        (bench.workspace / f"unit{unit}.c").write_text(includes + functions)
    (bench.workspace / "main.c").write_text("int main(void) { return 0; }\n")
    (bench.workspace / "Makefile").write_text(
        "CFLAGS = -O2 -g\nLDLIBS = -lm\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"
    )


def explained_build(bench: Bench) -> Figure:
    def seconds(*command: str) -> float:
        start = time.monotonic()
        bench.output(*command, "make", "--always-make")
        return time.monotonic() - start

    write_project(bench)
    rounds = max(3, bench.rounds // 50)
    ratio, explained, plain = compare(
        lambda: seconds(bench.corral, "run", "--explain", "--"), seconds, rounds
    )
    return Figure(
        "C build with --explain, to no sandbox",
        ratio,
        1.1,
        f"{explained:.2f} s and {plain:.2f} s, in {rounds} rounds",
    )


def trapping_filters(bench: Bench) -> Figure:
    """Only a second filter can trap a call, since the one that every target has only refuses."""

    def filters(*command: str) -> int:
        return int(
            bench.output(*command, "grep", "Seccomp_filters", "/proc/self/status").split()[1]
        )

    outside = filters()
    default = filters(bench.corral, "run", "--") - outside - 1
    explained = filters(bench.corral, "run", "--explain", "--") - outside - 1
    return Figure(
        "filters that trap file calls, by default", default, 0, f"{explained} with --explain"
    )


def figures(bench: Bench) -> Iterator[Figure]:
    for measure in (delegated_open, explained_build, trapping_filters):
        yield measure(bench)
