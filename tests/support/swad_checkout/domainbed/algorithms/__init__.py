from .algorithms import *  # noqa: F403


def get_algorithm_class(name):
    return globals()[name]
