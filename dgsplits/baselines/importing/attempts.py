"""Cut a results.jsonl into attempts. It is only ever appended to, so it holds whatever ran in its folder."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dgsplits._utils.files import json_digest
from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError, examples


class Line(BaseModel, extra="allow"):
    step: int
    args: dict[str, Any]
    hparams: dict[str, Any]


Attempt = dict[int, Line]  # by line number


def read_attempts(path: Path) -> list[Attempt]:
    """In the order of their starts. Jobs that shared the folder at one time have their lines mixed."""
    lines = dict(_lines(path))
    first_step = min((line.step for line in lines.values()), default=0)
    attempts: list[Attempt] = []
    latest: dict[str, Attempt] = {}
    previous = None
    for number, line in lines.items():
        key = json_digest([line.args, line.hparams])
        if key not in latest and previous and first_step <= lines[previous].step < line.step:
            raise _altered(path, {previous: lines[previous], number: line})
        if key not in latest or line.step <= next(reversed(latest[key].values())).step:
            latest[key] = {}
            attempts.append(latest[key])
        latest[key][number] = line
        previous = number
    return attempts


def differing_keys(mappings: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return [key for key in keys if len({json_digest(mapping.get(key)) for mapping in mappings}) > 1]


def unreadable(path: Path, number: int, error: ValidationError) -> DgsplitsError:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"])) or "its top level"
    return DgsplitsError(f"Line {number} of {path} is not as DomainBed writes it, at {place}: {fault['msg']}.")


def _altered(path: Path, pair: Attempt) -> DgsplitsError:
    earlier, later = pair
    keys = differing_keys([line.args for line in pair.values()])
    keys += differing_keys([line.hparams for line in pair.values()])
    return DgsplitsError(
        f"Line {later} of {path} goes on from line {earlier}, but they differ in {examples(keys)}. "
        "Mend the line that was altered, or leave the folder out."
    )


def _lines(path: Path) -> Iterator[tuple[int, Line]]:
    texts = read_text(path).split("\n")
    steps: list[int] = []
    for number, text in enumerate(texts, 1):
        try:
            if text.strip():
                line = Line.model_validate(json.loads(text))
                steps.append(line.step)
                yield number, line
        except ValidationError as error:
            raise unreadable(path, number, error) from error
        except ValueError as error:
            if number < len(texts):  # an unfinished last line is that of a run that was cut off
                raise DgsplitsError(f"Line {number} of {path} is not valid JSON. Mend or remove that line.") from error
            was_restarted = len(set(steps)) < len(steps)
            if not was_restarted and (path.parent / "done").exists():
                raise DgsplitsError(
                    f"{path} ends in the middle of a line, number {number}, although its run is done. Copy it again, "
                    "or delete the file `done` beside it to leave the run out."
                ) from error
