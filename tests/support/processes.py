"""Real second processes."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_python(*arguments, check=True, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | {key: str(value) for key, value in environment.items()},
    )
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done
