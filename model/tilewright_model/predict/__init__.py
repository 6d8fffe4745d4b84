"""A config for a shape that was never tuned, with no trial."""
