"""Which column of a table of predictions has which role."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dgsplits._utils.names import name_key
from dgsplits._utils.tables import EveryColumn, MissingColumnsError, column_key
from dgsplits.errors import DgsplitsError, check_choice, examples
from dgsplits.metrics.ipoop.confidence import PROBABILITIES

Columns = Mapping[str, str | Sequence[str]] | None  # from a role to its column's name, or to one for each table
KEYS = ("id", "sha256", "path")
# The names that a role's column is found by. The first that a table has is used.
_USUAL_NAMES: dict[str, tuple[str, ...]] = {
    **{role: (role,) for role in (*KEYS, "prediction", "domain", "method", "seed", "protocol", "split")},
    **{role: (role,) for role in PROBABILITIES},
    "label": ("label", "labels", "true_label", "y_true"),
    "target": ("target", "test_env", "test_envs", "test_domain", "target_domain", "held_out", "held_out_domain"),
}
ANSWER_ROLES = ("prediction", "logits", "probabilities")  # the last two also say what kind its scores are
_SCORE_LISTS = ("scores", "logits", "probs", "probabilities")
# What may stand around a class's name or index. Other words could mean features, distances or the true class.
_SCORE_WORDS = re.compile(r"(p|y?(prob(s|a|ability)?|pred(iction)?|score)|logits?|softmax|conf(idence)?|class)*")
_NO_CLASS = re.compile("unknown|other|none|background|ood|reject", re.IGNORECASE)


@dataclass(frozen=True)
class ScoreColumns:
    pattern: str  # as in prob_*
    columns: dict[str, str]  # from each class, or each index, to its column
    are_names: bool
    strangers: list[str]  # its columns for no class of the release, as in prob_unknown


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]
    score_lists: list[str]  # these and the `score_columns` stand in for a prediction column
    score_columns: list[ScoreColumns]
    others: list[str]

    @property
    def answer_columns(self) -> list[str]:
        if "prediction" in self.roles:
            return [self.roles["prediction"]]
        return [*self.score_lists, *(name for scores in self.score_columns for name in scores.columns.values())]

    def others_named(self, names: re.Pattern[str]) -> list[str]:
        return [name for name in self.others if names.fullmatch(name_key(name))]


class PredictionColumns(EveryColumn):
    """`chosen` has the user's names for roles, and none for a role that no column is to have."""

    def __init__(self, columns: Columns, classes: list[str], kept: Sequence[str], needed: Sequence[str] = ()) -> None:
        super().__init__()
        self.classes = classes
        self.needed = needed
        self.chosen: dict[str, list[str]] = {}
        for role, names in (columns or {}).items():
            check_choice("--column role", role, list(dict.fromkeys([*_USUAL_NAMES, *ANSWER_ROLES, *kept])))
            self.chosen[role] = [name for name in ([names] if isinstance(names, str) else names) if name]
        answers = [role for role in ANSWER_ROLES if role in self.chosen]
        if len(answers) > 1:
            raise DgsplitsError(f"--column {answers[1]}= gives the predictions too, so leave out {answers[0]}=.")
        self.kind_of_scores = next((role for role in answers if role != "prediction"), None)
        if self.kind_of_scores:
            self.chosen["prediction"] = self.chosen.pop(self.kind_of_scores)

    def are_in(self, header: Sequence[str]) -> bool:
        keys = {column_key(name) for name in header}
        named = [*self.chosen.get("prediction", ()), "prediction", *_SCORE_LISTS]
        if any(column_key(name) in keys for name in named):
            return len(header) > 1
        # Bare numerals could be a row of values.
        return any(scores.pattern != "*" or scores.are_names or keys & set(KEYS) for scores in self._scores(header))

    def locate(self, where: object, header: Sequence[str]) -> dict[str, int]:
        self.layout(where, header)
        return super().locate(where, header)

    def layout(self, where: object, header: Sequence[str]) -> Layout:
        roles = self._roles(where, header)
        free = [name for name in header if name not in roles.values()]
        lists: list[str] = []
        scores: list[ScoreColumns] = []
        if "prediction" not in roles:
            lists = [] if self._patterns() else [name for name in free if column_key(name) in _SCORE_LISTS]
            scores = self._scores(free)
            if not (lists or scores):
                self._refuse_missing(where, "prediction", header)
        for role in self.needed:
            if role not in roles:
                self._refuse_missing(where, role, header)
        used = {*lists, *(name for own in scores for name in own.columns.values())}
        for name in used:
            _find(where, name, header)
        return Layout(roles, lists, scores, [name for name in free if name not in used])

    def scores_among(self, header: Sequence[str]) -> list[str | ScoreColumns]:
        """The lists and the sets of columns that have a score's usual name."""
        lists = [name for name in header if column_key(name) in _SCORE_LISTS]
        return [*lists, *self._scores(header, _has_score_words)]

    def _roles(self, where: object, header: Sequence[str]) -> dict[str, str]:
        roles: dict[str, str] = {}
        for role, names in self.chosen.items():
            found = list(dict.fromkeys(column for name in names if (column := _find(where, name, header))))
            if len(found) > 1:
                raise DgsplitsError(f"{where} has {examples(found)}, which --column all gives as the {role}.")
            if found:
                roles[role] = found[0]
            elif names and not (role == "prediction" and self._patterns()):
                self._refuse_missing(where, role, header)
        if "prediction" in roles and list(roles.values()).count(roles["prediction"]) > 1:
            raise DgsplitsError(f"--column gives {roles['prediction']!r} another role beside prediction.")
        free = [name for name in header if name not in roles.values()]
        for role, usual in _USUAL_NAMES.items():
            column = None if role in self.chosen else next(filter(None, (_find(where, n, free) for n in usual)), None)
            if column:
                roles[role] = column
        return roles

    def _patterns(self) -> list[str]:
        return [name for name in self.chosen.get("prediction", ()) if "*" in name]

    def _scores(self, header: Sequence[str], may_be_scores: Callable[[str], bool] | None = None) -> list[ScoreColumns]:
        """Each set of columns whose names differ only in a class's name or index, and which leaves no class out."""
        classes = {name_key(name): name for name in self.classes}
        indices = {str(index) for index in range(len(classes))}
        found = []
        for pattern, by_middle in _families(header).items():
            if not (may_be_scores or self._may_be_scores)(pattern):
                continue
            numbered = {str(int(middle)): name for middle, name in by_middle.items() if middle.isdecimal()}
            named = {classes[name_key(part)]: name for part, name in by_middle.items() if name_key(part) in classes}
            are_names = set(numbered) != indices
            columns = named if are_names else numbered
            if len(columns) == len(classes):
                alike = [name for part, name in by_middle.items() if pattern != "*" or _NO_CLASS.fullmatch(part)]
                strangers = [name for name in alike if name not in columns.values()]
                found.append(ScoreColumns(pattern, columns, are_names, strangers))
        return found

    def _may_be_scores(self, pattern: str) -> bool:
        if "prediction" in self.chosen:
            return column_key(pattern) in map(column_key, self._patterns())
        return _has_score_words(pattern)

    def _refuse_missing(self, where: object, role: str, header: Sequence[str]) -> None:
        wanted = " or ".join(map(repr, self.chosen.get(role) or [role]))
        advice = f"If it has another name, add --column {role}=NAME, once for each name that your tables use."
        if role == "prediction":
            advice += f" A score for each of the {len(self.classes)} classes will do too, as in prediction='prob_*'."
        found = examples([name[:40] for name in header], 12) or "none"
        raise MissingColumnsError(f"{where} needs a header with the column {wanted}. Found: {found}. {advice}")


def _has_score_words(pattern: str) -> bool:
    return bool(_SCORE_WORDS.fullmatch(re.sub(r"[\W_]", "", pattern.casefold())))


def _find(where: object, name: str, header: Sequence[str]) -> str | None:
    matches = [column for column in header if column_key(column) == column_key(name)]
    if len(matches) > 1:
        raise DgsplitsError(f"{where} has {len(matches)} columns named {name!r}. Keep one.")
    return matches[0] if matches else None


def _families(header: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each name under each pattern that it fits, by the words that the * stands for."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for name in header:
        text = name.strip()[:200]
        words = list(re.finditer(r"\d+|[^\W\d_]+", text))
        for start in {0, *(word.start() for word in words)}:
            for end in {len(text), *(word.end() for word in words)}:
                if start < end:
                    families[f"{text[:start]}*{text[end:]}"][text[start:end]] = name
    return families
