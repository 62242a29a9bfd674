"""Find the arguments and hyperparameters that only say which job of a sweep a log is, whatever they are called."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dgsplits.baselines.importing.datasets import usual_order
from dgsplits.baselines.importing.logs import Log
from dgsplits.errors import examples

logger = logging.getLogger(__name__)
_OWN = "*"  # stands for what a value took from its job
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)")
_ENOUGH = 3  # any two values pair off with any two jobs, so it takes a third to show that they follow them


def with_job_values(logs: Sequence[Log], settings: Sequence[dict[str, Any]]) -> list[Log]:
    """Each log, told which of its `settings` follow from its seed, its target or its folder."""
    places = defaultdict(list)
    for place, log in enumerate(logs):
        places[log.arguments.dataset, log.arguments.algorithm, log.format].append(place)
    found: list[dict[str, str | None]] = [{} for _ in logs]
    for own in places.values():
        for key in {key for place in own for key in settings[place]}:
            values = [settings[place].get(key) for place in own]
            forms = _forms(values, [logs[place] for place in own])
            if len(set(forms)) < len(set(map(_as_text, values))):
                for place, form in zip(own, forms, strict=True):
                    if _OWN in form:
                        found[place][key] = form if len(set(forms)) > 1 else None
    if keys := sorted({key for own in found for key in own}):
        logger.info("These follow from a job's seed, target or folder, and so part no rows: %s.", examples(keys, 12))
    return [replace(log, job_values=own) for log, own in zip(logs, found, strict=True)]


def _forms(values: Sequence[Any], logs: Sequence[Log]) -> list[str]:
    """Each value as text, without what it took from its job."""
    texts = [_without_names(value, log) for value, log in zip(values, logs, strict=True)]
    pieces = [_NUMBER.split(text) for text in texts]
    alike = defaultdict(list)
    for own, log in zip(pieces, logs, strict=True):
        alike[tuple(own[::2])].append((own, log))
    for group in alike.values():
        facts = list(zip(*(_numbers_of(log) for _, log in group), strict=False))
        draws = [log.arguments.hparams_seed for _, log in group]
        for place in range(1, len(group[0][0]), 2):
            if _follow([own[place] for own, _ in group], facts, draws):
                for own, _ in group:
                    own[place] = _OWN
    forms = ["".join(own) for own in pieces]
    are_words = all(isinstance(value, str) for value in values)
    return [_OWN] * len(forms) if are_words and _pair_off(forms, logs) else forms


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _without_names(value: Any, log: Log) -> str:
    names = log.printed_domains or usual_order(log.arguments.dataset)
    names = names if len(names) == log.environments else ()
    listed = re.split("[,+]", value) if isinstance(value, str) else value
    sources = [place for place in range(log.environments) if place not in log.held_out]
    for role, places in (("targets", log.held_out), ("sources", sources)):
        spellings = [list(places), list(map(str, places)), *([[names[place] for place in places]] if names else [])]
        if listed in spellings and (isinstance(value, list) or len(places) > 1):
            return f"{_OWN}{role}"
    text = _as_text(value)
    targets = [names[place] for place in log.held_out] if names else []
    for name in (str(getattr(log.arguments, "output_dir", "")), log.folder.name, *targets):
        if name and not name.isdecimal():
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", _OWN, text, flags=re.IGNORECASE)
    return text


def _numbers_of(log: Log) -> list[int]:
    return [log.arguments.trial_seed, log.arguments.seed, *log.held_out]


def _follow(numerals: Sequence[str], facts: Sequence[Sequence[int]], draws: list[int]) -> bool:
    """Whether they vary, and are each job's draw, or one of its facts with perhaps a constant added."""
    if len(set(numerals)) < 2 or not all(map(str.isdecimal, numerals)):
        return False
    numbers = list(map(int, numerals))
    offsets = [{number - own for number, own in zip(numbers, fact, strict=True)} for fact in facts]
    is_shifted = len(set(numbers)) >= _ENOUGH and any(len(own) == 1 for own in offsets)
    return numbers == draws or {0} in offsets or is_shifted


def _pair_off(words: Sequence[str], logs: Sequence[Log]) -> bool:
    """Whether each target, or each job, has a word of its own, such as a domain's name or a time of day."""
    jobs = [(log.held_out, log.arguments.trial_seed) for log in logs]
    draws = [(job, log.arguments.hparams_seed) for job, log in zip(jobs, logs, strict=True)]
    return len(set(jobs)) >= _ENOUGH and any(
        _ENOUGH <= len(set(words)) == len(set(owners)) == len(set(zip(words, owners, strict=True)))
        for owners in ([log.held_out for log in logs], draws)
    )
