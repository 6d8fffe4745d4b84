"""Reads other tools' files into rows for the store."""
