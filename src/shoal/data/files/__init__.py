"""The files engine: passes over files of any size, within a memory budget."""
