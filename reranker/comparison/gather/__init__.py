"""Asks the engine for the evidence of a comparison."""
