"""Warm starts from a kernel's other shapes, devices and versions."""
