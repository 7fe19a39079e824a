import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import gitool
from gitool.data.inputs import survey_inputs
from gitool.data.video import Clip, write_video
from gitool.workflows import transform
from gitool.workflows.transform import _panels, choose_transforms

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = "--use", "grayscale"


@pytest.fixture
def frames(tmp_path):
    for name in ("a.png", "sub/b=1.JPG"):
        gitool.write_image(tmp_path / "frames" / name, RGB)
    with write_video(tmp_path / "frames/clip.mov", Clip(rate=Fraction(30000, 1001))) as write:
        for _ in range(30):
            write(RGB, None)
    return tmp_path / "frames"


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_folder_keeps_its_names_rate_and_count(gitool_cli, frames, tmp_path):
    assert json.loads(gitool_cli("transform", frames, *GREY, "--out", "out", "--json").stdout)["frames"] == 32
    assert names(tmp_path / "out") == ["a.png", "clip.mp4", "sub/b=1.JPG"]
    assert (gitool.read_image(tmp_path / "out/a.png") == gitool.make_transform("grayscale")(RGB)).all()
    (video,) = survey_inputs([tmp_path / "out/clip.mp4"]).sources
    assert video.clip() == Clip(30, Fraction(30000, 1001))
    assert max(np.ptp(rgb, axis=2).max() for _, _, rgb in video.frames()) <= 2


def test_a_preview_shows_the_original_first(gitool_cli, frames, tmp_path):
    gitool_cli("transform", frames / "a.png", *GREY, "--out", "b.png", "--preview")
    assert (gitool.read_image(tmp_path / "b.png") == np.hstack([RGB, gitool.make_transform("grayscale")(RGB)])).all()


def test_png_and_several_folders(gitool_cli, frames, tmp_path):
    gitool.write_image(tmp_path / "more/a.jpg", RGB)
    gitool_cli("transform", frames, "more", *GREY, "--out", "out", "--png")
    assert names(tmp_path / "out") == ["frames/a.png", "frames/clip.mp4", "frames/sub/b=1.png", "more/a.png"]


def test_extra_channels_become_panels():
    first, second = _panels(np.dstack([RGB, RGB[..., 1]]))
    assert (first == RGB).all() and (second == RGB[..., 1:2]).all()


def test_options_find_their_transform():
    for override in ("same_outline=false", "field-of-view.same_outline=false"):
        assert choose_transforms(["field-of-view", "grayscale"], [override])[0].same_outline is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["frames", "--out", "frames/out"], "inside your data"),
        (["frames/sub", "frames", "--out", ".", "--overwrite"], "one of the inputs"),
        (["frames/a.png", "--out", "frames", "--overwrite"], "one of the inputs"),
        (["frames/sub/b=1.JPG", "--out", "frames/a.png"], "exists"),
        (["frames/clip.mov", "--out", "a.avi"], "Name it a.mp4"),
        (["frames", "--out", "a.png"], "names one file"),
        (["frames", "size=3", "--out", "out"], "not an option"),
        (["frames", "--use", "flip", "--out", "out"], "flip"),
        (["frames", "--use", "field-of-view", "--out", "out"], "Put field-of-view before"),
    ],
)
def test_refusals_write_nothing(gitool_cli, frames, tmp_path, arguments, message):
    before = names(tmp_path)
    result = gitool_cli("transform", *GREY, *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert names(tmp_path) == before and (gitool.read_image(frames / "a.png") == RGB).all()


def test_two_inputs_never_share_an_output(gitool_cli, frames):
    gitool.write_image(frames / "a.jpg", RGB)
    assert "would both become" in gitool_cli("transform", frames, *GREY, "--out", "out", "--png").stderr


def test_a_damaged_file_fails_the_command_and_not_the_others(gitool_cli, frames, tmp_path):
    (frames / "clip.mov").write_bytes((frames / "clip.mov").read_bytes()[:-100])
    result = gitool_cli("transform", frames, *GREY, "--out", "out")
    assert result.exit_code == 2 and "of 30 frames" in result.output
    assert names(tmp_path / "out") == ["a.png", "sub/b=1.JPG"]


def test_sound_and_metadata_stay_behind(gitool_cli, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        container.metadata["title"] = "PATIENT-NAME"
        video, audio = container.add_stream("mpeg4", 25, width=32, height=24), container.add_stream("aac", 8000)
        container.mux(video.encode(av.VideoFrame.from_ndarray(RGB)) + video.encode(None) + audio.encode(None))
    assert gitool_cli("transform", "a.mkv", *GREY, "--out", "b.mp4").exit_code == 0
    assert b"PATIENT" not in (tmp_path / "b.mp4").read_bytes()
    with av.open(str(tmp_path / "b.mp4")) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_pages_stay_pages_and_namesakes_keep_their_suffixes(gitool_cli, frames, tmp_path):
    pages = [np.roll(RGB, shift, 1) for shift in range(3)]
    first, *others = map(Image.fromarray, pages)
    for name in ("stack.tif", "stack.webp"):
        first.save(frames / name, save_all=True, append_images=others, lossless=True)
    (frames / "clip.m4v").write_bytes((frames / "clip.mov").read_bytes())
    assert json.loads(gitool_cli("transform", frames, *GREY, "--out", "out", "--json").stdout)["frames"] == 68
    assert names(tmp_path / "out")[1:5] == ["clip.m4v.mp4", "clip.mov.mp4", "stack.tif", "stack.webp.tif"]
    for name in ("stack.tif", "stack.webp.tif"):
        written = [np.array(page) for page in ImageSequence.Iterator(Image.open(tmp_path / "out" / name))]
        assert np.array_equal(written, [gitool.make_transform("grayscale")(page) for page in pages])


def test_an_interrupted_folder_goes_on_and_another_job_does_not(gitool_cli, frames, tmp_path, monkeypatch):
    written, original = [], transform.write_image

    def write(path, image):
        written.append(path.name)
        if written == ["a.png", "b=1.JPG"]:
            raise KeyboardInterrupt
        original(path, image)

    monkeypatch.setattr(transform, "write_image", write)
    with pytest.raises(KeyboardInterrupt):
        transform.transform_files([frames], choose_transforms(["grayscale"]), tmp_path / "out")
    (tmp_path / "out/.partial-0123456789ab.png").write_bytes(b"left by a kill")
    assert "exists" in gitool_cli("transform", frames, *GREY, "--preview", "--out", tmp_path / "out").stderr
    assert (
        json.loads(gitool_cli("transform", frames, *GREY, "--out", tmp_path / "out", "--json").stdout)["frames"] == 32
    )
    assert written == ["a.png", "b=1.JPG", "b=1.JPG"]
    assert names(tmp_path / "out") == ["a.png", "clip.mp4", "sub/b=1.JPG"]
