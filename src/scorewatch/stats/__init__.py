"""Pure functions over numpy arrays: no I/O and no clock."""
