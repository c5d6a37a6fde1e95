"""The only package under assets/ that imports Dagster."""
