"""The lease loop, with its lanes, its builders and its queue for the device."""
