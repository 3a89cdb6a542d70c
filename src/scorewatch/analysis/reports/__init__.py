"""Answers to questions about one snapshot: pure functions, the same for a server and a cluster."""
