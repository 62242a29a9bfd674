"""Every frozen method on one release, ranked beside ERM."""
