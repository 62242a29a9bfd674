"""The `evaluate` module. It is also published alone, so it imports nothing else of dgsplits."""
