"""Tries many settings against judgements, from statistics that it reads once."""
