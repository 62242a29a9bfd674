"""IP/OOP and class-wise splits, metrics and baselines for domain generalization.

The public surface is `__all__` here and in `dgsplits.baselines`, `dgsplits.analysis` and `dgsplits.results`.
"""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
