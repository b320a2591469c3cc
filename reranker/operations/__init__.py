"""What `Reranker` and `AsyncReranker` do, written once as plans."""
