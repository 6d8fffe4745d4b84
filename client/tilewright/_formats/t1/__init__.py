"""T1, the format in which several autotuners describe a tuning problem."""
