"""Leaderboards: the frozen methods on one release, or your own among anyone's results."""
