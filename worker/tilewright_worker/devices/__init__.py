"""Finds devices, shares out cores, locks them and names their toolchains."""
