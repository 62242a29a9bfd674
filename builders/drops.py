"""The share of each dataset that a split drops, beside the IP/OOP paper's."""

from collections.abc import Mapping

import dgsplits
from dgsplits._utils.text import plain_table

# The percent dropped as mislabelled and as OCR in Table 1 of the paper.
PAPER_DROPS = {
    "pacs": (3.05, 0.00),
    "vlcs": (12.41, 0.00),
    "office_home": (0.92, 0.15),
    "terra_incognita": (0.22, 0.00),
    "domain_net": (7.64, 0.03),
}


def drop_table(releases: Mapping[str, dgsplits.Release]) -> str:
    """`releases` are by dataset. An adopted split does not say why a row was dropped, so it has the sum only."""
    is_scored = all(release.manifest.model for release in releases.values())
    kinds = ["mislabeled", "ocr"] if is_scored else ["dropped"]
    rows = []
    for name, release in releases.items():
        wrong, written = PAPER_DROPS[name]
        paper = {"mislabeled": wrong, "ocr": written, "dropped": wrong + written}
        subsets = release.table(name)["subset"]
        row = [name]
        for kind in kinds:
            share = (subsets == kind).sum() / len(subsets)
            row += [f"{100 * share:.2f}", f"{paper[kind]:.2f}"]
        rows.append(row)
    return plain_table(["percent", *(title for kind in kinds for title in (kind, "paper"))], rows)
