"""What `shoal.mllib` and `shoal.ml` share: MLlib's arguments, answers and files, in shoal's terms."""
