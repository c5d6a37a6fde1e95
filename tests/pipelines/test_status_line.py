"""The line that a terminal shows while a command works."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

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


def test_a_terminal_is_shown_what_is_under_way_and_the_output_stays_apart():
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen([sys.executable, "-c", WORK], env=os.environ | {"TERM": "xterm"}, **pipes) as work:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # it has ended
            while b"raw_rnfl; publication" not in shown:
                shown += os.read(screen, 1000)
        assert work.communicate(b"\n")[0] == b"a [red]\nb [red]\n"
    os.close(screen)
    assert b"raw_rnfl; publication" in shown


def test_a_log_file_gets_none():
    done = subprocess.run([sys.executable, "-c", WORK], input=b"\n", capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"a [red]\nb [red]\n", b"")
