"""Hadoop's SequenceFiles and Mahout's vectors in them, with no Hadoop or Java."""
