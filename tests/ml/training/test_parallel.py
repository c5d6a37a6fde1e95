import fcntl
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress

import pytest

from arcuate.ml.training.parallel import process_pool

TIMEOUT_SECONDS = 60
PRELUDE = "import os, sys, time\nfrom arcuate.ml.training.parallel import process_pool\n"


@contextmanager
def running(script):
    """The script in a process group of its own, so that a failing test leaves no worker behind."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as parent:
        try:
            yield parent
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)


def test_each_worker_is_prepared_and_its_errors_reach_the_caller(tmp_path):
    with process_pool(1, os.chdir, tmp_path) as pool:
        assert pool.submit(os.getcwd).result() == str(tmp_path)
        with pytest.raises(ValueError, match="seven"):
            pool.submit(int, "seven").result()


def test_workers_do_not_inherit_the_parents_lock(tmp_path):
    with process_pool(1) as pool:
        with (tmp_path / "lock").open("w") as held:
            os.set_inheritable(held.fileno(), True)
            fcntl.flock(held, fcntl.LOCK_EX)
            pool.submit(os.getpid).result()
        # Closing a file frees its lock only if no other process has a copy of it.
        with (tmp_path / "lock").open("w") as again:
            fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_busy_and_idle_workers_end_in_silence_when_the_parent_is_killed():
    script = """
        def work():
            print("working", flush=True)
            time.sleep(600)

        with process_pool(2) as pool:
            pool.submit(work).result()
    """
    with running(script) as parent:
        assert parent.stdout.readline() == "working\n"
        parent.kill()
        # Every worker shares these pipes, so they close only when the last has ended.
        assert parent.communicate(timeout=10) == ("", "")


def test_a_worker_that_grows_is_replaced_in_silence():
    script = """
        def grow(megabytes):
            sys.ballast = b"x" * megabytes * 2**20
            time.sleep(1.1)  # joblib looks at a worker's memory once a second
            return os.getpid()

        with process_pool(1) as pool:
            print(len(set(pool.map(grow, [0, 350, 0]))), "workers")
    """
    with running(script) as parent:
        assert parent.communicate(timeout=TIMEOUT_SECONDS) == ("2 workers\n", "")
        assert parent.returncode == 0


def test_importing_the_module_does_not_import_joblib():
    with running("print('joblib' in sys.modules)") as parent:
        assert parent.communicate(timeout=TIMEOUT_SECONDS) == ("False\n", "")
