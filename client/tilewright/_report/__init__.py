"""`tilewright report`: one page on what won, how the search went, and why."""
