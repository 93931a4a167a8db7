"""Users' files, read into typed rows."""
