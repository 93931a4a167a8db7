"""The order of a run's steps, and of a night's. The commands and the Prefect flows both follow it."""
