"""The Spark engine: blocks in files on the executors, and one job for each pass."""
