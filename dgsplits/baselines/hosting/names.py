"""How a hosted algorithm and its settings are named."""

from dgsplits.errors import DgsplitsError

PREFIX = "domainbed"
# From DomainBed's key to the setting that every method has.
SHARED_KEYS = {
    "lr": "lr",
    "weight_decay": "weight_decay",
    "batch_size": "batch_size",
    "class_balanced": "class_balanced",
    "data_augmentation": "augment",
    "resnet_dropout": "dropout",
}
BATCH_NORM_KEY = "freeze_bn"  # it follows the setting batch_norm


def is_hosted(part_name: str) -> bool:
    return part_name.lower().startswith(f"{PREFIX}:")


def settings_prefix(part_name: str) -> str:
    """What stands before the dot in the keys of a part's own settings."""
    return PREFIX if is_hosted(part_name) else part_name


def file_name(method_name: str) -> str:
    """Windows allows no colon."""
    return method_name.replace(f"{PREFIX}:", f"{PREFIX}-")


def refuse_batch_norm_key(key: str) -> None:
    if key == f"{PREFIX}.{BATCH_NORM_KEY}":
        raise DgsplitsError(f"{key} cannot be set. Give batch_norm=frozen or batch_norm=live, which every method has.")
