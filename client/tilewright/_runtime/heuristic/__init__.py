"""The parts of a generated heuristic. They are copied into it, so they import only stdlib."""
