"""The pytest plugin and its assertions. Importing it loads nothing but pytest."""
