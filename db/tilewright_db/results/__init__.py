"""Reads and writes measurements, answers and imports."""
