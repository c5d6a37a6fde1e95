"""What is learned: eye geometry, networks, losses, training and statistics. Arrays in, arrays out."""

import os

# Set before any library that reads them is imported: every entry point imports this package first.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GX_ANALYTICS_ENABLED"] = "false"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
