"""Method names, and how they join with `+`."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from dgsplits._utils.files import PathLike
from dgsplits.baselines.blame import blaming
from dgsplits.baselines.hosting.checkout import open_checkout
from dgsplits.baselines.hosting.names import PREFIX, is_hosted, settings_prefix
from dgsplits.baselines.hosting.objective import Hosted, hosted_objective
from dgsplits.baselines.methods.adaptation.base import Adaptation, AdaptationOptions
from dgsplits.baselines.methods.adaptation.t3a import T3a
from dgsplits.baselines.methods.adaptation.tent import Tent
from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.averaging.beta import BetaAverage
from dgsplits.baselines.methods.averaging.mpa import Mpa
from dgsplits.baselines.methods.averaging.swad import Swad
from dgsplits.baselines.methods.averaging.wise_ft import WiseFt
from dgsplits.baselines.methods.base import Case, Need, Objective, Part, Schedule
from dgsplits.baselines.methods.notebooks import ignoring_own_writes
from dgsplits.baselines.methods.objectives.alignment import Coral, Mmd
from dgsplits.baselines.methods.objectives.cad import Cad, CondCad
from dgsplits.baselines.methods.objectives.causirl import CausirlCoral, CausirlMmd
from dgsplits.baselines.methods.objectives.clipood import Clipood
from dgsplits.baselines.methods.objectives.coop import Coop
from dgsplits.baselines.methods.objectives.dann import Cdann, Dann
from dgsplits.baselines.methods.objectives.dfr import Dfr
from dgsplits.baselines.methods.objectives.eqrm import Eqrm
from dgsplits.baselines.methods.objectives.erm_plus_plus import ErmPlusPlus
from dgsplits.baselines.methods.objectives.fish import Fish
from dgsplits.baselines.methods.objectives.fishr import Fishr
from dgsplits.baselines.methods.objectives.grl import Grl
from dgsplits.baselines.methods.objectives.groupdro import GroupDro
from dgsplits.baselines.methods.objectives.idfm import Idfm
from dgsplits.baselines.methods.objectives.iga import Iga
from dgsplits.baselines.methods.objectives.information import IbErm, IbIrm
from dgsplits.baselines.methods.objectives.invariance import Irm, Vrex
from dgsplits.baselines.methods.objectives.l2sp import L2Sp
from dgsplits.baselines.methods.objectives.logit_adjust import LogitAdjust
from dgsplits.baselines.methods.objectives.masks import AndMask, SandMask
from dgsplits.baselines.methods.objectives.miro import Miro
from dgsplits.baselines.methods.objectives.mixup import Mixup
from dgsplits.baselines.methods.objectives.mldg import Mldg
from dgsplits.baselines.methods.objectives.rdm import Rdm
from dgsplits.baselines.methods.objectives.rsc import Rsc
from dgsplits.baselines.methods.objectives.sagm import Sagm
from dgsplits.baselines.methods.objectives.sagnet import SagNet
from dgsplits.baselines.methods.objectives.sam import Sam
from dgsplits.baselines.methods.objectives.sd import Sd
from dgsplits.baselines.methods.objectives.selfreg import SelfReg
from dgsplits.baselines.methods.objectives.styles import Dsu, MixStyle
from dgsplits.baselines.methods.objectives.tip_adapter import TipAdapter
from dgsplits.baselines.methods.objectives.trm import Trm
from dgsplits.baselines.methods.objectives.urm import Urm
from dgsplits.baselines.methods.objectives.vl2v import Vl2vSd
from dgsplits.baselines.methods.plugins import OwnCode, check_hooks, own_code, run_plugin, uncalled_methods
from dgsplits.baselines.methods.schedules.attention import AttentionTuning
from dgsplits.baselines.methods.schedules.clip_adapter import ClipAdapter
from dgsplits.baselines.methods.schedules.lora import Lora
from dgsplits.baselines.methods.schedules.lp_ft import LpFt
from dgsplits.errors import DgsplitsError, examples, unknown_choice

logger = logging.getLogger(__name__)
P = TypeVar("P", bound=type[Part])


class ZeroShot(Part):
    name = "zero-shot"
    paper = "Radford et al., Learning Transferable Visual Models From Natural Language Supervision"
    needs = (Need.TEXT, Need.PRETRAINED)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"frozen": True, "adapter": None}


class Oracle(Part):
    name = "oracle"
    paper = "Teterwak et al., Is Large-Scale Pretraining the Secret to Good Domain Generalization?"

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"test_fraction": 0.2}


_BUILT_IN: tuple[type[Part], ...] = (
    ZeroShot,
    Objective,
    Oracle,
    Coral,
    Mmd,
    Irm,
    Vrex,
    GroupDro,
    Mixup,
    Mldg,
    Dann,
    Cdann,
    Grl,
    Idfm,
    Rsc,
    Sagm,
    LpFt,
    AttentionTuning,
    Mpa,
    Swad,
    Miro,
    Vl2vSd,
    Clipood,
    L2Sp,
    WiseFt,
    Sd,
    IbErm,
    IbIrm,
    Iga,
    Fish,
    Fishr,
    Eqrm,
    Rdm,
    AndMask,
    SandMask,
    CausirlCoral,
    CausirlMmd,
    SelfReg,
    SagNet,
    Cad,
    CondCad,
    Urm,
    Trm,
    LogitAdjust,
    Dfr,
    TipAdapter,
    ClipAdapter,
    Lora,
    ErmPlusPlus,
    Sam,
    MixStyle,
    Dsu,
    Coop,
    T3a,
    Tent,
)
_PARTS = {part.name: part for part in _BUILT_IN}  # by the name in lower case
_OWN_CODE: dict[type[Part], OwnCode] = {}  # of the user's own parts, as they were when registered
_LOADED_FILES: set[Path] = set()
# Unless another is named.
_OWN_AVERAGE: dict[type[Part], type[Averager]] = {Vl2vSd: Swad, Clipood: BetaAverage, ErmPlusPlus: Mpa}
_WORD = re.compile(r"(?:^|\+)(\s*erm\+\+\s*(?=\+|$)|[^+]*)", re.IGNORECASE)  # one name has pluses of its own
_ROLES = {
    "protocol": (ZeroShot, Oracle),
    "objective": Objective,
    "parameters": Schedule,
    "averaging": Averager,
    "adaptation": Adaptation,
}


@dataclass(frozen=True)
class Method:
    name: str
    protocol: type[Part] | None
    objective: type[Objective]
    schedule: type[Schedule] | None
    averager: type[Averager] | None
    adaptation: type[Adaptation] | None = None

    @property
    def parts(self) -> list[type[Part]]:
        return [part for part in (self.protocol, self.objective, self.schedule, self.averager, self.adaptation) if part]

    @property
    def plain(self) -> "Method":
        """The method that it trains as."""
        if self.adaptation is None:
            return self
        return replace(self, name=self.name.removesuffix(f"+{self.adaptation.name}"), adaptation=None)

    @property
    def trains(self) -> bool:
        return self.protocol is not ZeroShot

    @property
    def plugins(self) -> dict[str, str]:
        """The digest of each part that is the user's own code."""
        digests = {part.name: code.digest for part, code in own_parts([self]).items()}
        return digests | ({self.hosted.name: self.hosted.digest} if self.hosted else {})

    @property
    def hosted(self) -> type[Hosted] | None:
        """Its objective, if that is a class of a DomainBed checkout."""
        return self.objective if issubclass(self.objective, Hosted) else None

    def needs(self, need: Need) -> str | None:
        """The name of a part that has this need."""
        return next((part.name for part in self.parts if need in part.needs), None)


