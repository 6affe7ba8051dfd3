"""From frames and arrays to one validated container of series."""
