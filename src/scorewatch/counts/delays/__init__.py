"""How late labels come, and the weights that make recent predictions comparable with old ones."""
