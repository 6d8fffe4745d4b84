"""What to queue next: rounds, budgets, confirmations and rechecks."""
