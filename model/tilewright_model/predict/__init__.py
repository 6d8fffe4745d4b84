"""A config for a shape that was never tuned, with no trial.

`forest` chooses in one shape's space, for `best --predict`. `stepwise` fills tables of very many
shapes at once. `heuristic/` learns choosers that run in a user's program.
"""
