"""Each method, the base classes that they share, and their names."""
