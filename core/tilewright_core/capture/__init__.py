"""What a running program launched, as data. `reading.read` makes a `Capture` of a folder.

This file imports nothing, since the recorder loads parts of the package into users' programs.
"""
