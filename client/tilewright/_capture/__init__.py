"""Runs inside a user's program and records its launches. It imports torch and Triton only after
the program has."""
