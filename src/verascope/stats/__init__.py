"""Intervals, regressions and tests."""
