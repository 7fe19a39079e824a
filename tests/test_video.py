from fractions import Fraction

import av
import numpy as np
import pytest

from gitool import InputError, write_image
from gitool.data.inputs import find_inputs
from gitool.data.video import Clip, write_video

COUNT = 40
FORMATS = [
    ("mp4", "libx264"),
    ("mov", "libx264"),
    ("mkv", "libx264"),
    ("avi", "libx264"),
    ("avi", "mpeg4"),
    ("avi", "mjpeg"),
    ("mpg", "mpeg2video"),
    ("ts", "libx264"),
]


def picture(index, height=48, width=64):
    """Noise, so that every frame has bytes of its own, under a blue band and the index in binary."""
    rgb = np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)
    rgb[:16] = 20, 90, 200
    rgb[16:24, :48] = np.repeat(index >> np.arange(6) & 1, 8)[:, None] * 255
    return rgb


def number(rgb):
    return int((rgb[20, 4:48:8, 1] > 127) @ (1 << np.arange(6)))


def record(path, codec="libx264", stamps=range(COUNT), rotation=0, sound=0):
    options = {"movflags": "+faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", container_options=options) as container:
        container.metadata["title"] = "PATIENT-NAME"
        stream = container.add_stream(codec, 25, options={"qmax": "12"})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 64, 48, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode(None))
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(index))
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read(path):
    (source,) = find_inputs([path])
    return list(source.frames())


def read_until_error(path):
    frames = []
    with pytest.raises(InputError) as error:
        for frame in find_inputs([path])[0].frames():
            frames.append(frame)
    return frames, str(error.value)


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_every_frame_comes_in_order_with_its_time(tmp_path, suffix, codec):
    indices, seconds, pictures = zip(*read(record(tmp_path / f"a.{suffix}", codec)), strict=True)
    assert list(indices) == [number(rgb) for rgb in pictures] == list(range(COUNT))
    assert seconds == pytest.approx(np.arange(COUNT) / 25)
    assert pictures[0][4, 20] == pytest.approx([20, 90, 200], abs=5)


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mjpeg")])
def test_variable_frame_rate(tmp_path, suffix, codec):
    stamps = np.cumsum([0, 1, 1, 9, 2, 30, 1, 1, 4, 1]).tolist()
    frames = read(record(tmp_path / f"a.{suffix}", codec, stamps))
    assert [seconds for _, seconds, _ in frames] == pytest.approx(np.array(stamps) / 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_that_outlasts_the_picture_is_not_damage(tmp_path, suffix):
    assert len(read(record(tmp_path / f"a.{suffix}", sound=4))) == COUNT


def test_frames_that_an_editor_hid_are_not_damage(tmp_path):
    frames = read(record(tmp_path / "a.mp4", stamps=range(-5, COUNT - 5)))
    assert [number(rgb) for _, _, rgb in frames] == list(range(5, COUNT))


@pytest.mark.parametrize("share", [0.37, 0.6, 0.9])
@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_a_truncated_video_yields_what_it_can_and_then_fails(tmp_path, suffix, codec, share):
    path = record(tmp_path / f"a.{suffix}", codec)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    frames, message = read_until_error(path)
    total = {"mkv": f"about {COUNT}", "mpg": "an unknown number of", "ts": "an unknown number of"}.get(suffix, COUNT)
    assert 5 < len(frames) < COUNT
    assert f"read {len(frames)} of {total} frames" in message


@pytest.mark.parametrize("suffix", ["mp4", "avi"])
def test_a_clean_cut_before_the_last_frame_is_seen(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}")
    with av.open(str(path)) as container:
        end = [packet.pos for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[:end])
    assert f"read {COUNT - 1} of {COUNT} frames" in read_until_error(path)[1]


def test_reading_goes_on_past_damage(tmp_path):
    path = record(tmp_path / "a.mp4")
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 6000] = bytes(6000)
    path.write_bytes(content)
    frames, message = read_until_error(path)
    assert frames[-1][1] == pytest.approx((COUNT - 1) / 25)
    assert f"of {COUNT} frames" in message


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_reads_no_frames(tmp_path, content):
    record(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    frames, message = read_until_error(tmp_path / "a.mp4")
    assert not frames and "read 0 of" in message


def test_a_turned_video_is_read_upright(tmp_path):
    rgb = read(record(tmp_path / "a.mp4", rotation=90))[7][2]
    assert rgb.shape == (64, 48, 3) and number(np.rot90(rgb, -1)) == 7


@pytest.mark.parametrize("times", [[0.0], [0, 0.04, 0.08, 0.5, 0.51, 3, 3.2, 9], [0, 2, 4, 4.1, 4.2, 4.3, 4.4]])
def test_the_writer_keeps_times_and_colours_at_odd_sizes(tmp_path, times):
    with write_video(tmp_path / "a.mp4") as write:
        for index, seconds in enumerate(times):
            write(picture(index, 47, 63), seconds)
    frames = read(tmp_path / "a.mp4")
    assert [seconds for _, seconds, _ in frames] == pytest.approx(times)
    assert frames[0][2].shape == (48, 64, 3) and frames[0][2][4, 20] == pytest.approx([20, 90, 200], abs=5)
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_the_writer_keeps_rate_and_pixel_shape(tmp_path):
    clip = Clip(10, Fraction(24000, 1001), Fraction(16, 15))
    with write_video(tmp_path / "a.mp4", clip) as write:
        for index in range(10):
            write(picture(index), None)
    assert find_inputs([tmp_path / "a.mp4"])[0].clip() == clip
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_an_interrupted_writer_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_video(tmp_path / "a.mp4") as write:
        write(picture(0), 0)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_folders_expand_in_natural_order(tmp_path):
    for name in ("f10.png", "f2.jpg", "sub/f1.png"):
        write_image(tmp_path / name, picture(0))
    record(tmp_path / "g.mp4").rename(tmp_path / "g")
    (tmp_path / "notes.txt").write_text("no picture")
    found = [(s.name, s.is_video, s.total) for s in find_inputs([tmp_path, tmp_path / "f2.jpg"])]
    assert found == [("f2.jpg", False, 1), ("f10.png", False, 1), ("g", True, COUNT), ("sub/f1.png", False, 1)]
    (tmp_path / "empty").mkdir()
    for name, cause in (("notes.txt", "not an image"), ("gone", "no such file"), ("empty", "holds no images")):
        with pytest.raises(InputError, match=cause):
            find_inputs([tmp_path / name])


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "100%d.mkv"])
def test_a_title_in_an_old_encoding_is_no_obstacle(tmp_path, name):
    path = tmp_path / name
    record(path)
    assert b"PATIENT-NAME" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"PATIENT-NAME", "PATIENT-MÜLL".encode("latin-1")))
    assert len(read(path)) == COUNT
