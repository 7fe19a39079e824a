import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from gitool import InputError, write_image
from gitool.data.inputs import announce, frame_count, kind_of, survey_inputs
from gitool.data.video import Clip, write_video

COUNT = 40
TISSUE = 180, 60, 50
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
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


def record(path, codec="libx264", stamps=range(COUNT), sound=0):
    options = {"movflags": "+faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", container_options=options) as container:
        container.metadata["title"] = "PATIENT-NAME"
        stream = container.add_stream(codec, 25, options={"qmax": "12"})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 64, 48, "yuvj420p" if codec == "mjpeg" else "yuv420p"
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
    (source,) = announce(survey_inputs([path])).sources
    return list(source.frames())


def read_until_error(path):
    frames = []
    with pytest.raises(InputError) as error:
        for frame in survey_inputs([path]).sources[0].frames():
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


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("turned", [False, True])
def test_turns_and_mirrors_follow_the_display_matrix(tmp_path, turned, signs):
    path = record(tmp_path / "a.mp4", stamps=range(2))
    stored, content = read(path)[1][2], bytearray(path.read_bytes())
    matrix = np.fliplr(np.diag(signs)) if turned else np.diag(signs)
    (a, b), (c, d) = matrix * 2**16
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    points = np.array([(x, y) for y in range(48) for x in range(64)]) @ matrix  # as the MP4 standard defines it
    x, y = (points - points.min(axis=0)).T
    assert np.array_equal(read(path)[1][2][y, x], stored.reshape(-1, 3))


def encode(path, frames, codec="libx264", options=None, **settings):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options, width=frames[0].width, height=frames[0].height)
        stream.codec_context.pix_fmt = frames[0].format.name
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def flat(rgb, height, width, weights, full=False):
    """A frame of one colour, by the definition of YCbCr from the weights of red and blue."""
    (red, green, blue), (kr, kb) = np.array(rgb) / 255, weights
    y = kr * red + (1 - kr - kb) * green + kb * blue
    luma, chroma = (255 * y, 255) if full else (16 + 219 * y, 224)
    values = [luma] * 4 + [128 + chroma * (blue - y) / (2 - 2 * kb), 128 + chroma * (red - y) / (2 - 2 * kr)]
    planes = np.repeat(np.rint(values).astype(np.uint8), height * width // 4)
    return av.VideoFrame.from_ndarray(planes.reshape(-1, width), "yuv420p")


@pytest.mark.parametrize("options", [{}, {"flags": "+ildct+ilme"}], ids=["progressive", "interlaced"])
@pytest.mark.parametrize(
    ("size", "weights", "tags"),
    [
        ((720, 1280), BT709, {}),
        ((1024, 1024), BT709, {}),
        ((576, 720), BT601, {}),
        ((720, 1280), BT601, {"colorspace": 6}),
        ((48, 64), BT709, {"colorspace": 1}),
        ((48, 64), (0.2627, 0.0593), {"colorspace": 9}),
        ((48, 64), BT709, {"colorspace": 1, "color_range": 2}),
        ((48, 64), BT601, {"color_range": 2}),
    ],
)
def test_colours_follow_the_tags_or_else_the_size(tmp_path, size, weights, tags, options):
    frame = flat(TISSUE, *size, weights, full="color_range" in tags)
    ((_, _, rgb),) = read(encode(tmp_path / "a.mp4", [frame], options={"preset": "ultrafast", **options}, **tags))
    assert rgb[9, 9].tolist() == pytest.approx(TISSUE, abs=3)


@pytest.mark.parametrize("size", [(48, 64), (720, 1280)])
def test_written_colours_come_back_at_any_size(tmp_path, size):
    with write_video(tmp_path / "a.mp4") as write:
        write(np.full((*size, 3), TISSUE, np.uint8), None)
    assert read(tmp_path / "a.mp4")[0][2][9, 9].tolist() == pytest.approx(TISSUE, abs=3)


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.mpg", "mpeg2video"), ("a.avi", "mpeg4")])
def test_interlaced_video_is_not_combed(tmp_path, name, codec):
    fields = np.zeros((8, 48, 160, 3), np.uint8)
    for index, rgb in enumerate(fields):
        rgb[0::2, 16 * index : 16 * index + 16] = rgb[1::2, 16 * index + 8 : 16 * index + 24] = 255
    frames = [av.VideoFrame.from_ndarray(rgb).reformat(format="yuv420p") for rgb in fields]
    found = read(encode(tmp_path / name, frames, codec, {"flags": "+ildct+ilme", "qmax": "4"}))
    assert [seconds for _, seconds, _ in found] == pytest.approx(np.arange(8) / 25)
    for index, _, rgb in found:
        assert np.abs(np.diff(rgb[4:-4].astype(int), axis=0)).max() < 40
        assert rgb[:, 16 * index + 12].min() > 200


def test_progressive_detail_is_kept(tmp_path):
    lines = np.zeros((48, 64, 3), np.uint8)
    lines[::2] = 255
    frames = [av.VideoFrame.from_ndarray(lines).reformat(format="yuv420p")]
    assert np.abs(read(encode(tmp_path / "a.mp4", frames * 3))[1][2].astype(int) - lines).max() < 20


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("m2t", "mpeg2video"), ("m2ts", "libx264"), ("asf", "wmv2"), ("mxf", "mpeg2video"), ("flv", "libx264")],
)
def test_other_containers_are_found_by_name_or_content(tmp_path, suffix, codec):
    (tmp_path / "copy").write_bytes(record(tmp_path / f"a.{suffix}", codec).read_bytes())
    for source in survey_inputs([tmp_path / f"a.{suffix}", tmp_path / "copy"]).sources:
        assert [number(rgb) for _, _, rgb in source.frames()] == list(range(COUNT))
        assert frame_count(source.path) == COUNT and not source.cautions


