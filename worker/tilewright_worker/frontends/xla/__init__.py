"""XLA layout tuning.

`sites`, `hlo`, `verify`, `program` and `tuned` import only JAX, NumPy and each other: an export is
their source, so a user runs the very code that was timed.
"""
