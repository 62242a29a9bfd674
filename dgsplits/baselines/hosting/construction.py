"""What a trainer gives a constructor beyond the usual four, as in `algorithm_class(..., weight=args.weight)`."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgsplits.baselines.hosting.interface import USUAL_ARGUMENTS, Arguments, accepts
from dgsplits.baselines.hosting.own_code import keys_named_in
from dgsplits.baselines.hosting.reading import values_of
from dgsplits.baselines.hosting.trainers import Trainers


class Construction:
    """Of the calls that fit the class, we follow the one that gives it most."""

    def __init__(self, trainers: Trainers, kind: Any, known: Mapping[str, Any]) -> None:
        self.by_trainer = {
            file: max((_further(call, kind) for call in trainers.constructions(file, known)), key=len, default={})
            for file in trainers.trainers
        }
        self.further = max(self.by_trainer.values(), key=len, default={})
        self.is_given_more = bool(self.further)
        text = "\n".join(map(ast.unparse, self.further.values()))
        self.flags = set(re.findall(r"\bargs\.(\w+)", text))
        self.keys = keys_named_in(text)

    def arguments(self, known: Mapping[str, Any]) -> Arguments:
        """None, unless all are known."""
        values = values_of(self.further, known)
        if len(values) < len(self.further):
            return (), {}
        named = {name: value for name, value in values.items() if name.isidentifier()}
        return tuple(value for name, value in values.items() if name.isdigit()), named | values.get("**", {})

    def unknown(self, file: Path, known: Mapping[str, Any]) -> list[ast.expr]:
        """The arguments of this trainer that we cannot give."""
        values = values_of(self.by_trainer[file], known)
        return [value for name, value in self.by_trainer[file].items() if name not in values]


def _further(call: ast.Call, kind: Any) -> dict[str, ast.expr]:
    """By their places or names, if the class takes them."""
    placed = call.args[len(USUAL_ARGUMENTS) :]
    named = {keyword.arg or "**": keyword.value for keyword in call.keywords if keyword.arg not in USUAL_ARGUMENTS}
    if not accepts(kind.__init__, *USUAL_ARGUMENTS, *placed, **dict.fromkeys(named.keys() - {"**"})):
        return {}
    return {str(place): value for place, value in enumerate(placed)} | named
