"""Stored answers and runs."""
