# The public names. lazy_loader reads this file, and imports each name at its first use.
from .checking import check
from .packing import pack
from .pushing import push

__all__ = ["check", "pack", "push"]
