"""Who runs what: leases, fair shares, the worker list and incoming reports."""
