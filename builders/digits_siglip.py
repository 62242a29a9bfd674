"""Build the built-in release `digits-siglip`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

from builders.common import build_builtin


def main(arguments: list[str] | None = None) -> None:
    build_builtin("digits", arguments, thresholds="matched", prompt="a photo of the number {}")


if __name__ == "__main__":
    main()
