"""A page as plain data, its charts, and their rendering."""
