"""A flag that takes several values also takes them as one list, as in `--prompt '["a {}", "the {}"]'`."""

import os
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

_WITH_COMMAS = ("--thresholds", "--edges", "--pixel-range")


class ListFlags(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = [flag for parameter in self.params if parameter.multiple for flag in parameter.opts]
        words = iter(args)
        spelt_out = []
        for word in words:
            flag, equals, value = word.partition("=")
            if flag in (*repeatable, *_WITH_COMMAS) and (given := value if equals else next(words, None)) is not None:
                spelt_out += [f"{flag}={item}" for item in _values(flag, given)]
            else:
                spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


class Commands(typer.Typer):
    """Its commands are `ListFlags`."""

    def command(self, *args: Any, **options: Any) -> Callable[[Any], Any]:
        options.setdefault("cls", ListFlags)
        return super().command(*args, **options)


def _values(flag: str, given: str) -> list[str]:
    from dgsplits._utils.lists import written_list

    items = None if os.path.exists(given) else written_list(flag, given)  # a folder may be named [project]
    if items is None:
        return [given]
    texts = [str(item) for item in items]
    return [",".join(texts)] if flag in _WITH_COMMAS else texts
