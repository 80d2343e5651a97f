"""Put off Ctrl-C and SIGTERM until work that cannot be repeated is safe.

A `stopping_point` block marks where a signal may take effect: at the end of the outermost one.
Inside it, signals act at once until `postpone` says that there is something to lose. Python gives
signals to the main thread alone, so in any other none of this does anything.
"""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

_ECHO_SECONDS = 1.0  # launchers such as `timeout` pass on a signal that the process also gets


class _Killed(SystemExit):
    """A signal that has no handler, and so ends the process."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


@dataclass
class _Block:
    """The outermost block's state."""

    handlers: dict[int, Any] = field(default_factory=dict)  # the program's own
    stop: BaseException | None = None  # what the first signal would have raised
    since: float = 0.0

    def handle(self, number: int, frame: FrameType | None) -> None:
        try:
            if self.handlers[number] is signal.SIG_DFL:
                raise _Killed(number)
            self.handlers[number](number, frame)
        except (KeyboardInterrupt, SystemExit) as stop:
            is_first = self.stop is None
            if not isinstance(self.stop, SystemExit):
                self.stop = stop
            if is_first:
                self.since = time.monotonic()
                # Not print: the signal may arrive in the middle of one, or have closed the pipe.
                with suppress(OSError):
                    os.write(2, b"\nStopping once the work is safe; a second Ctrl-C may lose it.\n")
            elif time.monotonic() - self.since >= _ECHO_SECONDS:
                raise


class _Thread(threading.local):
    block: _Block | None = None


_here = _Thread()


@contextmanager
def stopping_point() -> Iterator[None]:
    """A signal that was postponed takes effect when the outermost of these blocks ends."""
    if _here.block is not None:
        yield
        return
    block = _here.block = _Block()
    try:
        yield
    finally:
        _here.block = None
        for number, handler in block.handlers.items():
            signal.signal(number, handler)
        if isinstance(block.stop, _Killed):
            signal.raise_signal(block.stop.number)
    if block.stop is not None:
        raise block.stop


def postpone() -> None:
    """From here to the stopping point, a first signal waits. A second does not."""
    block = _here.block
    if block is None or threading.current_thread() is not threading.main_thread():
        return
    for number in {signal.SIGINT, signal.SIGTERM} - set(block.handlers):
        if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
            block.handlers[number] = handler
            signal.signal(number, block.handle)


def is_asked_to_stop() -> bool:
    """Whether a signal is waiting, so that a loop should end early."""
    return _here.block is not None and _here.block.stop is not None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A block that one signal does not cut short."""
    with stopping_point():
        postpone()
        yield


def without_loss[T](work: Callable[[], T], rescue: Callable[[T], object]) -> T:
    """Do work whose outcome a postponed signal would otherwise destroy.

    Unless a caller has a stopping point of its own, Ctrl-C is answered by returning the outcome,
    and a signal that ends the program waits for `rescue`.
    """
    is_outermost = _here.block is None
    with stopping_point():
        outcome = work()
        if is_outermost and (block := _here.block) is not None:
            if isinstance(block.stop, KeyboardInterrupt):
                block.stop = None
            elif block.stop is not None:
                rescue(outcome)
    return outcome
