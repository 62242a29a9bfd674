"""Make runs of what other code bases wrote."""
