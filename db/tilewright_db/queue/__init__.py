"""Jobs, their tasks and trials, leases, and who owns them."""
