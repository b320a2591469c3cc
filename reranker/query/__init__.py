"""A search body as one tree. No I/O."""
