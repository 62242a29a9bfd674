"""What a frozen run trains in place of the backbone."""

from torch import Tensor, nn
from torch.nn.functional import normalize

from dgsplits.encoders.model import Tap, Tower

# The correction learns at the head's rate, at which it would otherwise soon drown the embedding.
# This value keeps erm near a logistic regression on camera traps, and saved runs depend on it.
_CORRECTION_SHARE = 0.02


class Adapter(Tower):
    """An embedding plus a small learned correction. That starts at zero, so the start is the pretrained model."""

    def __init__(self, width: int, hidden: int) -> None:
        up = nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(up.weight)
        super().__init__(nn.Sequential(nn.Linear(width, hidden), nn.GELU(), up))
        self.length = width**0.5

    def forward(self, embeddings: Tensor) -> Tensor:
        embeddings = self.length * normalize(embeddings, dim=-1)
        return embeddings + _CORRECTION_SHARE * self.network(embeddings)

    def taps(self) -> list[Tap]:
        return [Tap(self.network, -1)]
