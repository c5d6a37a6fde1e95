"""How it is run: Dagster definitions, automation, the command line and the simulator."""

import ml  # noqa: F401  (turns libraries' telemetry off)
