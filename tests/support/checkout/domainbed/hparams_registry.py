import numpy as np

from domainbed.lib import misc

# Each is a default, and the values that a search draws from.
SHARED = {
    "lr": (0.004, [0.001, 0.002, 0.008, 0.016]),
    "weight_decay": (0.0, [1e-4, 1e-3]),
    "batch_size": (4, [3, 5, 6]),
    "resnet_dropout": (0.0, [0.0, 0.25]),
    "data_augmentation": (True, [True]),
    "class_balanced": (False, [False]),
    "nonlinear_classifier": (False, [False]),
    "resnet18": (False, [False]),
    "freeze_bn": (False, [False]),
}
OWN = {
    "Pull": {"lambda": (0.5, [0.1, 1.0, 10.0]), "pull_anneal_iters": (3, [1, 2])},
}


def _table(algorithm, dataset):
    small = {"batch_size": (8, [7, 9])} if dataset == "RotatedMNIST" else {}
    return SHARED | small | OWN.get(algorithm, {})


def default_hparams(algorithm, dataset):
    return {key: default for key, (default, _) in _table(algorithm, dataset).items()}


def random_hparams(algorithm, dataset, seed):
    return {
        key: np.random.RandomState(misc.seed_hash(seed, key)).choice(values)
        for key, (_, values) in _table(algorithm, dataset).items()
    }
