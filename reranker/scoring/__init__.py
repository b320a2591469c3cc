"""From an engine's reply to a ranking under a policy. No I/O."""
