"""Talking to a cluster: requests, clients, connections and indexing."""
