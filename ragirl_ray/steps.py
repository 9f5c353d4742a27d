"""Which step a long fit is on, and how many are left, shown on the standard error.

Work marks its steps with `step` or `counted`, which do nothing unless a caller is `showing` them.
"""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from rich.live import Live
from rich.text import Text

from ragirl_ray.terminal import Terminal, printable

QUIET_SECONDS = 5.0  # before anything is shown, and between two lines in a log
REFRESH_SECONDS = 0.25

Item = TypeVar("Item")


@dataclass(eq=False)
class _Step:
    name: str
    number: int  # from 1
    total: int

    def __str__(self) -> str:
        return f"{self.name} ({self.number:,} of {self.total:,})" if self.total > 1 else self.name


class _Display:
    """On a terminal, one line that is redrawn and then erased. In a log, a line for a new step."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []  # outermost first
        self.console, self.over = Terminal(stderr=True), threading.Event()

    def watch(self) -> None:
        """Runs in a thread of its own, since one step may take minutes."""
        began, written = time.monotonic(), ""

        def line(place: str) -> str:
            minutes, seconds = divmod(int(time.monotonic() - began), 60)
            return f"[{minutes}:{seconds:02}] {place}"

        if self.over.wait(QUIET_SECONDS):
            return
        if self.console.is_interactive and not self.console.is_jupyter:
            alone = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
            with Live(console=self.console, transient=True, **alone) as live:  # type: ignore[arg-type]
                while not self.over.wait(REFRESH_SECONDS):
                    live.update(Text(line(self._place)), refresh=True)
            return
        while not self.over.is_set():
            if (place := self._place) != written:
                self.say(line(written := place))
            self.over.wait(QUIET_SECONDS)

    def say(self, text: str) -> None:
        with suppress(OSError, ValueError):  # a stream that was closed must not end the fit
            if self.console.is_interactive and not self.console.is_jupyter:
                self.console.print(text, soft_wrap=True)
            elif sys.stderr:
                print(printable(text), file=sys.stderr, flush=True)

    @property
    def _place(self) -> str:
        return " > ".join(" ".join(str(each).split()) for each in self.steps.copy() if each.name)


_SHOWN: ContextVar[_Display | None] = ContextVar("shown", default=None)


@contextmanager
def showing() -> Iterator[None]:
    display = _Display()
    token, thread = _SHOWN.set(display), threading.Thread(target=display.watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        _SHOWN.reset(token)
        display.over.set()
        thread.join()


def say(text: str) -> None:
    """A line that stays, above the one that shows the step."""
    if display := _SHOWN.get():
        display.say(text)


@contextmanager
def step(name: str, number: int = 1, total: int = 1) -> Iterator[None]:
    """One without a name is not shown."""
    steps, own = display.steps if (display := _SHOWN.get()) else [], _Step(name, number, total)
    steps.append(own)
    try:
        yield
    finally:
        steps.remove(own)


def counted(items: Collection[Item], name: Callable[[Item], str] = str) -> Iterator[Item]:
    """Each is a step, until the next is asked for."""
    for number, item in enumerate(items, 1):
        with step(name(item), number, len(items)):
            yield item