def own_parts(methods: Iterable[Method]) -> dict[type[Part], OwnCode]:
    return {part: _OWN_CODE[part].as_now() for method in methods for part in method.parts if part in _OWN_CODE}


@contextmanager
def running_own_code(methods: Iterable[Method]) -> Iterator[None]:
    """Around whatever calls their parts: an error in the user's files names its line."""
    codes = [_OWN_CODE[part] for method in methods for part in method.parts if part in _OWN_CODE]
    files = {file for code in codes for file in code.files}
    fileless = [kind for code in codes for kind in code.fileless]
    with ignoring_own_writes(fileless), blaming("Your code", lambda file: file.resolve() in files):
        yield


def part_named(name: str) -> type[Part] | None:
    return _PARTS.get(name.lower())


def register(part: P) -> P:
    """Make a method of your own usable by its `name`, in any case. Use it as a class decorator.

    Args:
        part: A subclass of `Objective`, `Schedule`, `Averager` or `Adaptation` that sets `name`.

    Returns:
        The class itself.

    Example:
        >>> @dgsplits.baselines.register
        ... class Halved(dgsplits.baselines.Objective):
        ...     name = "halved"
        ...     def loss(self, model, batch):
        ...         return super().loss(model, batch) / 2
    """
    name = vars(part).get("name")
    is_plain = isinstance(name, str) and name and not re.search(r"[+./\\\s]", name)
    if not (issubclass(part, Objective | Schedule | Averager | Adaptation) and is_plain):
        raise DgsplitsError(
            f"{part.__name__} must subclass Objective, Schedule, Averager or Adaptation, and set its own `name`, "
            "without a space, a slash, a dot or a plus."
        )
    if is_built_in(part.name) or is_hosted(part.name):
        raise DgsplitsError(f"The name {name!r} belongs to a built-in method. Choose another.")
    check_hooks(part)
    if issubclass(part, Adaptation):
        _check_adaptation(part)
    options = part.options_type
    if strays := [key for key in (*options.search, *options.scaled) if key not in options.model_fields]:
        raise DgsplitsError(f"`search` or `scaled` of {options.__name__} names {examples(strays)}, which is no option.")
    if unknown := [need for need in part.needs if need not in list(Need)]:
        logger.warning("%s needs %s, which means nothing. Choose from: %s.", name, examples(unknown), ", ".join(Need))
    if uncalled := uncalled_methods(part):
        logger.warning(
            "%s defines %s, which dgsplits never calls. To have a DomainBed algorithm run whole, use --domainbed.",
            name,
            " and ".join(uncalled),
        )
    adopt(part, own_code(part))
    return part


