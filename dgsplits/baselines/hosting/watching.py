"""Find out which hyperparameters an algorithm reads, by watching it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from dgsplits.baselines.hosting.names import PREFIX

LISTED = "*"  # among the reads once the keys were listed, after which a copy under any name may hold them


class Watched(dict[str, Any]):
    """The `hparams` that an algorithm is given. As in SWAD's, a key is an attribute too."""

    reads: ClassVar[set[str]] = set()  # that of the running algorithm, so that its copies of `hparams` count as well
    overwritten_keys: frozenset[str] = frozenset()  # these no longer hold what the user gave

    def _note(self, key: str) -> str:
        """The key as plain text. To go through all the keys, as a copy or a log does, reads none of them."""
        if isinstance(key, _Key):
            return str(key)
        if key not in self.overwritten_keys:
            Watched.reads.add(key)
        return key

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._note(key))

    def __setitem__(self, key: str, value: Any) -> None:
        if isinstance(key, _Key):  # as when each value is converted
            key = str(key)
        elif super().__contains__(key):
            vars(self)["overwritten_keys"] = self.overwritten_keys | {key}
        super().__setitem__(key, value)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(str(key) if isinstance(key, _Key) else key)

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"{key} has no value. Add it to the registry, or give --set {PREFIX}.{key}=VALUE")

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__"):
            raise AttributeError(key)
        try:
            return self[key]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value

    def __iter__(self) -> Iterator[str]:
        """With this defined, `dict(hparams)` and `**hparams` go through `keys`."""
        Watched.reads.add(LISTED)
        keys = super().__iter__()
        return (_Key(key) if isinstance(key, str) and key not in self.overwritten_keys else key for key in keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Watched, (dict(super().items()),), vars(self)

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override]
        self.update(other)
        return self

    def update(self, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return super().setdefault(self._note(key), default)

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(self._note(key), *default)

    def keys(self) -> Any:
        return dict.fromkeys(iter(self)).keys()

    def items(self) -> Any:
        return dict(self).items()

    def copy(self) -> Self:
        copied = type(self)(super().items())
        vars(copied).update(vars(self))
        return copied


class _Key(str):
    """A key in a plain copy of `hparams`. To look it up, or to bind it to a parameter, Python must compare it."""

    __slots__ = ()
    __hash__ = str.__hash__

    def _picked(self, matches: bool) -> bool:
        if matches is True:
            Watched.reads.add(str(self))
        return matches

    def __eq__(self, other: object) -> bool:
        matches = super().__eq__(other)
        return matches if isinstance(other, _Key) else self._picked(matches)

    def __contains__(self, word: Any) -> bool:
        return self._picked(super().__contains__(word))

    def startswith(self, *start: Any) -> bool:
        return self._picked(super().startswith(*start))

    def endswith(self, *end: Any) -> bool:
        return self._picked(super().endswith(*end))


def watched(values: dict[str, Any]) -> Watched:
    return Watched({key: watched(value) if isinstance(value, dict) else value for key, value in values.items()})
