"""Applies the winners of a file to the launches of a running program."""
