"""Writes a learnt heuristic as a Python module that needs nothing but the standard library."""
