"""Each command as a function: the stages, joined."""
