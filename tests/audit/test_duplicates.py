import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from gitool.auditing import verdicts
from gitool.auditing.duplicates import find_duplicates
from gitool.auditing.survey import survey
from gitool.files import digest, read_csv


def reencoded(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=40)
    return np.array(Image.open(buffer))


def rippled(image):
    y, x = np.indices(image.shape[:2], np.float32)
    return cv2.remap(image, x + 3 + 2 * np.sin(y / 15), y + 2 * np.sin(x / 15), cv2.INTER_LINEAR)


CHANGES = [
    lambda image: image[:, ::-1],
    lambda image: image.swapaxes(0, 1),
    lambda image: cv2.warpAffine(image, cv2.getRotationMatrix2D((64, 64), 37, 1), (128, 128)),
    lambda image: image[30:120, 5:100],
    lambda image: cv2.resize(image, (300, 180)),
    lambda image: np.pad(image, ((10, 10), (60, 5), (0, 0))),
    lambda image: (image * 0.6).astype(np.uint8),
    lambda image: reencoded(np.ascontiguousarray(np.rot90(image)[15:, :110][::-1])),
    reencoded,
    rippled,
]


@pytest.fixture
def grouped(save):
    return lambda images: find_duplicates(survey(save({f"{n}.png": im for n, im in enumerate(images)}))).tolist()


def test_each_changed_copy_joins_its_own_original(scene, grouped):
    originals = [scene(seed) for seed in range(len(CHANGES) + 5)]
    copies = [change(image) for change, image in zip(CHANGES, originals, strict=False)]
    assert grouped(originals + copies) == [*range(len(originals)), *range(len(copies))]


def test_a_pan_is_one_group_though_its_ends_share_nothing(scene, grouped):
    wide = np.hstack([scene(1), scene(2)])
    assert grouped([*(wide[:, left : left + 128] for left in range(0, 129, 16)), scene(3)]) == [0] * 9 + [1]


def test_a_shared_outline_lettering_and_inset_join_nothing(scene, shape, grouped):
    def dressed(seed):
        frame = scene(seed, 160) * shape("octagon", 160, 160)[..., None]
        frame[105:, :55] = scene(99, 55)[..., [1, 0, 2]]
        for row, text in enumerate(["ID 0042", "2020-01-31", "CVP:1", "Eh:A5"]):
            cv2.putText(frame, text, (2, 30 + 16 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
        return frame

    assert grouped([dressed(seed) for seed in range(12)]) == list(range(12))


def test_a_lamp_s_falloff_joins_nothing(shape, grouped):
    light = (1 - np.hypot(*np.mgrid[-1:1:64j, -1:1:64j]) ** 2 / 2) * shape("disc", 64, 64)
    frames = np.random.default_rng(0).normal((170, 100, 90), 8, (12, 64, 64, 3)) * light[..., None]
    assert grouped(frames.astype(np.uint8)) == list(range(12))


def test_a_mark_on_a_plain_ground_joins_nothing(grouped):
    frames = np.random.default_rng(0).normal((170, 100, 90), 8, (12, 64, 64, 3)).astype(np.uint8)
    for n, frame in enumerate(frames):
        frame[16 + n : 40 + n, 20:44] = (200, 20, 20)
    assert grouped(frames) == list(range(12))


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (40, 40)])
def test_flat_images_are_together_only_if_identical(save, size):
    black, grey = np.zeros((*size, 3), np.uint8), np.full((*size, 3), 90, np.uint8)
    paths = save({"a.png": black, "b.png": grey, "c.bmp": black, "d.tif": grey, "e.png": grey + 1})
    assert find_duplicates(survey(paths)).tolist() == [0, 1, 0, 1, 2]


def test_unreadable_files_are_reported_and_stand_alone(scene, save, tmp_path):
    good, bad = save({"good.png": scene(0), "bad.png": scene(0)})
    bad.write_bytes(bad.read_bytes()[:500])
    seen = survey([bad, good, tmp_path / "gone.png", bad])
    assert seen.digests == ["", digest(good), "", ""]
    assert ["bad.png" in error for error in seen.errors] == [True, False, True]
    assert find_duplicates(seen).tolist() == [0, 1, 2, 3]
    assert find_duplicates(survey([bad])).tolist() == [0]
    assert find_duplicates(survey([])).tolist() == []


def test_groups_depend_on_neither_order_nor_the_cache(scene, save, tmp_path, monkeypatch):
    paths = save({f"{n}.png": np.rot90(scene(n % 3), n // 3) for n in range(6)})
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: find_duplicates(survey(paths)).tolist(), "ab")) == [[0, 1, 2, 0, 1, 2]] * 2
    facts = survey(paths).facts.tobytes()
    for n, file in enumerate(path for path in sorted((tmp_path / "cache").rglob("[!.]*")) if path.is_file()):
        content = file.read_bytes()
        file.write_bytes([b"", content[:-9], content[:-1] + bytes([content[-1] ^ 1])][n % 3])
    assert survey(paths).facts.tobytes() == facts
    assert find_duplicates(survey(paths)).tolist() == [0, 1, 2, 0, 1, 2]

    monkeypatch.setattr("gitool.auditing.survey.read_reduced", None)
    monkeypatch.setattr(verdicts, "same_scene", None)
    assert find_duplicates(survey([paths[n] for n in (0, 3, 1, 4, 2, 5)])).tolist() == [0, 0, 1, 1, 2, 2]


def test_a_file_that_changes_is_read_again(scene, grouped):
    assert grouped([scene(0), scene(1)]) == [0, 1]
    assert grouped([scene(0), scene(0)[::-1]]) == [0, 0]


def test_torch_is_not_imported(scene, save):
    script = (
        "import sys, pathlib; from gitool.auditing import duplicates, survey;"
        "print(*duplicates.find_duplicates(survey.survey([*map(pathlib.Path, sys.argv[1:])])), 'torch' in sys.modules)"
    )
    paths = save({"a.png": scene(0), "b.png": scene(0)[::-1]})
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split() == ["0", "0", "False"]


def test_lc25000_copies_are_grouped_by_tile(real_data):
    rows = [row for row in read_csv(real_data / "LC25000-tiles.csv") if row["tile"].endswith("7")]
    groups = find_duplicates(survey([real_data / "LC25000" / row["path"] for row in rows]))
    tiles = [row["tile"] for row in rows]
    assert len(set(zip(groups, tiles, strict=True))) == len(set(groups)) <= 1.15 * len(set(tiles))
