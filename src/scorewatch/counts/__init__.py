"""Counts that add, by time bucket and slice; a snapshot of them; and the sums that metrics start from."""
