"""Build an algorithm without fetching the pretrained weights that its constructor asks for."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

import torchvision

from dgsplits.baselines.hosting.checkout import Checkout, replaced


class DownloadStopped(BaseException):
    """No `Exception`, so that no library catches it and tries again."""


@contextmanager
def without_pretrained_weights(checkout: Checkout) -> Iterator[None]:
    """The builders of torchvision and timm give random weights."""
    import timm  # here, since a frozen run needs none of it

    def untrained(build: Any, *names: Any, pretrained: bool = False, weights: Any = None, **options: Any) -> Any:
        return build(*names, **options)

    builders = [(torchvision.models, name) for name in torchvision.models.list_models(torchvision.models)]
    builders.append((timm, "create_model"))
    imported_by_name = checkout.bindings_of([getattr(*builder) for builder in builders])
    with ExitStack() as stack:
        for owner, name in (*builders, *imported_by_name):
            stack.enter_context(replaced(owner, name, partial(untrained, getattr(owner, name))))
        yield


@contextmanager
def without_downloads(checkout: Checkout) -> Iterator[None]:
    """Whatever else would be fetched raises `DownloadStopped`."""

    def stop(*_: Any, **__: Any) -> NoReturn:
        raise DownloadStopped

    with without_pretrained_weights(checkout), replaced(socket, "getaddrinfo", stop):
        yield
