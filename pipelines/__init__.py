"""How it is run: Dagster definitions, automation, the command line and the simulator."""

import sys

from arcuate.assets.core.errors import NEEDS_LINUX

if sys.platform == "win32":  # here, so that it comes before any import that only Linux can satisfy
    sys.exit(NEEDS_LINUX)
