"""T4, the format in which several autotuners share results."""
