"""A seeded run of real processes under faults. docs/faults.md describes it."""
