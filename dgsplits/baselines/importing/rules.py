"""DomainBed's selection rules, as "In Search of Lost Domain Generalization" defines them and with its code's ties."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgsplits.baselines.importing.logs import Log
from dgsplits.baselines.importing.searches import Search

VALIDATION = "validation"
ORACLE = "oracle"
LAST = "last"  # not one of DomainBed's, but all that its model.pkl allows without a look at the target
Pairs = Mapping[int, Log]  # the runs that hold out one more environment than the target, by that environment
Rule = Callable[[Log, Pairs], dict[int, float]]  # the score of each step that it may select


@dataclass(frozen=True)
class Choice:
    seed: int
    log: Log
    step: int
    score: float
    rivals: Sequence[Log]  # every run that had a say
    draws_lacking: int

    @property
    def target(self) -> int:
        return self.log.held_out[0]

    @property
    def validation(self) -> dict[int, float]:
        """The accuracy on the sources at each step of the chosen run."""
        return _on_validation(self.log, {})

    @property
    def accuracy(self) -> float:
        """On the target's "in" split."""
        averaged = self.log.averaged_accuracy
        return self.log.by_step[self.step][self.target, "in"] if averaged is None else averaged


def _sources(log: Log) -> list[int]:
    return [environment for environment in range(log.environments) if environment not in log.held_out]


def _on_validation(log: Log, pairs: Pairs) -> dict[int, float]:
    sources = _sources(log)
    return {step: float(np.mean([own[source, "out"] for source in sources])) for step, own in log.by_step.items()}


def _at_last_step(log: Log, pairs: Pairs) -> dict[int, float]:
    return {log.last_step: _on_validation(log, pairs)[log.last_step]}


def _on_target(log: Log, pairs: Pairs) -> dict[int, float]:
    return {log.last_step: log.by_step[log.last_step][log.held_out[0], "out"]}


def _on_left_out_domains(log: Log, pairs: Pairs) -> dict[int, float]:
    sources = _sources(log)
    return {
        step: float(np.mean([pairs[source].by_step[step][source, "in"] for source in sources]))
        for step in log.by_step
        if all(source in pairs and step in pairs[source].by_step for source in sources)
    }


_RULES: dict[str, Rule] = {
    VALIDATION: _on_validation,
    "leave-one-domain-out": _on_left_out_domains,
    ORACLE: _on_target,
    LAST: _at_last_step,
}


def choices_by_rule(search: Search) -> dict[str, list[Choice]]:
    """The forks define only the first rule as DomainBed does."""
    names = [VALIDATION] if search.first.format == "swad" else list(_RULES)
    return {name: list(_choices(search, _RULES[name])) for name in names}


def _pairs(search: Search, seed: int, log: Log) -> Pairs:
    draw = log.arguments.hparams_seed
    cells = {source: (seed, tuple(sorted((*log.held_out, source))), draw) for source in _sources(log)}
    return {source: search.finished[cell] for source, cell in cells.items() if cell in search.finished}


def _choices(search: Search, rule: Rule) -> Iterator[Choice]:
    cells = sorted({(seed, held_out) for seed, held_out, _ in search.finished if len(held_out) == 1})
    for seed, held_out in cells:
        candidates = []
        rivals = []
        for draw in search.draws:
            if log := search.finished.get((seed, held_out, draw)):
                pairs = _pairs(search, seed, log) if rule is _on_left_out_domains else {}
                if scores := rule(log, pairs):
                    # SWAD's average is known only at the end. Otherwise the earliest of equal steps wins.
                    step = max(scores, key=scores.__getitem__) if log.averaged_accuracy is None else log.last_step
                    candidates.append((scores[step], draw, step, log))
                    rivals += [log, *pairs.values()]
        if candidates:
            score, _, step, log = max(candidates, key=lambda candidate: candidate[:2])  # the last of equal draws wins
            yield Choice(seed, log, step, score, rivals, len(search.draws) - len(candidates))
