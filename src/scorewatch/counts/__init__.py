"""Counts that add: by time bucket and slice, with the sums over them that every metric starts from."""
