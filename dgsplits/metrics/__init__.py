"""Accuracy on the splits. Pure: tables in, numbers out."""
