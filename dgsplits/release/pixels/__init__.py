"""Where the images of a release are found, and the caches that make them quick to read."""
