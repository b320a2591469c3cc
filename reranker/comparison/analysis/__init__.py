"""Derives moves, causes and measures from evidence alone. No I/O."""
