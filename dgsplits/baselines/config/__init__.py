"""From what the user asked for to every setting and row of a run."""
