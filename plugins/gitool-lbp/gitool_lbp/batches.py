"""The pictures of `lbp` for a whole batch in torch, so that it can stay on a GPU. They are equal bit for bit."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from gitool import PixelTransform
from gitool_lbp.codes import circle
from gitool_lbp.components import Lbp
from gitool_lbp.pictures import lay_out


def batch_coder(options: Lbp) -> Callable[[Tensor], Tensor]:
    """For uint8 (B, H, W, 3)."""
    to_grey = PixelTransform.model_validate("grayscale").build_for_batches()
    assert to_grey is not None

    def code(pictures: Tensor) -> Tensor:
        colours = list(pictures.unbind(3))
        greys = colours if options.per_channel else [to_grey(pictures)[..., 0]]
        return torch.stack(lay_out(options, colours, greys, _codes, Tensor.byte), dim=3)

    return code


def _codes(grey: Tensor, points: int, radius: float, method: str) -> Tensor:
    bits = _neighbours(grey, points, radius)
    if method == "uniform":
        changes = (bits[1:] != bits[:-1]).sum(0)
        return torch.where(changes <= 2, bits.sum(0), points + 1).byte()
    codes = bits[0].long()
    for point in range(1, points):
        codes |= bits[point].long() << point
    turned = codes
    for _ in range(points - 1 if method == "ror" else 0):
        turned = (turned >> 1) | ((turned & 1) << (points - 1))
        codes = torch.minimum(codes, turned)
    return codes.byte() if points <= 8 else codes


def _neighbours(grey: Tensor, points: int, radius: float) -> Tensor:
    """(points, B, H, W): whether each neighbour reaches its centre, by the arithmetic of `codes._compare`."""
    (height, width), margin = grey.shape[1:], int(radius) + 2
    padded, bits = pad(grey.double(), (margin,) * 4), []
    for down, across, dy, dx in _places(points, radius, (height, width), grey.device):
        window = padded[:, margin + down :, margin + across :][:, : height + 1, : width + 1]
        rows = (1 - dx) * window[..., :-1] + dx * window[..., 1:]
        bits.append((1 - dy) * rows[:, :-1] + dy * rows[:, 1:] >= grey)
    return torch.stack(bits)


@lru_cache(maxsize=32)
def _places(
    points: int, radius: float, shape: tuple[int, int], device: torch.device
) -> list[tuple[int, int, Tensor, Tensor]]:
    (down, below), (across, beside) = circle(points, radius, shape)
    fractions = torch.tensor(below, device=device)[..., None], torch.tensor(beside, device=device)
    return list(zip(down.tolist(), across.tolist(), *fractions, strict=True))
