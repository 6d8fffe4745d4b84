"""Makes a kernel's arguments, and judges its results against the reference's."""
