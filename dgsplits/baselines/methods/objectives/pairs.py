"""Domain pairs for Mixup and MLDG."""

import numpy as np


def cyclic_pairs(generator: np.random.Generator, domain_count: int) -> list[tuple[int, int]]:
    """Shuffle the domains, and pair each with the next."""
    order = generator.permutation(domain_count).tolist()
    return list(zip(order, order[1:] + order[:1], strict=True))
