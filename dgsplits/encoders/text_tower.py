"""The text half of an image-text model, whichever library it comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dgsplits.errors import DgsplitsError


@dataclass(frozen=True)
class TextTower:
    network: nn.Module
    tokenize: Callable[[list[str]], Tensor]  # padded on the right, to the full length
    run: Callable[[Any, Tensor], Tensor]  # from the network and tokens to embeddings
    logit_scale: float

    def encode(self, texts: Sequence[str], prefix: Tensor | None = None) -> Tensor:
        """An embedding for each text. The rows of `prefix` are read as tokens before each, and get gradients."""
        tokens = self.tokenize(list(texts))
        device = self._vocabulary.weight.device
        if prefix is None:
            return self.run(self.network, tokens.to(device, non_blocking=True))
        start = self._length_up_to("")
        tokens = self._with_room(tokens, start, len(prefix))

        def put_prefix(module: nn.Module, inputs: Any, vectors: Tensor) -> Tensor:
            return vectors.slice_scatter(prefix.expand(len(vectors), -1, -1), 1, start, start + len(prefix))

        with self._vocabulary.register_forward_hook(put_prefix):
            return self.run(self.network, tokens.to(device, non_blocking=True))

    def token_vectors(self, words: str) -> Tensor:
        """The `prefix` that reads as these words."""
        tokens = self.tokenize([words])[0, self._length_up_to("") : self._length_up_to(words)]
        return self._vocabulary.weight.detach()[tokens]

    @property
    def token_width(self) -> int:
        return self._vocabulary.embedding_dim

    @property
    def _vocabulary(self) -> nn.Embedding:
        layers = self.network.named_modules()
        return next(layer for name, layer in layers if isinstance(layer, nn.Embedding) and "position" not in name)

    def _length_up_to(self, words: str) -> int:
        """The place of the token that would follow them. Some tokenizers begin with a token of their own."""
        one, other = self.tokenize([f"{words} {next_word}".strip() for next_word in ("a", "the")])
        if one.equal(other):
            raise DgsplitsError(f"{words!r} is too long for the text tower, which reads {len(one)} tokens.")
        return int((one != other).nonzero()[0])

    def _with_room(self, tokens: Tensor, start: int, count: int) -> Tensor:
        """With `count` stand-ins at `start`, at the cost of padding alone."""
        shortest = self.tokenize(["a"])[0]
        length = len(shortest)
        if count >= length or (tokens[:, -count - 1 :] != shortest[-1]).any():
            raise DgsplitsError(
                f"A prefix of {count} tokens leaves no room for a class's name in the {length} that the text tower "
                "reads. Use fewer tokens."
            )
        stand_ins = shortest[start].expand(len(tokens), count)
        return torch.cat([tokens[:, :start], stand_ins, tokens[:, start:-count]], 1)
