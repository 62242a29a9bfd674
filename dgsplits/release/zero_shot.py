"""A release's own zero-shot accuracy, and the caveats of any mean over its domains."""

import polars as pl

from dgsplits.metrics.caveats import Caveat, of_mean
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.rows import answers_of


def zero_shot_answers(table: pl.DataFrame) -> Answers:
    """Without scores the labels stand in, since a mean's caveats come from its rows alone."""
    prediction = "zero_shot_label" if "zero_shot_label" in table else "label"
    return answers_of(table.select("label", "domain", "subset", prediction=prediction))


def mean_caveats(answers: Answers, part: str) -> list[Caveat]:
    mean = answers.mean("accuracy", part)
    return of_mean(mean, [answers.images.domain_names[place] for place in mean.empty_places])
