"""Rescore Elasticsearch and OpenSearch results under any BM25 IDF policy."""
