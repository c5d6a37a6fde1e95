"""Dagster's web server and daemon for one site, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time

from arcuate import definitions
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.site import Site
from arcuate.pipelines.execution import open_history
from arcuate.pipelines.scaffold import prepare_dagster

HOST = "127.0.0.1"
STOP_SECONDS = 20
# Dagster's scripts are found by their entry points, as a tool installer keeps them off the path.
_LAUNCH = (
    "import sys; from importlib.metadata import entry_points; del sys.argv[0]; "
    "entry_points(group='console_scripts')[sys.argv[0]].load()()"
)


def serve(site: Site, port: int) -> None:
    """Run until interrupted. If either process dies, the other is stopped, so that a service manager restarts both."""
    definitions.for_site(site.root)  # a mistake in the settings is clearer here than in the server's log
    with socket.socket() as probe:
        if probe.connect_ex((HOST, port)) == 0:
            raise ArcuateError(f"Port {port} is in use. Choose another with --port.")
    prepare_dagster(site)
    open_history(site).dispose()  # so that the two do not race to make it
    environment = os.environ | {"ARCUATE_SITE": str(site.root), "DAGSTER_HOME": str(site.dagster_home)}
    commands = (
        ["dagster-webserver", "--host", HOST, "--port", str(port), "--dagster-log-level", "warning"],
        ["dagster-daemon", "run", "--log-level", "warning"],
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, *command, "--workspace", "workspace.yaml"],
            env=environment,
            cwd=site.dagster_home,
        )
        for command in commands
    ]
    log.info("Dagster's UI is starting at http://%s:%d. It has no login. Stop it with Ctrl-C.", HOST, port)
    try:
        while all(process.poll() is None for process in processes):
            time.sleep(0.5)
        raise ArcuateError("Dagster's web server or daemon stopped. Its last words are above.")
    except KeyboardInterrupt:
        pass
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
