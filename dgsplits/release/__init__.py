"""The release format: writing, reading, checking and publishing."""
