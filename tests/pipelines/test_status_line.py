"""The line that a terminal shows while a command works."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

SHOW_CURSOR, HIDE_CURSOR = b"\x1b[?25h", b"\x1b[?25l"
# It goes on once the test has seen its line, so nothing here depends on the machine's speed.
WORK = """
from arcuate.assets.core import progress
from arcuate.pipelines.status_line import status_line

with status_line(), progress.doing("raw_rnfl"):
    for name in progress.counted("ab", 2, "files read"):
        print(name, "[red]")
    with progress.doing("publication"):
        input()
"""


def on_a_terminal(stdout, until):
    """What the terminal is shown by the time that it has shown `until`; or else by the end."""
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": terminal}
    with subprocess.Popen([sys.executable, "-c", WORK], env=os.environ | {"TERM": "xterm"}, **pipes) as work:
        os.close(terminal)
        shown = b""
        if not until:
            work.communicate(b"\n")
        with suppress(OSError):  # it has ended
            while not (until and until in shown):
                shown += os.read(screen, 1000)
        if until:
            work.communicate(b"\n")
    os.close(screen)
    return shown


def test_a_terminal_is_shown_what_is_under_way_and_the_output_stays_apart(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        shown = on_a_terminal(file, until=b"raw_rnfl; publication")
    assert b"raw_rnfl; publication" in shown and (tmp_path / "out").read_text() == "a [red]\nb [red]\n"
    assert shown.rindex(SHOW_CURSOR) > shown.rfind(HIDE_CURSOR)


def test_piped_output_is_left_the_terminal_to_itself():
    assert on_a_terminal(subprocess.PIPE, until=None) == b""


def test_a_log_file_gets_none():
    done = subprocess.run([sys.executable, "-c", WORK], input=b"\n", capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"a [red]\nb [red]\n", b"")
