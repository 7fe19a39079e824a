"""What lets the audit take a million frames: the index, the kept verdicts, long videos and reduced decoding."""

import io
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import NearestNeighbors

import gitool
from gitool import parallel
from gitool.auditing import duplicates, neighbours, shortcuts, verdicts
from gitool.auditing.duplicates import find_duplicates, find_originals
from gitool.auditing.groups import link
from gitool.auditing.neighbours import Index
from gitool.auditing.survey import recall, survey
from gitool.data.images import read_reduced


@pytest.fixture
def compared(monkeypatch):
    """A list that grows with each comparison of two frames."""
    calls, original = [], verdicts.same_scene
    monkeypatch.setattr(verdicts, "same_scene", lambda *pair: calls.append(1) or original(*pair))
    return calls


def clustered(count):
    rng = np.random.default_rng(0)
    return (rng.normal(0, 30, (40, 24))[rng.integers(0, 40, count)] + rng.normal(0, 15, (count, 24))).clip(-127, 127)


def test_the_exact_search_is_scikit_learns(monkeypatch):
    vectors, own = clustered(700).astype(np.int8), np.arange(700)
    monkeypatch.setattr(neighbours, "FEW_VECTORS", 400)  # so that it is searched in parts
    partners = Index(vectors).nearest(vectors, 4, own, own)[0]
    expected = NearestNeighbors(metric="cosine").fit(vectors - vectors.mean(axis=0).round()).kneighbors(None, 4, False)
    assert np.mean(partners == expected) > 0.95  # rounding reorders near ties


def test_cells_find_the_nearest_outside_a_group(monkeypatch):
    vectors = clustered(4000).astype(np.int8)
    groups = np.random.default_rng(1).integers(0, 3, 4000)
    exact = Index(vectors).nearest(vectors, 3, groups, groups)[0]
    for name, value in {"FEW_VECTORS": 3000, "CELL": 40, "OPENED": 8}.items():
        monkeypatch.setattr(neighbours, name, value)
    partners, scores = Index(vectors).nearest(vectors, 3, groups, groups)
    assert (groups[partners] != groups[:, None]).all() and (np.diff(scores) <= 0).all()
    assert np.mean(partners[:, 0] == exact[:, 0]) > 0.98
    assert np.isinf(Index(vectors).nearest(vectors, 3, groups * 0, groups * 0)[1]).all()


def test_added_frames_cost_only_their_own_comparisons(scene, save, compared, tmp_path):
    paths = save({**{f"{n}.png": scene(n, 64) for n in range(60)}, "copy.png": scene(7, 64)[::-1]})
    find_duplicates(survey(paths[:-1]))
    first = len(compared)
    groups = find_duplicates(survey(paths))
    assert groups.tolist() == [*range(60), 7] and len(compared) - first < first / 5
    shutil.rmtree(tmp_path / "cache")
    assert find_duplicates(survey(paths)).tolist() == groups.tolist()


def test_a_long_video_is_compared_only_with_others(scene, save, compared, monkeypatch):
    monkeypatch.setattr(duplicates, "LONG", 5)
    paths = save({f"{n}.png": np.rot90(scene(n // 2), n % 2) for n in range(20)} | {"copy.png": scene(1)[::-1]})
    assert find_duplicates(survey(paths[:8]), ["a"] * 8).tolist() == list(range(8)) and not compared
    assert find_duplicates(survey(paths[:8]), ["a"] * 8, thorough=True).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]

    videos = ["a"] * 8 + ["b"] * 6 + ["c"] * 7
    samples = [gitool.Sample(path, group=video) for path, video in zip(paths, videos, strict=True)]
    assert link(samples, find_duplicates(survey(paths), videos)).tolist() == [0] * 8 + [1] * 6 + [0] * 7


def test_a_kept_survey_is_searched_without_reading_its_files(scene, save, monkeypatch):
    paths = save({f"{n}.png": scene(n) for n in range(30)} | {"twin.bmp": scene(4)})
    new = survey(save({"a.png": scene(4)[:, ::-1], "b.png": scene(99), "c.png": scene(9)[::-1]}))
    (old := survey(paths)).keep()
    monkeypatch.setattr("gitool.auditing.survey.digest", None)
    present = np.arange(31) != 9
    assert find_originals(new, np.ones(3, bool), recall(paths, old.digests), present) == [[4, 30], [], []]


def test_a_large_jpeg_is_decoded_small_and_keeps_its_size_and_its_copies(scene, save, tmp_path):
    large = cv2.resize(scene(1), (1900, 1080), interpolation=cv2.INTER_CUBIC)
    paths = save({"large.jpg": large, "large.png": large, "other.png": scene(2)})
    assert read_reduced(paths[0], 384)[0].shape == (540, 950, 3)
    seen = survey(paths)
    assert seen.facts["size"].tolist() == [[1080, 1900], [1080, 1900], [128, 128]]
    assert find_duplicates(seen).tolist() == [0, 0, 1]

    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(large).save(buffer, "JPEG", exif=exif)
    (tmp_path / "turned.jpg").write_bytes(buffer.getvalue())
    image, size = read_reduced(tmp_path / "turned.jpg", 384)
    assert (image.shape[:2], size) == ((950, 540), (1900, 1080))


def test_probes_of_a_large_set_keep_its_rare_class(scene, save, monkeypatch):
    monkeypatch.setattr(shortcuts, "MOST_FRAMES", 10)
    paths = save({f"{n}.png": scene(n, 32) for n in range(30)})
    samples = [gitool.Sample(path, "rare" if n < 3 else "usual") for n, path in enumerate(paths)]
    probed = shortcuts.probed_frames(samples, survey(paths))
    assert len(probed) == 10 and probed[:3].tolist() == [0, 1, 2]


def test_processes_give_what_map_does(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    assert list(parallel.in_processes(abs, range(-100, 0), least=40)) == list(range(100, 0, -1))
    with pytest.raises(ValueError, match="invalid literal"):
        list(parallel.in_processes(int, ["1", "x"] * 50, least=40))


@pytest.mark.skipif(os.name != "posix", reason="only there does an orphan's parent change")
def test_workers_end_with_a_killed_process():
    """They share its output, which stays open while any is left. Their results are too large for a pipe."""
    script = (
        "import os; from gitool import parallel; parallel.cores = lambda: 2\n"
        "for _ in parallel.in_processes(bytes, [10**6] * 100, least=40): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).returncode == -9
