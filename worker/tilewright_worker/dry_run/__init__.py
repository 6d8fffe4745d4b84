"""One config taken through its steps in processes of its own, for `check` and for profilers."""
