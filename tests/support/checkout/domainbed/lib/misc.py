import random
import zlib


def seed_hash(*parts):
    return zlib.crc32(repr(parts).encode()) >> 1


class RunningMean:
    """State that no `state_dict` holds."""

    def __init__(self):
        self.count, self.value = 0, 0.0

    def add(self, value):
        self.count += 1
        self.value += (value - self.value) / self.count
        return self.value


def split_dataset(dataset, n, seed=0):
    shuffled = random.Random(seed).sample(list(dataset), len(dataset))
    return shuffled[:n], shuffled[n:]