def _check_adaptation(part: type[Adaptation]) -> None:
    if not issubclass(part.options_type, AdaptationOptions):
        raise DgsplitsError(f"The options of {part.__name__} must subclass AdaptationOptions.")
    if part.options_type.search or part.overrides("search_ranges"):
        raise DgsplitsError(f"{part.__name__} cannot have search ranges, since only the target could judge its draws.")
    if part.changes_network():
        raise DgsplitsError(f"{part.__name__} has no say in training. Change its copy of the network in `__init__`.")


def adopt(part: type[Part], code: OwnCode) -> None:
    _PARTS[part.name.lower()] = part
    _OWN_CODE[part] = code


def registered_part(name: str) -> type[Part] | None:
    return hosted_objective(name) if is_hosted(name) else _PARTS.get(name.lower())


def is_built_in(name: str) -> bool:
    return _PARTS.get(name.lower()) in _BUILT_IN


def load_plugins(files: Iterable[PathLike], domainbed: PathLike | None = None, warns: bool = True) -> None:
    """Run Python files of the user's own, which register their methods, and open their DomainBed checkout."""
    if domainbed:
        open_checkout(domainbed)
    origins: dict[str, Path] = {}
    for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
        before = dict(_PARTS)
        run_plugin(path)
        registered = [name for name, part in _PARTS.items() if before.get(name) is not part]
        # Only at first: when a file runs again, the modules that it imports do not register anew.
        if warns and not registered and path not in _LOADED_FILES:
            logger.warning("%s registers no method. If it defines one, put @register above its class.", path)
        _LOADED_FILES.add(path)
        for name in registered:
            if origins.setdefault(name, path) != path:
                raise DgsplitsError(f"Both {origins[name]} and {path} register a method {name!r}. Rename one.")


