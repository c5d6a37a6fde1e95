"""What is built: one folder a stage. Each has a thin assets.py for Dagster, beside the modules that do the work."""
