"""Rankers: a list of items, judged later by each item's relevance."""
