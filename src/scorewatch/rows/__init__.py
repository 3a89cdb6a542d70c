"""Kept rows: each prediction with its id, features and label, as Parquet, and the queries on them."""
