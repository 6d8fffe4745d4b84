"""Moves a store through a dump: into an empty one, or merged with one in use."""
