"""Search strategies, and the Gaussian process that guides the default one."""
