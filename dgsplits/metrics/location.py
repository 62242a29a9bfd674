"""Where the `evaluate` module is."""

from pathlib import Path


def metric_path() -> str:
    """Find the metric that ships with dgsplits, so that `evaluate` can load it offline.

    Returns:
        The folder to give `evaluate.load`.

    Example:
        >>> metric = evaluate.load(dgsplits.metric_path())
    """
    return str(Path(__file__).parent / "ipoop")
