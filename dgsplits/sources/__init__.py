"""Every way that users lay out their images, read into one table: a row per image."""
