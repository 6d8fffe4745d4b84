"""The parent's end of a child process: starts, watches, blames and replaces it."""
