"""Models that give each case any number of tags."""
