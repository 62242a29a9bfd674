"""The words that stand for each class in a prompt."""

from collections.abc import Collection, Mapping

from dgsplits._utils.names import match_names
from dgsplits.errors import DgsplitsError, examples


def match_wording(classes: Mapping[str, Collection[str]], wording: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """For each dataset, the entries of `wording` that name its classes, in its own spelling."""
    wordings = {}
    unused = set(wording)
    for dataset, labels in classes.items():
        spellings = match_names(wording, labels)
        wordings[dataset] = {label: wording[given] for given, label in sorted(spellings.items())}
        unused -= set(spellings)
    if unused:
        raise DgsplitsError(f"--wording names a class that no source has: {examples(sorted(unused))}.")
    return wordings
