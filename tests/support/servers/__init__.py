"""Engines that only the tests start: Elasticsearch, plugins, and secured clusters of two nodes.

They are put together from their makers' artifacts on Maven Central, so they need `mvn`.
"""
