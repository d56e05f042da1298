"""Photos as cameras and editors save them."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from knowsight import KnowsightError
from knowsight.perception.photos import LONGEST_SIDE, Photo

pillow_heif.register_heif_opener()


@pytest.fixture(scope="module")
def cat(example_photos):
    return Image.open(example_photos / "cat.jpg").resize((150, 100))


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("RGBA", "PNG")]
    + [("RGB", kind) for kind in ("WEBP", "AVIF", "HEIF", "BMP")],
)
def test_formats_are_seen_alike_under_any_name(cat, tmp_path, mode, kind):
    (tmp_path / "photo.jpeg").write_bytes(saved(cat.quantize() if mode == "P" else cat.convert(mode), kind))
    assert distance(Photo(tmp_path / "photo.jpeg").image, cat) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_rotation_is_undone_and_metadata_dropped(cat, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Photo(saved(cat.transpose(Image.Transpose.ROTATE_90), kind, exif=exif.tobytes())).image
    assert distance(image, cat) < 5
    assert not image.info
    assert not image.getexif()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_equal_eight(cat, kind):
    grey = cat.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert distance(Photo(saved(deep, kind)).image, Photo(saved(grey, kind)).image) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_lies_on_white(mode):
    assert Photo(saved(Image.new(mode, (4, 4)), "PNG")).image.getpixel((1, 1)) == (255, 255, 255)


def test_an_animation_shows_its_first_frame(cat):
    data = saved(cat, "WEBP", save_all=True, append_images=[Image.new("RGB", cat.size)], lossless=True)
    assert distance(Photo(data).image, cat) < 1


@pytest.mark.parametrize(("size", "expected"), [((8000, 6000), (LONGEST_SIDE, 768)), ((5000, 1), (LONGEST_SIDE, 1))])
def test_extreme_sizes(size, expected):
    image = Photo(saved(Image.new("L", size, 90), "JPEG")).image
    assert (image.size, image.getpixel((0, 0))) == (expected, (90, 90, 90))


def test_a_callers_image_is_left_alone():
    image = Image.new("RGB", (2000, 100))
    image.info["comment"] = "mine"
    assert Photo(image).image.width == LONGEST_SIDE
    assert (image.size, image.info) == ((2000, 100), {"comment": "mine"})


def test_bad_files_name_the_cause(cat, tmp_path):
    cases = {
        b"": "empty",
        b"name,price\n": "not an image",
        saved(cat, "JPEG")[:1500]: "cut off",
        tmp_path: "cannot read",
    }
    for source, cause in cases.items():
        with pytest.raises(KnowsightError, match=cause):
            Photo(source).checked()


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_under_a_cap(tmp_path, side):
    data = bytearray(saved(Image.new("RGB", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    capped = 'ulimit -d 400000 -t 20; exec "$0" -m knowsight ask "$1" What'
    result = subprocess.run(
        ["bash", "-c", capped, sys.executable, tmp_path / "huge.png"], capture_output=True, text=True
    )
    assert result.stderr == f"error: {tmp_path / 'huge.png'} is over the limit of 150 megapixels\n"


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "TIFF", "AVIF"]), st.integers(0, 400), st.binary(max_size=12))
def test_any_damage_gives_pixels_or_one_line(cat, kind, at, junk):
    data = saved(cat.resize((24, 16)), kind)
    try:
        assert Photo(data[:at] + junk + data[at + len(junk) :]).image.mode == "RGB"
    except KnowsightError as error:
        assert "\n" not in str(error)
