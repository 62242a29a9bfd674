"""Weight averaging, as callbacks that work in any Trainer."""
