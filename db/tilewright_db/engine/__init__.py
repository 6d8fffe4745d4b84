"""Connections, tables and schema revisions."""
