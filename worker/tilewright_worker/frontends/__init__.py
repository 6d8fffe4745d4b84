"""Compiles and loads kernels, in one module or folder for each language."""
