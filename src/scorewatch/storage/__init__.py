"""The data folder: a lock, and one SQLite file with the journal and the last checkpoint."""
