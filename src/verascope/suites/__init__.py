"""What every suite has in common: its contract, and the pairing of two runs."""
