"""A small package with the interface of SWAD's fork, written for these tests. It holds none of that fork's code."""

import argparse

from domainbed import hparams_registry
from domainbed.trainer import train

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--algorithm", default="ERM")
    parser.add_argument("--dataset", default="PACS")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--smoothing", type=float, default=0.125)
    parser.add_argument("--plot", action="store_true")
    args = parser.parse_args()
    hparams = hparams_registry.default_hparams(args.algorithm, args.dataset)
    hparams["smoothing"] = args.smoothing
    train(args, hparams, args.steps, [])
