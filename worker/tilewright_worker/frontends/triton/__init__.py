"""Triton kernels: declared in a few lines, compiled with no driver, launched from the cache.

Triton itself is imported only when a kernel is declared.
"""
