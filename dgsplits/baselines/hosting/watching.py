"""Find out which hyperparameters an algorithm reads, by watching it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from dgsplits.baselines.hosting.names import PREFIX


class Watched(dict[str, Any]):
    """The `hparams` that an algorithm is given. As in SWAD's, a key is an attribute too."""

    reads: ClassVar[set[str]] = set()  # that of the running algorithm, so that its copies of `hparams` count as well

    def __getitem__(self, key: str) -> Any:
        Watched.reads.add(key)
        return super().__getitem__(key)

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
        """With this defined, `dict(hparams)` and `**hparams` go through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Watched, (dict(super().items()),)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def setdefault(self, key: str, default: Any = None) -> Any:
        Watched.reads.add(key)
        return super().setdefault(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        Watched.reads.add(key)
        return super().pop(key, *default)

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def copy(self) -> Self:
        return type(self)(super().items())


def watched(values: dict[str, Any]) -> Watched:
    return Watched({key: watched(value) if isinstance(value, dict) else value for key, value in values.items()})
