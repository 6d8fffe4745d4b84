"""What each command does, as a function from values to data and notes."""
