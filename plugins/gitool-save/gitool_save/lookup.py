"""The fast path: a table of all 16.7 million colours, made once and kept in gitool's cache."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gitool import Array, cached_file

if TYPE_CHECKING:
    from torch import Tensor

COLOURS = 1 << 24
#: Pixels in a piece of work, few enough to stay in the processor's cache.
LOOKUP_PIECE, DIRECT_PIECE = 1 << 16, 1 << 12
#: Up to this many pixels are worked out directly, so that one small picture never waits for a table.
DIRECT_PIXELS = 1_000_000
#: The cache keeps four tables, of 64 MB each.
CACHE_BYTES = 260 * 2**20


class ColourTable:
    """Applies a function of (N, 3) uint8 colours to pictures, exactly, with no interpolation.

    `settings` is text that differs whenever the function's settings do.
    """

    def __init__(self, function: Callable[[Array], Array], settings: str) -> None:
        self._function, self._settings = function, settings
        self._table: Array | None = None
        self._seen, self._lock = 0, threading.Lock()

    def __call__(self, rgb: Array) -> Array:
        pixels = np.ascontiguousarray(rgb).reshape(1, -1, 3)
        with self._lock:
            self._seen += pixels.shape[1]
            if self._table is None and self._seen > DIRECT_PIXELS:
                self._table = self._load()
        if self._table is None:
            return self._direct(pixels[0]).reshape(rgb.shape)
        result = np.empty_like(pixels)
        for start in range(0, pixels.shape[1], LOOKUP_PIECE):
            piece = np.s_[:, start : start + LOOKUP_PIECE]
            values = self._table.take(_pack(pixels[piece]), mode="wrap")  # the mode that checks least
            cv2.cvtColor(values.view(np.uint8).reshape(1, -1, 4), cv2.COLOR_RGBA2RGB, result[piece])
        return result.reshape(rgb.shape)

    def for_batches(self) -> Callable[[Tensor], Tensor]:
        """The same for uint8 (B, H, W, 3) in torch, with a copy of the table on their device."""
        import torch

        @cache
        def table(device: torch.device) -> Tensor:
            return torch.tensor(self._load().view(np.uint8).reshape(-1, 4)[:, :3], device=device)

        def look_up(pictures: Tensor) -> Tensor:
            red, green, blue = pictures.int().unbind(3)
            return table(pictures.device)[red | green << 8 | blue << 16]

        return look_up

    def _direct(self, colours: Array) -> Array:
        starts = range(0, len(colours), DIRECT_PIECE)
        return np.concatenate([self._function(colours[start : start + DIRECT_PIECE]) for start in starts])

    def _entries(self, keys: Array) -> Array:
        return _pack(np.ascontiguousarray(self._direct(keys.view(np.uint8).reshape(-1, 4)[:, :3]))[None])

    def _load(self) -> Array:
        sample = self._entries(np.arange(0, COLOURS, 4099, dtype=np.uint32))  # so that changed code gets a new table
        key = self._settings + hashlib.sha256(sample.tobytes()).hexdigest()
        try:
            file = cached_file("save", key, lambda file: file.write(self._build().data), CACHE_BYTES)
        except OSError:  # with no room in the cache, it serves this process alone
            return self._build()
        return np.asarray(np.memmap(file, np.uint32, "r", shape=COLOURS))

    def _build(self) -> Array:
        table = np.arange(COLOURS, dtype=np.uint32)
        for keys in table.reshape(256, -1):
            keys[:] = self._entries(keys)
        return table


def _pack(pixels: Array) -> Array:
    """(1, N, 3) bytes as N words."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.uint32).reshape(-1) & np.uint32(COLOURS - 1)
