"""Estimates, their intervals, and the statistics on them."""
