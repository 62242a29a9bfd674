"""Build the built-in release `office31-siglip`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

from builders.common import build_builtin

WORDING = {"back_pack": "backpack", "mouse": "computer mouse", "punchers": "hole punch"}


def main(arguments: list[str] | None = None) -> None:
    build_builtin("office31", arguments, thresholds="matched", wording=WORDING)


if __name__ == "__main__":
    main()
