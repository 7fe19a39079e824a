"""`gitool frames` and `gitool redact`, on drawn videos whose faults and text are planted."""

import json
import shutil
import tracemalloc
from itertools import pairwise

import cv2
import numpy as np
import pytest
from gitool_curate.frames import extract
from gitool_curate.frames.extract import extract_frames
from gitool_curate.frames.uncertainty import uncertainty
from gitool_curate.redact.example import write_green_detector
from gitool_curate.redact.files import redact_files
from PIL import Image
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VideoEndoscopicImageStorage, generate_uid

import gitool

RATE, HEIGHT, WIDTH = 5, 192, 256


def tissue(seed, tint=(190, 110, 95)):
    rng = np.random.default_rng(seed)
    noise = (cv2.resize(rng.normal(size=(n, n)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) for n in (5, 50))
    shade = 1 + 0.16 * next(noise) + 0.06 * next(noise)
    return (shade[..., None] * tint).clip(0, 255).astype(np.uint8)


def moving(seconds, seed=0, **options):
    return [tissue(1000 * seed + index, **options) for index in range(seconds * RATE)]


def lettered(rgb, colour, y):
    return cv2.putText(rgb.copy(), "SMITH 1958", (70, y), cv2.FONT_HERSHEY_SIMPLEX, 0.36, colour, 2)


def ink(y):
    return lettered(np.zeros((HEIGHT, WIDTH, 3), np.uint8), (255, 255, 255), y)[..., 0] > 128


def video(path, frames):
    with gitool.write_video(path) as write:
        for index, rgb in enumerate(frames):
            write(rgb, index / RATE)
    return path


def rows(out):
    return gitool.read_table(out / "frames.csv")


def times(out):
    return [float(row["seconds"]) for row in rows(out)]


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _green_detector(tmp_path, monkeypatch):
    monkeypatch.setenv("GITOOL_TEXT_DETECTOR", str(write_green_detector(tmp_path / "green.onnx")))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_each_planted_fault_is_dropped_and_counted(tmp_path, out):
    slope = np.linspace(0.6, 1.1, WIDTH)[None, :, None] * np.linspace(0.7, 1, HEIGHT)[:, None, None]
    faults = {
        "blank": [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * RATE,
        "dark": moving(1, 1, tint=(32, 22, 20)),
        "overexposed": moving(1, 2, tint=(400, 400, 400)),
        "red-out": [(slope * (230, 80, 30) * tissue(0, (200,) * 3) ** 0.15 / 200**0.15).astype(np.uint8)] * RATE,
        "blurred": [cv2.GaussianBlur(rgb, (0, 0), 6) for rgb in moving(1, 3, tint=(90, 60, 50))],
    }
    frames = [rgb for seed, bad in enumerate(faults.values()) for rgb in (*moving(2, 10 + seed), *bad)]
    (summary,) = extract_frames([video(tmp_path / "a.mp4", frames)], out).videos
    assert [int(seconds) for seconds in times(out)] == [0, 1, 3, 4, 6, 7, 9, 10, 12, 13]
    assert all(RATE <= summary.dropped[name] < 2 * RATE for name in faults), summary.dropped
    assert summary.kept + sum(summary.dropped.values()) == summary.read == len(frames)
    extract_frames([tmp_path / "a.mp4"], tmp_path / "all", keep=["blurred"])
    assert int(times(tmp_path / "all")[-1]) == 14


def test_the_sharpest_frame_of_each_second_is_kept(tmp_path, out):
    frames = [rgb if index in (3, 6, 14) else cv2.GaussianBlur(rgb, (0, 0), 1.2) for index, rgb in enumerate(moving(3))]
    extract_frames([video(tmp_path / "a.mp4", frames)], out)
    assert [row["frame"] for row in rows(out)] == ["3", "6", "14"]
    assert np.abs(gitool.read_image(out / rows(out)[0]["path"]).astype(int) - frames[3]).mean() < 3


def test_a_frozen_picture_is_kept_once_and_a_slow_view_every_three_seconds(tmp_path, out):
    extract_frames([video(tmp_path / "frozen.mp4", [tissue(0)] * 10 * RATE)], out)
    assert len(rows(out)) == 1
    slow = [cv2.addWeighted(tissue(0), 1 - step / 150, tissue(1), step / 150, 0) for step in range(12 * RATE)]
    extract_frames([video(tmp_path / "slow.mp4", slow)], tmp_path / "slow")
    marks = [0, *times(tmp_path / "slow"), 12]
    assert max(second - first for first, second in pairwise(marks)) <= 3 and len(marks) - 2 <= 7


def test_a_budget_spreads_frames_and_spares_a_rare_label(tmp_path, out):
    path = video(tmp_path / "a.mp4", moving(12))
    extract_frames([path], out, budget=3)
    assert [seconds // 4 for seconds in times(out)] == [0, 1, 2]
    (tmp_path / "t.csv").write_text("path,start,end,label\na.mp4,5.2,5.2,polyp\n")
    extract_frames([path], tmp_path / "labelled", budget=4, timeline=tmp_path / "t.csv")
    labelled = rows(tmp_path / "labelled")
    assert sorted(row["label"] for row in labelled) == ["normal"] * 3 + ["polyp"]
    assert [row["frame"] for row in labelled if row["label"] == "polyp"] == ["26"]


def test_text_is_covered_where_it_is_found_beside_that_and_where_it_stays_still(tmp_path, out):
    """The detector here sees only green, so the blue name can be found only by its stillness."""
    frames = [lettered(rgb, (40, 40, 255), 40) for rgb in moving(10)]
    frames[20:25] = [lettered(rgb, (0, 255, 0), 150) for rgb in frames[20:25]]
    done = extract_frames([video(tmp_path / "Jane Smith.mp4", frames)], out, png=True)
    black = [gitool.read_image(out / row["path"]).max(axis=2) == 0 for row in rows(out)]
    assert len(black) == 10 and all(mask[ink(40)].all() and not mask[55:130].any() for mask in black)
    assert [index for index, mask in enumerate(black) if mask[ink(150)].all()] == [3, 4, 5]
    assert not any("Smith" in str(name) or b"Smith" in content for name, content in contents(out).items())
    (key,) = gitool.read_table(done.private / "key.csv")
    assert key["file"].endswith("Jane Smith.mp4") and key["code"] == rows(out)[0]["group"]
    assert len(list(done.private.glob("contact-sheets/*.jpg"))) == 1


def test_the_outline_of_the_picture_is_not_taken_for_text(tmp_path, out):
    disc = cv2.circle(np.zeros((HEIGHT, WIDTH, 3), np.uint8), (128, 96), 94, (1, 1, 1), -1)
    frames = [cv2.circle(rgb * disc, (128, 96), 94, (255, 255, 255), 1) for rgb in moving(8)]
    done = extract_frames([video(tmp_path / "a.mp4", frames)], out, png=True)
    assert not done.cautions
    assert all(gitool.read_image(out / row["path"])[35:157, 67:189].max(axis=2).all() for row in rows(out))


def test_a_short_video_says_that_only_the_detector_was_used(tmp_path, out):
    assert "only the text detector" in extract_frames([video(tmp_path / "a.mp4", moving(1))], out).cautions[0]


def test_with_no_detector_nothing_is_written(tmp_path, out, monkeypatch, gitool_cli):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.delenv("GITOOL_TEXT_DETECTOR")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    path = video(tmp_path / "a.mp4", moving(1))
    result = gitool_cli("frames", path, "--out", out)
    assert result.exit_code == 1 and "could not be downloaded" in result.stderr and not out.exists()
    result = gitool_cli("frames", path, "--out", out, "--no-redact")
    assert result.exit_code == 0 and "Text was not removed" in result.stdout


def test_an_interrupted_command_resumes_to_the_same_files(tmp_path, out, monkeypatch):
    paths = [video(tmp_path / f"{seed}.mp4", moving(3, seed)) for seed in range(2)]
    extract_frames(paths, tmp_path / "whole")
    written = []

    def write_four(path, rgb):
        if len(written) == 4:
            raise KeyboardInterrupt
        written.append(gitool.write_image(path, rgb))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extract, "write_image", write_four)
        extract_frames(paths, out)
    assert [summary.resumed for summary in extract_frames(paths, out).videos] == [True, False]
    assert contents(out) == contents(tmp_path / "whole")


def test_later_commands_keep_a_users_work(tmp_path, out):
    first, second = (video(tmp_path / f"{seed}.mp4", moving(3, seed)) for seed in range(2))
    extract_frames([first], out)
    (out / rows(out)[0]["path"]).unlink()
    assert extract_frames([second], out).frames == 5
    assert extract_frames([first], out).videos[0].deleted == 1
    with pytest.raises(gitool.InputError, match="another setting of --redact"):
        extract_frames([first], out, redact=False)
    (out / "frames.csv").write_text("path,label\nmine,polyp\n")
    with pytest.raises(gitool.InputError, match="has been edited"):
        extract_frames([first], out)
    assert "mine" in (out / "frames.csv").read_text()


def test_damage_copies_and_stills_are_reported_and_the_rest_goes_on(tmp_path, out, gitool_cli):
    folder = tmp_path / "videos"
    good = video(folder / "a.mp4", moving(3))
    shutil.copy(good, folder / "b.mp4")
    (folder / "c.mp4").write_text("not a video")
    gitool.write_image(folder / "d.png", tissue(0))
    result = gitool_cli("frames", folder, "--out", out, "--json")
    document = json.loads(result.stdout)
    assert result.exit_code == 2 and document["frames"] == 3 and "c.mp4" in document["errors"][0]
    assert ["single image" in document["passed_over"][0], "a copy of" in document["passed_over"][1]] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out videos/frames", "inside your data"),
        ("--out out --private out/key", "would be shared"),
        ("--out .", "did not write"),
        ("--out out --every 0", "above 0"),
        ("--out out --budget 0", "at least 1"),
        ("--out out --keep blured", "Did you mean 'blurred'"),
        ("--out out --between normal", "--timeline"),
        ("--out out --weights videos/a.mp4", "not a text detector"),
        ("--out out --weights missing.onnx", "no such file"),
    ],
)
def test_bad_options_are_refused_before_any_writing(tmp_path, gitool_cli, arguments, message):
    video(tmp_path / "videos/a.mp4", moving(1))
    before = set(tmp_path.rglob("*"))
    result = gitool_cli("frames", "videos", *arguments.split())
    assert result.exit_code == 2 and message in result.stderr and set(tmp_path.rglob("*")) == before


