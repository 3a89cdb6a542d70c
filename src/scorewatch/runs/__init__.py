"""A log-structured merge tree of columns: rows by key, in sorted runs that are in memory or in files."""
