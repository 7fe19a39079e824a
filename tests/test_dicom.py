import hashlib
import io
from pathlib import Path

import av
import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, encaps, pixels, uid

from gitool import InputError, image_size, read_image
from gitool.data.dicom import patient_key
from gitool.data.images import read_values
from gitool.data.inputs import frame_count, survey_inputs
from gitool.data.video import write_video

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
COLOURS = np.array([(200, 30, 40), (20, 180, 60), (30, 50, 220)], np.uint8)
FRAMES = np.ascontiguousarray(np.broadcast_to(COLOURS[:, None, None], (3, 16, 24, 3)))


def dataset(values, photometric="RGB", bits=8, **tags):
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.SOPClassUID, made.PatientName = uid.VLEndoscopicImageStorage, "PATIENT^NAME"
    made.set_pixel_data(values, photometric, bits)
    made.update(tags)
    return made


def encapsulate(made, syntax, fragments):
    made.file_meta.TransferSyntaxUID = syntax
    made.PixelData = encaps.encapsulate(fragments)
    made["PixelData"].VR, made["PixelData"].is_undefined_length = "OB", True


def save(made, path):
    made.save_as(path, enforce_file_format=True)
    return survey_inputs([path]).sources[0]


def pictures(source):
    return np.array([rgb for _, _, rgb in source.frames()])


def jpeg(rgb, **options):
    Image.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", quality=95, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("storage", ["plain", "rle", "deflated", "ybr", "jpeg"])
def test_frames_and_times_without_an_extension(tmp_path, storage):
    made = dataset(FRAMES, FrameTime=500)
    if storage == "rle":
        made.compress(uid.RLELossless)
    elif storage == "deflated":
        made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    elif storage == "ybr":
        made.set_pixel_data(np.array([Image.fromarray(rgb).convert("YCbCr") for rgb in FRAMES]), "YBR_FULL", 8)
    elif storage == "jpeg":
        made.PhotometricInterpretation = "YBR_FULL_422"
        encapsulate(made, uid.JPEGBaseline8Bit, [jpeg(rgb) for rgb in FRAMES])
    source = save(made, tmp_path / "IM0001")
    assert (source.is_video, source.total, source.clip().rate) == (True, 3, 2)
    assert [seconds for _, seconds, _ in source.frames()] == [0, 0.5, 1]
    assert np.abs(pictures(source).astype(int) - FRAMES).max() <= (2 if storage in ("ybr", "jpeg") else 0)


def test_uneven_frame_times(tmp_path):
    source = save(dataset(FRAMES, FrameTimeVector=[0, 250, 1000]), tmp_path / "a.dcm")
    assert [seconds for _, seconds, _ in source.frames()] == [0, 0.25, 1.25]


@pytest.mark.parametrize(
    ("photometric", "tags", "expected"),
    [
        ("MONOCHROME2", {}, [0, 64, 255]),
        ("MONOCHROME1", {}, [255, 191, 0]),
        ("MONOCHROME2", {"WindowCenter": 1000, "WindowWidth": 100}, [0, 191, 255]),
    ],
)
def test_deep_grey(tmp_path, photometric, tags, expected):
    source = save(dataset(np.array([[0, 1024, 4095]], np.uint16), photometric, 12, **tags), tmp_path / "a.dcm")
    assert not source.is_video
    assert pictures(source)[0, 0].T.tolist() == [expected] * 3


def test_deep_colour_and_palette(tmp_path):
    deep = save(dataset(FRAMES[0].astype(np.uint16) * 257, bits=16), tmp_path / "deep.dcm")
    assert (pictures(deep) == FRAMES[0]).all()
    made = dataset(np.array([[2, 0, 1, 1]], np.uint8), "PALETTE COLOR")
    for name, column in zip(("Red", "Green", "Blue"), COLOURS.T, strict=True):
        made.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [3, 0, 16])
        made.add_new(f"{name}PaletteColorLookupTableData", "OW", (column.astype("<u2") * 257).tobytes())
    assert (pictures(save(made, tmp_path / "palette.dcm"))[0, 0] == COLOURS[[2, 0, 1, 1]]).all()


@pytest.mark.parametrize(
    ("compressed", "plain"),
    [
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("MR_small_jp2klossless.dcm", "MR_small.dcm"),
        ("MR_small_bigendian.dcm", "MR_small.dcm"),
    ],
)
def test_lossless_copies_read_alike(compressed, plain):
    first, second = map(pictures, survey_inputs([SAMPLES / compressed, SAMPLES / plain]).sources)
    assert first.std() > 10 and (first == second).all()
    if plain.startswith("SC"):
        assert (first[0] == pixels.pixel_array(SAMPLES / plain)).all()


def test_a_file_with_no_preamble(tmp_path):
    made = dataset(FRAMES[0])
    del made.file_meta
    made.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    assert (pictures(survey_inputs([tmp_path]).sources[0]) == FRAMES[0]).all()


@pytest.mark.parametrize("promised", [3, 5])
def test_video_in_several_fragments(tmp_path, promised):
    with write_video(tmp_path / "a.mp4") as write:
        for rgb in FRAMES:
            write(rgb, None)
    content, made = (tmp_path / "a.mp4").read_bytes(), dataset(FRAMES, NumberOfFrames=promised)
    encapsulate(made, uid.MPEG4HP41F, [content[:500], content[500:900], content[900:]])
    source = save(made, tmp_path / "video")
    assert source.is_video and source.clip().rate == 25
    if promised == 3:
        assert np.abs(pictures(source).astype(int) - FRAMES).max() <= 5
    else:
        with pytest.raises(InputError, match="read 3 of 5 frames"):
            pictures(source)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_file_says_how_far_it_got(tmp_path, compressed):
    made = dataset(FRAMES)
    if compressed:
        made.compress(uid.RLELossless)
    source = save(made, tmp_path / "a.dcm")
    source.path.write_bytes(source.path.read_bytes()[:-60])
    with pytest.raises(InputError, match="read 2 of 3 frames") as error:
        pictures(source)
    assert "PATIENT" not in str(error.value)


