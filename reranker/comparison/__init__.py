"""What moved between the engine's order and each policy's, and why."""
