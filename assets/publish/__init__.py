"""Evaluation, tables, figures, the report and their publication."""
