"""Winners as `triton.Config` objects."""