def test_pages_and_dicom_frames_are_taken(tmp_path, out):
    first, *rest = (Image.fromarray(tissue(seed)) for seed in (1, 2, 2, 3))
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    extract_frames([tmp_path / "pages.tif"], out)
    assert [(row["frame"], row["seconds"]) for row in rows(out)] == [("0", ""), ("1", ""), ("3", "")]
    dicom = Dataset()
    dicom.file_meta = FileMetaDataset()
    dicom.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dicom.SOPClassUID, dicom.SOPInstanceUID, dicom.FrameTime = VideoEndoscopicImageStorage, generate_uid(), 200
    dicom.set_pixel_data(np.stack(moving(3)), "RGB", 8)
    dicom.save_as(tmp_path / "clip.dcm", enforce_file_format=True)
    extract_frames([tmp_path / "clip.dcm"], tmp_path / "dicom")
    assert [int(seconds) for seconds in times(tmp_path / "dicom")] == [0, 1, 2]


def test_memory_does_not_grow_with_the_video(tmp_path):
    peaks = []
    for seconds in (25, 75):
        path = video(tmp_path / f"{seconds}.mp4", (tissue(index) for index in range(seconds * RATE)))
        tracemalloc.start()
        extract_frames([path], tmp_path / str(seconds))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 35 * HEIGHT * WIDTH * 3  # to hold the candidates would take 50 more frames


