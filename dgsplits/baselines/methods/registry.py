"""Method names, and how they join with `+`."""

import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from dgsplits._utils.files import PathLike, file_digest
from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.averaging.beta import BetaAverage
from dgsplits.baselines.methods.averaging.mpa import Mpa
from dgsplits.baselines.methods.averaging.swad import Swad
from dgsplits.baselines.methods.averaging.wise_ft import WiseFt
from dgsplits.baselines.methods.base import Objective, Part, Schedule
from dgsplits.baselines.methods.objectives.alignment import Coral, Mmd
from dgsplits.baselines.methods.objectives.clipood import Clipood
from dgsplits.baselines.methods.objectives.dann import Cdann, Dann
from dgsplits.baselines.methods.objectives.grl import Grl
from dgsplits.baselines.methods.objectives.groupdro import GroupDro
from dgsplits.baselines.methods.objectives.idfm import Idfm
from dgsplits.baselines.methods.objectives.invariance import Irm, Vrex
from dgsplits.baselines.methods.objectives.l2sp import L2Sp
from dgsplits.baselines.methods.objectives.miro import Miro
from dgsplits.baselines.methods.objectives.mixup import Mixup
from dgsplits.baselines.methods.objectives.mldg import Mldg
from dgsplits.baselines.methods.objectives.rsc import Rsc
from dgsplits.baselines.methods.objectives.sagm import Sagm
from dgsplits.baselines.methods.objectives.vl2v import Vl2vSd
from dgsplits.baselines.methods.schedules.attention import AttentionTuning
from dgsplits.baselines.methods.schedules.lp_ft import LpFt
from dgsplits.errors import DgsplitsError, check_choice

P = TypeVar("P", bound=type[Part])


class ZeroShot(Part):
    name = "zero-shot"
    paper = "Radford et al., Learning Transferable Visual Models From Natural Language Supervision"
    needs = ("text", "pretrained")

    @classmethod
    def defaults(cls, dataset: str | None, recipe: str) -> dict[str, Any]:
        return {"frozen": True, "adapter": None}


class Oracle(Part):
    name = "oracle"
    paper = "Teterwak et al., Is Large-Scale Pretraining the Secret to Good Domain Generalization?"

    @classmethod
    def defaults(cls, dataset: str | None, recipe: str) -> dict[str, Any]:
        return {"test_fraction": 0.2}


_BUILT_IN: tuple[type[Part], ...] = (
    *(ZeroShot, Objective, Oracle, Coral, Mmd, Irm, Vrex, GroupDro, Mixup, Mldg, Dann, Cdann, Grl, Idfm, Rsc, Sagm),
    *(LpFt, AttentionTuning, Mpa, Swad, Miro, Vl2vSd, Clipood, L2Sp, WiseFt),
)
_PARTS = {part.name: part for part in _BUILT_IN}
_OWN_AVERAGE: dict[type[Part], type[Averager]] = {Vl2vSd: Swad, Clipood: BetaAverage}  # unless another is named
_ROLES = {"protocol": (ZeroShot, Oracle), "objective": Objective, "parameters": Schedule, "averaging": Averager}


@dataclass(frozen=True)
class Method:
    name: str
    protocol: type[Part] | None
    objective: type[Objective]
    schedule: type[Schedule] | None
    averager: type[Averager] | None

    @property
    def parts(self) -> list[type[Part]]:
        return [part for part in (self.protocol, self.objective, self.schedule, self.averager) if part]

    def needs(self, what: str) -> str | None:
        """The name of a part that needs `what`."""
        return next((part.name for part in self.parts if what in part.needs), None)


def register(part: P) -> P:
    """A class decorator that makes an `Objective`, a `Schedule` or an `Averager` usable by its `name`."""
    name = vars(part).get("name")
    if not issubclass(part, Objective | Schedule | Averager) or not name or set(name) & set("+./ "):
        raise DgsplitsError(
            f"{part.__name__} must subclass Objective, Schedule or Averager, and set its own plain `name`."
        )
    if _PARTS.get(name) in _BUILT_IN:
        raise DgsplitsError(f"The name {name!r} belongs to a built-in method. Choose another.")
    _PARTS[name] = part
    return part


def load_plugin(file: PathLike) -> None:
    """Run a Python file of the user's own, which registers its methods."""
    path = Path(file)
    if not (path.is_file() and path.suffix == ".py"):
        raise DgsplitsError(f"--plugin {file} does not exist, or is not a .py file.")
    name = f"dgsplits_plugin_{file_digest(path)[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def parse_method(name: str) -> Method:
    chosen: dict[str, Any] = {}
    for word in name.lower().split("+"):
        check_choice("method", word.strip(), _PARTS)
        part = _PARTS[word.strip()]
        if (role := _role(part)) in chosen:
            raise DgsplitsError(f"{chosen[role].name} and {part.name} both set the {role}, so they cannot be joined.")
        chosen[role] = part
    if chosen.get("protocol") is ZeroShot and len(chosen) > 1:
        raise DgsplitsError("zero-shot trains nothing, so it cannot be joined with another method.")
    objective = chosen.get("objective", Objective)
    implied = (Objective, _OWN_AVERAGE.get(objective))
    words = [chosen[role].name for role in _ROLES if role in chosen and chosen[role] not in implied]
    averager = chosen.get("averaging", _OWN_AVERAGE.get(objective))
    return Method("+".join(words) or "erm", chosen.get("protocol"), objective, chosen.get("parameters"), averager)


def list_methods() -> list[dict[str, Any]]:
    """Each method's name, the part that it sets, its paper, and its `--set` keys with their defaults."""
    return [
        {
            "name": name,
            "part": _role(part),
            "paper": part.paper,
            "settings": {
                f"{member.name}.{key}": field.default
                for member in parse_method(name).parts
                for key, field in member.options_type.model_fields.items()
            },
        }
        for name, part in _PARTS.items()
    ]


def _role(part: type[Part]) -> str:
    return next(role for role, kinds in _ROLES.items() if issubclass(part, kinds))  # type: ignore[arg-type]
