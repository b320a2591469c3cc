"""Starting a real engine for a user who has none: in a container, or as a local process."""
