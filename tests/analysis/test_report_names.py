"""The report calls its scorer one thing, and explains the marks on its counts."""

import re

from bs4 import BeautifulSoup

import dgsplits
from dgsplits.baselines import train
from dgsplits.metrics.caveats import ONLY_FEW_ROWS
from tests.support.sweeps import BRIEF


def test_one_name_for_the_scorer_and_a_note_for_each_mark(release, tmp_path):
    train(release, "erm", tmp_path / "run", target="art", **BRIEF)
    page = dgsplits.analysis.report(release, tmp_path / "page.html", runs=tmp_path / "run").read_text()
    soup = BeautifulSoup(page, "html.parser")
    name = soup.find(string=re.compile("Scored by")).find_next("bdi").text
    found = re.findall(rf"{re.escape(name[:-8])}[0-9a-f]{{8}}", page)
    assert len(found) > 1 and set(found) == {name}
    counts = soup.find("h2", string="Counts by domain").parent
    assert "†" in counts.table.text and ONLY_FEW_ROWS.caveats[0].text in counts.p.text
