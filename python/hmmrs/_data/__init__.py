"""Any container to columns, sequences and codes. `reading` is the way in."""
