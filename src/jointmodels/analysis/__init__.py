"""Tables of results, in the units of the data."""