def parse_method(name: str) -> Method:
    chosen: dict[str, Any] = {}
    for word in _WORD.findall(name):
        part = registered_part(word.strip())
        if part is None:
            unknown = unknown_choice("method", word.strip().lower(), _PARTS)
            raise DgsplitsError(f"{unknown} A method of your own needs @register, and --plugin with its file.")
        role = _role(part)
        if role in chosen:
            raise DgsplitsError(f"{chosen[role].name} and {part.name} both set the {role}, so they cannot be joined.")
        chosen[role] = part
    if chosen.get("protocol") is ZeroShot and len(chosen) > 1:
        raise DgsplitsError("zero-shot trains nothing, so it cannot be joined with another method.")
    objective = chosen.get("objective", Objective)
    if not objective.uses_gradients and chosen.keys() & {"parameters", "averaging"}:
        raise DgsplitsError(f"{objective.name} takes no steps, so it cannot be joined with a schedule or an average.")
    if issubclass(objective, Hosted) and "parameters" in chosen:
        schedule = chosen["parameters"].name
        raise DgsplitsError(f"{objective.name} chooses what it trains itself, so it cannot be joined with {schedule}.")
    adaptation = chosen.pop("adaptation", None)
    if issubclass(objective, Hosted) and adaptation:
        raise DgsplitsError(f"{objective.name} predicts in its own way, so it cannot be joined with {adaptation.name}.")
    own_average = _OWN_AVERAGE.get(objective)
    words = [chosen[role].name for role in _ROLES if role in chosen and chosen[role] not in (Objective, own_average)]
    method = Method(
        name=("+".join(words) or "erm") + (f"+{adaptation.name}" if adaptation else ""),
        protocol=chosen.get("protocol"),
        objective=objective,
        schedule=chosen.get("parameters"),
        averager=chosen.get("averaging", own_average),
        adaptation=adaptation,
    )
    if len({part.name.lower() for part in method.parts}) < len(method.parts):
        raise DgsplitsError(f"Two parts of {name} have one name, and so would share their settings. Rename yours.")
    return method


def list_methods(*, domainbed: PathLike | None = None) -> list[dict[str, Any]]:
    """List the methods, your registered ones included.

    Args:
        domainbed: A DomainBed checkout, whose `ALGORITHMS` are then listed too.

    Returns:
        For each method, its `name`, the `part` that it sets, its `paper`, and `settings`: its `--set` keys with
        their defaults.

    Example:
        >>> [method["name"] for method in dgsplits.baselines.list_methods()][:2]
        ['zero-shot', 'erm']
    """
    parts = list(_PARTS.values())
    if domainbed:
        names = getattr(open_checkout(domainbed).algorithms, "ALGORITHMS", [])
        parts += [hosted_objective(f"{PREFIX}:{name}") for name in names]
    return [
        {"name": part.name, "part": _role(part), "paper": part.paper, "settings": _option_defaults(part.name)}
        for part in parts
    ]


def _option_defaults(name: str) -> dict[str, Any]:
    defaults = {}
    for part in parse_method(name).parts:
        for key, field in part.options_type.model_fields.items():
            defaults[f"{settings_prefix(part.name)}.{key}"] = (
                None if field.is_required() else field.get_default(call_default_factory=True)
            )
    return defaults


def _role(part: type[Part]) -> str:
    return next(role for role, kinds in _ROLES.items() if issubclass(part, kinds))  # type: ignore[arg-type]
