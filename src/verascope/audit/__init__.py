"""What spans suites or runs."""
