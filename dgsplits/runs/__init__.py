"""The record of a run, its folder, packs and old formats. Nothing here needs torch."""
