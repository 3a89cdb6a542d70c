"""Open a file of any format, or a data frame, as a table. Nothing here knows what a column means."""

from scorewatch.files.readers.table import Block, Column, Table

__all__ = ["Block", "Column", "Table"]
