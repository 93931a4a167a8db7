"""Prefect deployments, and the local server that shows them."""
