"""A line at the foot of a terminal, with the time that a command has taken and what it is doing."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from arcuate.assets.core import progress

QUIET_SECONDS = 1  # a command that is quicker shows none


@contextmanager
def status_line() -> Iterator[None]:
    """A log file gets none. Nor does a command whose output is piped, since that may come back to the terminal."""
    if not sys.stderr.isatty() or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    started = time.monotonic()

    def line() -> Text:
        seconds = int(time.monotonic() - started)
        words = f"{seconds // 60}:{seconds % 60:02} {progress.in_words() or 'working'}"
        return Text(words if seconds >= QUIET_SECONDS else "", style="dim", no_wrap=True, overflow="ellipsis")

    console = Console(file=sys.stderr, soft_wrap=True)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=sys.stdout.isatty()):
        console.show_cursor()  # or a process that is killed leaves it hidden
        yield
