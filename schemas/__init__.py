"""The contracts: settings, records, tables and errors."""