@pytest.mark.parametrize(
    ("events", "between", "expected"),
    [
        (["0:01,0:03,polyp"], None, ["normal", "polyp", "polyp", "normal"]),
        (["1,2,polyp", "2,3,ulcer"], None, ["", "polyp", "ulcer", ""]),
        (["1,2,polyp", "2,3,ulcer"], "clear", ["clear", "polyp", "ulcer", "clear"]),
        (["0,2,polyp", "1,3,blood"], None, ["polyp", "blood;polyp", "blood", "normal"]),
    ],
)
def test_a_timeline_labels_frames_that_were_already_chosen(tmp_path, out, events, between, expected):
    path = video(tmp_path / "a.mp4", moving(4))
    extract_frames([path], out)
    (tmp_path / "t.csv").write_text("\n".join(["path,start,end,label", *(f"a.mp4,{event}" for event in events)]))
    extract_frames([path], out, timeline=tmp_path / "t.csv", between=between)
    assert [row["label"] for row in rows(out)] == expected


def test_labelled_frames_train_with_no_edit_and_the_run_picks_unsure_frames(tmp_path, out, gitool_cli):
    pale, red = (190, 140, 120), (190, 60, 55)
    for seed in range(8):
        video(tmp_path / f"videos/{seed}.mp4", moving(3, seed, tint=pale) + moving(3, seed + 10, tint=red))
    (tmp_path / "t.csv").write_text("path,start,end,label\n" + "".join(f"{n}.mp4,0:03,0:06,blood\n" for n in range(8)))
    assert gitool_cli("frames", "videos", "--out", out, "--timeline", "t.csv").exit_code == 0
    assert not json.loads(gitool_cli("init", out, "--json").stdout).get("undecided")
    options = ["model=cnn", "train.epochs=2", "train.image_size=32", "--out", "run"]
    assert gitool_cli("train", "recipe.yaml", *options).exit_code == 0
    sides = {(row["path"].partition("-")[0], row["split"]) for row in gitool.read_table(tmp_path / "run/split.csv")}
    assert len(sides) == len(dict(sides)) == 8

    frames = [tissue(index, (190, 60 + 2 * index, 55 + 1.6 * index)) for index in range(8 * RATE)]
    path = video(tmp_path / "new.mp4", frames)
    extract_frames([path], tmp_path / "all", run=tmp_path / "run")
    extract_frames([path], tmp_path / "two", run=tmp_path / "run", budget=2)
    every, two = ([float(row["uncertainty"]) for row in rows(tmp_path / name)] for name in ("all", "two"))
    assert sorted(two) == sorted(every)[-2:] and min(every) < min(two)
    answers = gitool.load(tmp_path / "run").predict([tmp_path / "all" / row["path"] for row in rows(tmp_path / "all")])
    assert every == pytest.approx(2 * answers.probabilities.min(axis=1), abs=0.05)


