"""Readers of the files that users bring: logs of decisions, and prices."""
