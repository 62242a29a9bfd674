"""Make one run out of several: a mean of their weights, or of their outputs."""