def test_uncertainty_is_highest_at_a_tie():
    three = gitool.Predictions(("a", "b", "c"), np.array([[0.5, 0.1, 0.4]]))
    several = gitool.Predictions(("a", "b"), np.array([[0.9, 0.9]]), present=np.ones((1, 2), bool))
    masks = gitool.Predictions(mask_scores=np.array([[0.5, 1.0]]))
    assert [uncertainty(answer) for answer in (three, several, masks)] == pytest.approx([0.9, 0.2, 1])
    assert uncertainty(gitool.Predictions()) is None


def test_redact_covers_every_frame_of_a_video_and_an_image(tmp_path, out):
    video(tmp_path / "in/Smith.mp4", [lettered(rgb, (40, 40, 255), 40) for rgb in moving(5)])
    gitool.write_image(tmp_path / "in/Smith.png", lettered(tissue(0), (0, 255, 0), 40))
    done = redact_files([tmp_path / "in"], out)
    frames = [rgb for source in gitool.survey_inputs([out]).sources for _, _, rgb in source.frames()]
    assert len(frames) == done.frames == done.covered == 5 * RATE + 1
    assert all(rgb[ink(40)].mean() < 15 and rgb[70:].max(axis=2).min() > 30 for rgb in frames)
    assert {path.stem for path in out.iterdir()} == {row["code"] for row in gitool.read_table(done.private / "key.csv")}
    with pytest.raises(gitool.InputError, match="already holds files"):
        redact_files([tmp_path / "in"], out)


def test_the_colonoscopy_keeps_its_clear_views_and_none_of_its_red_out(real_data, out):
    extract_frames([real_data / "colonoscopy.mp4"], out, redact=False)
    kept = times(out)
    assert len(kept) <= 300 and not any(10 <= seconds <= 21 for seconds in kept)
    assert [(first, second) for first, second in pairwise(kept) if second - first > 3 and not first < 15 < second] == []