def test_text_is_not_taken_for_a_transport_stream(tmp_path):
    (tmp_path / "sequence").write_text("G" * 2000)
    assert kind_of(tmp_path / "sequence") is None


@pytest.mark.parametrize(("suffix", "codec"), [("mxf", "mpeg2video"), ("flv", "libx264")])
def test_a_clean_cut_shows_against_the_stated_length(tmp_path, suffix, codec):
    path = record(tmp_path / f"a.{suffix}", codec)
    with av.open(str(path)) as container:
        end = [packet.pos for packet in container.demux() if packet.size][30]
    path.write_bytes(path.read_bytes()[:end])
    assert "read 30 of about" in read_until_error(path)[1]


@pytest.mark.parametrize("start", [0, 17, 500])
@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("ts", "mpeg2video"), ("m2ts", "libx264")])
def test_joined_recordings_are_not_damage(tmp_path, suffix, codec, start):
    parts = [record(tmp_path / f"a.{suffix}", codec, range(first, first + 17)).read_bytes() for first in (0, start, 0)]
    (tmp_path / f"a.{suffix}").write_bytes(b"".join(parts))
    _, seconds, pictures = zip(*read(tmp_path / f"a.{suffix}"), strict=True)
    assert [number(rgb) for rgb in pictures] == [*range(17)] * 3 and (np.diff(seconds) > 0).all()


def test_joined_recordings_may_differ_in_size(tmp_path):
    parts = []
    for size in ((48, 64), (96, 128)):
        frames = [flat(TISSUE, *size, BT601) for _ in range(5)]
        parts.append(encode(tmp_path / "a.ts", frames, options={"flags": "+ildct"}).read_bytes())
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert [len(rgb) for _, _, rgb in read(tmp_path / "a.ts")] == [48] * 5 + [96] * 5


def test_a_joined_part_in_another_codec_is_not_dropped_in_silence(tmp_path):
    parts = [record(tmp_path / "a.ts", codec, range(60)).read_bytes() for codec in ("libx264", "mpeg2video")]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert "damaged" in read_until_error(tmp_path / "a.ts")[1]


@pytest.mark.parametrize("lost", ["three frames", "the end of a frame", "part of a key frame"])
def test_packets_lost_from_a_transport_stream_are_damage(tmp_path, lost):
    path = record(tmp_path / "a.ts", "mpeg2video")
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.is_keyframe) for packet in container.demux() if packet.size]
    key = next(index for index, (_, is_key) in enumerate(packets) if is_key and index > 5)
    end = packets[key][0] + (188 * 8 if lost == "part of a key frame" else 0)
    start = packets[key - 3][0] if lost == "three frames" else end - 188 * 4
    path.write_bytes(path.read_bytes()[:start] + path.read_bytes()[end:])
    assert "damaged" in read_until_error(path)[1]


@pytest.mark.parametrize("sound", [False, True])
@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "mpeg4"), ("avi", "mpeg4"), ("asf", "wmv2")])
def test_a_recording_that_was_never_closed_says_so(tmp_path, caplog, suffix, codec, sound):
    whole, unfinished = tmp_path / f"whole.{suffix}", tmp_path / f"unfinished.{suffix}"
    with av.open(str(whole), "w", container_options={"flush_packets": "1"}) as container:
        video = container.add_stream(codec, 25, width=64, height=48)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono") if sound else None
        for index in range(COUNT):
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture(index))))
            if audio:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 320), np.int16), "s16", "mono")
                silence.sample_rate, silence.pts = 8000, 320 * index
                container.mux(audio.encode(silence))
        unfinished.write_bytes(whole.read_bytes())
    assert len(read(whole)) == COUNT and not caplog.text
    assert read(unfinished) and "no stated length, and may be cut" in caplog.text


def test_a_second_video_track_is_mentioned(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        for stream in [container.add_stream("mpeg4", 25, width=64, height=48) for _ in range(2)]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(0))) + stream.encode(None))
    assert "first of its 2 video tracks" in survey_inputs([tmp_path]).sources[0].cautions[0]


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
    assert survey_inputs([tmp_path / "a.mp4"]).sources[0].clip() == clip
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
    found = [(s.name, s.is_video, s.total) for s in survey_inputs([tmp_path, tmp_path / "f2.jpg"]).sources]
    assert found == [("f2.jpg", False, 1), ("f10.png", False, 1), ("g", True, COUNT), ("sub/f1.png", False, 1)]
    (tmp_path / "empty").mkdir()
    for name, cause in (("notes.txt", "not an image"), ("gone", "no such file"), ("empty", "holds no images")):
        with pytest.raises(InputError, match=cause):
            survey_inputs([tmp_path / name])


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "100%d.mkv"])
def test_a_title_in_an_old_encoding_is_no_obstacle(tmp_path, name):
    path = tmp_path / name
    record(path)
    assert b"PATIENT-NAME" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"PATIENT-NAME", "PATIENT-MÜLL".encode("latin-1")))
    assert len(read(path)) == COUNT
