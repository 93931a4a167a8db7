"""The built-in providers, one for each prefix of a model's name."""
