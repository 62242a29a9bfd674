"""Names in figures."""

import io
import warnings
from itertools import pairwise

import numpy as np

from dgsplits._utils import fonts
from dgsplits._utils.figure_style import panels, styled
from dgsplits.analysis.figures import heatmap

UNASSIGNED = "\U000e0200"
ONLY_IN_STIX = "\N{SCRIPT SMALL G}"  # STIX ships with matplotlib too


def drawn(names):
    figure, (panel,) = panels()
    heatmap(panel, np.eye(len(names)), names, names)
    with warnings.catch_warnings(action="error", category=UserWarning):  # matplotlib warns of each missing letter
        figure.savefig(io.BytesIO(), format="pdf")
    return panel


def test_a_name_takes_a_font_that_has_its_letters_or_is_spelt_in_code_points():
    labels = styled(drawn)(["café", ONLY_IN_STIX, f"a{UNASSIGNED}"]).get_yticklabels()
    assert [label.get_text() for label in labels] == ["café", ONLY_IN_STIX, "a[E0200]"]
    assert fonts.families_for("café") == [] and len(labels[1].get_fontfamily()) == 2


def test_a_heatmap_names_each_of_many_domains_without_overlap():
    panel = styled(drawn)([f"location {number}" for number in range(45)])
    panel.figure.draw_without_rendering()
    for labels in (panel.get_xticklabels(), panel.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) == 45 and not any(first.overlaps(second) for first, second in pairwise(boxes))
