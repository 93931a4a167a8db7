"""The verascope command."""
