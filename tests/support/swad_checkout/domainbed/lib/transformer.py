"""No algorithm uses it, and it needs a library as that once was."""

import torch


class Transformer(torch.nn.Module):
    KNOWN = (torch.nn.RetiredLayer,)
