"""How one piece of logic serves both faces.

An operation is a generator that yields a Pause wherever it has to wait. `drive` sits out each pause
in the calling thread, and `drive_async` on the event loop. Whatever interrupts a pause, be it
KeyboardInterrupt or a task's cancellation, is thrown into the generator so that it can undo its
work.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Generator
from typing import Callable, NamedTuple, TypeVar

T = TypeVar("T")


class Bell:
    """Rung when something has changed. It takes no lock, so any thread may ring at any time."""

    def __init__(self) -> None:
        self.listeners: set[Callable[[], None]] = set()

    def ring(self) -> None:
        for listener in self.listeners.copy():
            listener()


class Pause(NamedTuple):
    bell: Bell
    is_over: Callable[[], object]
    seconds: float | None


Steps = Generator[Pause, None, T]


def until(bell: Bell, is_over: Callable[[], object], timeout: float | None = None) -> Steps[bool]:
    """Returns False if the time ran out first."""
    start = time.monotonic()
    while not is_over():
        left = None if timeout is None else timeout - (time.monotonic() - start)
        if left is not None and left <= 0:
            return False
        yield Pause(bell, is_over, left and min(left, threading.TIMEOUT_MAX))
    return True


def _sit_out(pause: Pause) -> None:
    # Unlike threading.Event, this cannot be left locked by a KeyboardInterrupt.
    rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def listener() -> None:
        rings.put(None)

    try:
        pause.bell.listeners.add(listener)
        if not pause.is_over():
            with contextlib.suppress(queue.Empty):
                rings.get(timeout=pause.seconds)
    finally:
        pause.bell.listeners.discard(listener)


async def _sit_out_async(pause: Pause) -> None:
    import asyncio  # It is slow to import, and a blocking host has no use for it.

    loop, rung = asyncio.get_running_loop(), asyncio.Event()

    def listener() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(rung.set)

    timer = None if pause.seconds is None else loop.call_later(pause.seconds, rung.set)
    try:
        pause.bell.listeners.add(listener)
        if not pause.is_over():
            await rung.wait()
    finally:
        pause.bell.listeners.discard(listener)
        if timer:
            timer.cancel()


def drive(steps: Steps[T]) -> T:
    try:
        pause = next(steps)
        while True:
            try:
                _sit_out(pause)
            except BaseException as interruption:
                pause = steps.throw(interruption)
            else:
                pause = next(steps)
    except StopIteration as stop:
        value: T = stop.value
        return value
    finally:
        steps.close()


async def drive_async(steps: Steps[T]) -> T:
    try:
        pause = next(steps)
        while True:
            try:
                await _sit_out_async(pause)
            except BaseException as interruption:
                pause = steps.throw(interruption)
            else:
                pause = next(steps)
    except StopIteration as stop:
        value: T = stop.value
        return value
    finally:
        steps.close()
