"""Contact sheets: frames as they came, with a line around all that was covered."""

from pathlib import Path

import cv2
import numpy as np

from gitool import Array, write_image
from gitool_curate.redact.boxes import cover, patches, resize

COLUMNS, ROWS = 4, 5
WIDTH, HEIGHT, CAPTION = 480, 300, 22
CYAN = (0, 255, 255)


class ContactSheets:
    """Writes NAME-001.jpg and onwards as they fill, in place of any earlier sheets of that name."""

    def __init__(self, folder: Path, name: str) -> None:
        for earlier in folder.glob(f"{name}-*.jpg"):
            earlier.unlink()
        self._stem, self._written = folder / name, 0
        self._tiles: list[Array] = []

    def add(self, rgb: Array, boxes: Array, caption: str) -> None:
        scale = min((WIDTH - 4) / rgb.shape[1], HEIGHT / rgb.shape[0])
        picture = resize(rgb, max(1, int(rgb.shape[1] * scale)), max(1, int(rgb.shape[0] * scale)))
        covered = 1 - cover(np.ones(picture.shape[:2], np.uint8), boxes)
        cv2.drawContours(picture, patches(covered), -1, CYAN)
        tile = np.full((HEIGHT + CAPTION, WIDTH, 3), 60, np.uint8)
        tile[CAPTION : CAPTION + picture.shape[0], : picture.shape[1]] = picture
        cv2.putText(tile, caption, (4, CAPTION - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        self._tiles.append(tile)
        if len(self._tiles) == COLUMNS * ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._tiles:
            return
        tiles = self._tiles + [np.zeros_like(self._tiles[0])] * (-len(self._tiles) % COLUMNS)
        rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
        self._written += 1
        write_image(Path(f"{self._stem}-{self._written:03}.jpg"), np.vstack(rows))
        self._tiles = []
