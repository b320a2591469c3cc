"""The true top k of a whole index under a policy."""
