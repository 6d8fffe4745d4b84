"""Learns, from a kernel's stored results, to choose a config for shapes that were never tuned."""
