"""Estimates how long a program runs: by a table of profiled times, and by a network."""
