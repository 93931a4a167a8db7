"""Imported first by `verascope.flows`, so that Prefect finds its settings."""

from verascope.tasks.environment import configure_prefect

configure_prefect()
