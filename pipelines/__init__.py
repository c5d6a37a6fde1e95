"""How it is run: Dagster definitions, automation, the command line and the simulator."""

import sys

import ml  # noqa: F401  (turns libraries' telemetry off)
from assets.core.errors import NEEDS_LINUX

if sys.platform == "win32":  # here, so that it comes before any import that only Linux can satisfy
    sys.exit(NEEDS_LINUX)
