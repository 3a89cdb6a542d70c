"""Open a file of any format as a table. Nothing here knows what a column means."""

from scorewatch.files.readers.staging import RowBlock, StagedTable
from scorewatch.files.readers.table import SourceColumn, SourceTable

__all__ = ["RowBlock", "SourceColumn", "SourceTable", "StagedTable"]
