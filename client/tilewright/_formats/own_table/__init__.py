"""Any table of timings whose columns the user names."""
