"""The parts of `controls`."""
