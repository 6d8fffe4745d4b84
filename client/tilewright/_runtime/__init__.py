"""Code that applies winners in a user's program. It imports no package of ours but core."""
