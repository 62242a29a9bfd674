"""Read the tables of methods in a report."""

import re

from tests.support.pages import table_rows

SUMMARY = ".results > .scroll"


def by_name(page, selector):
    return {row[0]: row[1:] for row in table_rows(page, selector)}


def slider_row(row):
    """A row of the methods' table, as the slider has it."""
    return [re.sub(r" ± [\d.]+", "", text) for text in (*row[:2], *row[3:])]


def ranks(page):
    return page.locator(f"{SUMMARY} tbody th").evaluate_all("names => names.map(name => name.dataset.rank)")


def footnotes(page, card, kind):
    """The numbers that a card's notes give this kind of caveat."""
    start = re.escape(kind.value[:20])
    return re.findall(rf"†(\d+) {start}", page.locator(card).text_content())


def numbers_after(text):
    return text.partition(" †")[2].split(",")
