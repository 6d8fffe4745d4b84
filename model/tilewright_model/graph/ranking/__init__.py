"""The network that orders a graph's tile or layout configs, its training and its scoring."""
