"""Plans that get statistics and the true top k from a cluster."""
