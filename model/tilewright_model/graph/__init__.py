"""The cost model of whole XLA programs: readers, a network that ranks configs, and estimators."""
