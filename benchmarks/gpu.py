"""Check that encoding and training are right on this machine's GPU, and time them beside plain PyTorch loops.

python -m benchmarks.gpu [encoding|training|routes|resnet]

It needs no network: the weights are random and the images are generated. Without CUDA it runs small, on the CPU.
A wrong result fails the command. Speeds are only reported.
"""

import argparse
import importlib
import os
import sys
import time
import traceback

from benchmarks.common import empty_cache, hardware

PARTS = ("encoding", "training", "routes", "resnet")


def passes(name, check):
    """One check's crash must not hide what the others would find."""
    start = time.perf_counter()
    try:
        finding = check()
    except Exception:
        traceback.print_exc()
        print(f"FAILED  {name}", flush=True)
        return False
    print(f"ok      {name}: {finding} [{time.perf_counter() - start:.0f} s]", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, all")
    part = parser.parse_args().part
    print(hardware(), flush=True)
    failed = []
    with empty_cache() as scratch:
        for name in [part] if part else PARTS:
            checks = importlib.import_module(f"benchmarks.gpu_{name}").checks(scratch)
            failed += [title for title, check in checks if not passes(title, check)]
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}.")
    print("Every check passed.")


if __name__ == "__main__":
    # Before any library reads them. cuBLAS needs the second to repeat its results exactly.
    os.environ |= {"HF_HUB_OFFLINE": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    main()
