"""Blocks, passes and the engines that run them: the only layer with threads or Spark jobs."""
