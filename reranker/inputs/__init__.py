"""Corpora, queries, judgements and config files, as people have them."""
