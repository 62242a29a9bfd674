"""Write a release: sources, encoders and splits, joined."""
