"""The files that shoal reads and writes."""
