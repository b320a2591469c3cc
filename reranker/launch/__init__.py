"""A real engine for a user who has none."""
