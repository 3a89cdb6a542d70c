"""What the columns of a table mean: which plays which role, and how its cells are read."""