def test_a_folder_passes_over_reports_but_not_damaged_pictures(tmp_path):
    (tmp_path / "report").write_bytes((SAMPLES / "reportsi.dcm").read_bytes())
    cut = save(dataset(FRAMES), tmp_path / "cut").path
    cut.write_bytes(cut.read_bytes()[:300])
    (source,) = survey_inputs([tmp_path]).sources
    with pytest.raises(InputError, match="cut: read 0 of"):
        pictures(source)


def test_one_frame_is_an_image_and_several_are_not(tmp_path):
    one, several = save(dataset(FRAMES[0]), tmp_path / "one").path, save(dataset(FRAMES), tmp_path / "several").path
    assert np.array_equal(read_image(one), FRAMES[0]) and np.array_equal(read_values(one), FRAMES[0])
    assert image_size(one) == (16, 24)
    assert [frame_count(path) for path in (one, several, SAMPLES / "reportsi.dcm")] == [1, 3, 0]
    for path, cause in ((several, "holds 3 frames"), (SAMPLES / "reportsi.dcm", "no pictures")):
        with pytest.raises(InputError, match=cause):
            read_image(path)


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"keep_rgb": True}], ids=["420", "444", "rgb"])
def test_a_jpeg_stream_governs_its_tags(tmp_path, options, photometric, planar):
    made = dataset(FRAMES[0], PhotometricInterpretation=photometric, PlanarConfiguration=planar, Rows=20)
    encapsulate(made, uid.JPEGBaseline8Bit, [jpeg(FRAMES[0], **options)])
    path = save(made, tmp_path / "a.dcm").path
    assert np.abs(read_image(path).astype(int) - FRAMES[0]).max() <= 2 and image_size(path) == (16, 24)


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
@pytest.mark.parametrize("name", ["SC_jpeg_no_color_transform.dcm", "SC_rgb_jpeg.dcm", "SC_rgb_dcmtk_+eb+cr.dcm"])
def test_tags_count_where_a_jpeg_stream_is_silent(name):
    assert np.array_equal(read_image(SAMPLES / name), pydicom.dcmread(SAMPLES / name).pixel_array)


def test_jpeg_2000_that_claims_planes(tmp_path):
    Image.fromarray(FRAMES[0]).save(buffer := io.BytesIO(), "JPEG2000", no_jp2=True)
    made = dataset(FRAMES[0], PlanarConfiguration=1)
    encapsulate(made, uid.JPEG2000Lossless, [buffer.getvalue()])
    assert np.array_equal(read_image(save(made, tmp_path / "a.dcm").path), FRAMES[0])


def test_uncompressed_ybr_of_limited_range(tmp_path):
    planes = cv2.cvtColor(FRAMES[0], cv2.COLOR_RGB2YUV_I420).ravel()
    y, cb, cr = planes[0], planes[16 * 24], planes[-1]
    made = dataset(FRAMES[0], PhotometricInterpretation="YBR_PARTIAL_422")
    made.PixelData = bytes([y, y, cb, cr]) * (16 * 12)
    assert np.abs(read_image(save(made, tmp_path / "a.dcm").path).astype(int) - FRAMES[0]).max() <= 2


def test_untagged_hd_video_is_bt709(tmp_path):
    with av.open(buffer := io.BytesIO(), "w", "mpeg2video") as container:
        stream = container.add_stream("mpeg2video", 25, width=1280, height=720)
        planes = np.repeat(np.uint8([89, 89, 89, 89, 111, 181]), 1280 * 180).reshape(1080, 1280)
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode(None))
    made = dataset(FRAMES[0], Rows=720, Columns=1280)
    encapsulate(made, uid.MPEG2MPHL, [buffer.getvalue()])
    source = save(made, tmp_path / "a.dcm")
    assert frame_count(source.path) == 2
    assert np.abs(pictures(source)[:, 9, 9] - np.array([180, 60, 50])).max() <= 3


@pytest.mark.filterwarnings("ignore:Expected implicit VR")
def test_patient_keys(tmp_path):
    def key(patient, study):
        return patient_key(save(dataset(FRAMES[0], PatientID=patient, StudyInstanceUID=study), tmp_path / "a").path)

    first = key("4711093", "1.2.1")
    assert first == key("4711093 ", "1.2.2") != key("4711094", "1.2.1")
    slow = hashlib.scrypt(b"4711093", salt=b"gitool patient", n=2**14, r=8, p=1, dklen=8)
    assert first == f"patient-{slow.hex()}"  # saved runs hold these keys, so they must never change
    for pseudonym in ("ANON001", "Patient 7", "PAT000", "NOAH"):
        assert key(pseudonym, "1.2.1") == key(pseudonym, "1.2.2")
    for placeholder in ("", "ANONYMOUS", "Anonymized", "unknown", "N/A", "000000", "-", "XXXX", "No ID", "Patient_ID"):
        assert key(placeholder, "1.2.1") == key("", "1.2.1") != key(placeholder, "1.2.2")
        assert key(placeholder, "") is None
    (tmp_path / "text").write_text("not DICOM")
    assert patient_key(tmp_path / "text") is None
