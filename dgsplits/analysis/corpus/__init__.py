"""Nearest neighbours in a pretraining corpus: images, clip-retrieval folders, or its service."""
