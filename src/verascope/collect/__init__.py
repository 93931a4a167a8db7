"""Look up, run what is missing, store. The only place that calls a model."""
