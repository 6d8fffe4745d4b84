"""What all formats share: the `Format` record, and what its reader and its writer are given."""
