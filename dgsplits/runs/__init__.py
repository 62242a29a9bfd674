"""The record of a run, and the tables made from many. Nothing here needs torch."""
