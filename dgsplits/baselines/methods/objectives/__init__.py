"""What is minimised. One file per method."""
