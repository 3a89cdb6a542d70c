"""The built-in page and the HTML report. Both are made of the same panels, from a snapshot."""
