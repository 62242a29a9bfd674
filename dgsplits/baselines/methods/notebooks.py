"""Digest a class that has no file, as in a notebook, by its code and by every value that this code can reach."""

import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import torch

from dgsplits._utils.files import bytes_digest, json_digest
from dgsplits.baselines.methods.global_reads import part_read, reads_of

Digests = dict[str, str | None]  # by the name of a global and the part that is read, or of a class's member
_AT_START: dict[type, Digests] = {}  # of the classes that are running
_BEFORE_RUNS: dict[tuple[str, str | None], str | None] = {}  # from what a run left under a name to what it found


def class_digest(kind: type) -> str:
    digests = _AT_START.get(kind) or _as_the_user_set(_Reach(kind).named)
    return json_digest(sorted(item for item in digests.items() if item[1]))


@contextmanager
def ignoring_own_writes(kinds: Iterable[type]) -> Iterator[None]:
    """What changes while a method runs is its counter or its log, and no edit of the user's."""
    found = {kind: _Reach(kind).named for kind in kinds if kind not in _AT_START}
    _AT_START.update({kind: _as_the_user_set(digests) for kind, digests in found.items()})
    try:
        yield
    finally:
        for kind, before in found.items():
            at_start = _AT_START.pop(kind)
            for name, digest in _Reach(kind).named.items():
                if digest != before.get(name):
                    _BEFORE_RUNS[name, digest] = at_start.get(name)


def _as_the_user_set(digests: Digests) -> Digests:
    return {name: _BEFORE_RUNS.get((name, digest), digest) for name, digest in digests.items()}


@cache
def library_folders() -> list[Path]:
    folders = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return [Path(folder).resolve() for folder in folders]


def _is_of_library(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    if package == "dgsplits" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) if package != "__main__" else None
    return bool(file and any(map(Path(file).resolve().is_relative_to, library_folders())))


class _Reach:
    """A library's code counts by its name, the user's by its bytecode, and any other object by what a copy takes.

    A pickle's own bytes would not do, since they hold line numbers, addresses and the order of sets.
    """

    def __init__(self, kind: type) -> None:
        self.named: Digests = {}
        self._seen: dict[int, tuple[Any, str]] = {}  # it holds each value, so that no other gets its id
        self._noted: set[tuple[int, str]] = set()
        self._digest(kind)

    def _digest(self, value: Any) -> str:
        if value is None or type(value) in (str, int, float, bool):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, json_digest([type(value).__name__, self._content(value)])
        return self._seen[id(value)][1]

    def _content(self, value: Any) -> Any:
        if type(value) in (bytes, bytearray):
            return bytes_digest(value)
        if type(value) in (set, frozenset):
            return sorted(map(self._digest, value))
        return [self._digest(part) for part in self._parts(value)]

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple, dict):
            return list(value.items() if type(value) is dict else value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type) or inspect.ismodule(value):
            return self._of_namespace(value)
        if isinstance(value, torch.Tensor) and not value.is_meta:  # whose copy would name its address and its device
            flat = value.detach().cpu().to_dense().flatten().clone(memory_format=torch.contiguous_format)
            return str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy().tobytes()
        return _state_of(value)

    def _of_function(self, function: FunctionType) -> list[Any]:
        enclosed = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                enclosed.append(cell.cell_contents)
        module = function.__globals__.get("__name__")  # a decorator copies `__module__` from what it wraps
        if _is_of_library(module):
            return [module, function.__qualname__, enclosed]
        scope = function.__globals__
        reads = [(name, steps) for name, steps in reads_of(function.__code__) if name in scope]
        parts = {f"{name}{steps}": part_read(scope[name], steps) for name, steps in reads}
        self._note(module, scope, parts, sorted(parts))
        return [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, vars(function)]

    def _of_namespace(self, owner: Any) -> list[Any]:
        is_class = isinstance(owner, type)
        module = owner.__module__ if is_class else owner.__name__
        if _is_of_library(module):
            return [module, owner.__name__]
        members = dict(vars(owner))
        names = [name for name, member in members.items() if not name.startswith("__") or inspect.isfunction(member)]
        self._note(owner.__name__, owner if is_class else vars(owner), members, names)
        return [owner.__name__, owner.__bases__ if is_class else None]

    def _note(self, prefix: object, owner: object, scope: dict[str, Any], names: list[str]) -> None:
        for name in names:
            if (id(owner), name) not in self._noted:
                self._noted.add((id(owner), name))
                key = f"{prefix}.{name}"
                while key in self.named:  # a class that was defined again has the name of the old one
                    key += "'"
                self.named[key] = None
                self.named[key] = self._digest(scope[name])


def _state_of(value: Any) -> list[Any]:
    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    try:
        state = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # it cannot be copied, as a lock or an open file cannot
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(state, str):
        return [state, getattr(value, "__wrapped__", None)]
    return [*state[:3], *(list(items or ()) for items in state[3:5])]
