"""What a terminal's methods take, and the requests that it becomes.

The limits are the server's to check, so a zero is sent as zero wherever the protocol can tell that
from nothing.
"""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Union, get_args

from ._options import COUNT_MAX, HasFileno, LaunchOptions, check_names, count, positive_count, text

Feed = Literal["raw", "asciicast"]


@dataclass(frozen=True)
class Key:
    """A key by its name, such as "Enter", "Up", "F5", "C-c" or "M-x", or one character."""

    name: str


@dataclass(frozen=True)
class Paste:
    """Text that goes between paste brackets, if the target has asked for them."""

    text: str


Keystroke = Union[str, bytes, Key, Paste]


class TerminalOptions(LaunchOptions, total=False):
    rows: int
    columns: int
    shared: bool
    id: str | None
    feed: Feed | None
    record: str | os.PathLike[str] | int | HasFileno | None


class PrepareTerminalOptions(TerminalOptions, total=False):
    gate_timeout: float | None


class Region(TypedDict, total=False):
    """Counted from 0. With `rows` or `columns` left out, it reaches the screen's edge."""

    row: int
    column: int
    rows: int
    columns: int


class CaptureOptions(TypedDict, total=False):
    region: Region | None
    cells: bool
    scrollback: int
    raw: int
    svg: bool


class WaitOptions(CaptureOptions, total=False):
    quiet: float | None
    after_revision: int | None
    text: str | None
    pattern: str | None
    exit: bool
    timeout: float | None


def size(rows: int, columns: int) -> dict[str, int]:
    return {"rows": count(rows, "rows"), "columns": count(columns, "columns")}


def duration(seconds: float | None, what: str) -> int | None:
    if seconds is None:
        return None
    if not seconds >= 0:
        raise ValueError(f"{what} must be 0 or more seconds, not {seconds!r}")
    return math.ceil(min(seconds * 1000, COUNT_MAX))


def spec(options: TerminalOptions) -> dict[str, Any]:
    feed = options.get("feed")
    if feed is None and options.get("record") is not None:
        feed = "asciicast"
    if feed is not None and feed not in get_args(Feed):
        raise ValueError(f"feed must be one of {', '.join(get_args(Feed))}, not {feed!r}")
    return {
        "size": size(options.get("rows", 24), options.get("columns", 80)),
        "feed": feed and f"FEED_{feed.upper()}",
        "shared": options.get("shared", False),
        "id": text(options.get("id") or "", "the id"),
    }


def keystroke(given: Keystroke) -> dict[str, object]:
    if isinstance(given, Key):
        return {"key": text(given.name, "the key")}
    if isinstance(given, Paste):
        return {"paste": text(given.text, "the paste")}
    if isinstance(given, str):
        return {"text": given.encode("utf-8", "surrogateescape")}
    if isinstance(given, (bytes, bytearray, memoryview)):
        return {"text": bytes(given)}
    raise TypeError(f"input must be str, bytes, Key or Paste, not {type(given).__name__}")


def _region(region: Region) -> dict[str, int]:
    check_names(region, Region)
    return {
        "row": count(region.get("row", 0), "the region's row"),
        "column": count(region.get("column", 0), "the region's column"),
        "rows": positive_count(region.get("rows"), "the region's rows"),
        "columns": positive_count(region.get("columns"), "the region's columns"),
    }


def view(options: CaptureOptions, known: type = CaptureOptions) -> dict[str, Any]:
    check_names(options, known)
    region = options.get("region")
    return {
        "region": None if region is None else _region(region),
        "cells": options.get("cells", False),
        "scrollback_lines": count(options.get("scrollback", 0), "scrollback"),
        "raw_bytes": count(options.get("raw", 0), "raw"),
        "svg": options.get("svg", False),
    }


def wait(options: WaitOptions) -> dict[str, Any]:
    sought, pattern = options.get("text"), options.get("pattern")
    if sought is not None and pattern is not None:
        raise ValueError("give only one of text and pattern")
    return {
        "view": view(options, WaitOptions),
        "after_revision": options.get("after_revision"),
        "quiet_ms": duration(options.get("quiet"), "quiet"),
        "text": None if sought is None else text(sought, "the text"),
        "pattern": None if pattern is None else text(pattern, "the pattern"),
        "exit": options.get("exit", False),
        "timeout_ms": duration(options.get("timeout"), "timeout"),
    }
