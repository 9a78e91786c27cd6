"""The interpreters over the table of operations, one for each kind of traced array."""
