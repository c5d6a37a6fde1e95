"""What is built: one folder a stage, each with a thin defs.py beside the modules that do the work."""
