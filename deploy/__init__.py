"""Writes the files that are made from the catalogue of series and the rules: `python -m deploy`."""
