"""Read a photo as cameras and editors save it, into upright RGB pixels."""

import io
import os
import warnings
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.files import digest

MAX_PIXELS = 150_000_000
MAX_BYTES = 256 * 2**20
LONGEST_SIDE = 1024
"""No model here looks at more, so larger photos are scaled down as they are decoded."""
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")

PhotoSource = str | os.PathLike[str] | bytes | Image.Image


class Photo:
    """A photo from a path, bytes or a PIL image. It is read when its digest or its pixels are first needed."""

    def __init__(self, source: PhotoSource, name: str = "the photo") -> None:
        if not isinstance(source, str | os.PathLike | bytes | Image.Image):
            raise KnowsightError(f"a photo is a path, bytes or a PIL image, not {type(source).__name__}")
        self._source = source
        self.name = os.fspath(source) if isinstance(source, str | os.PathLike) else name

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whatever the file is called."""
        if isinstance(self._source, Image.Image):
            return digest(self.image.size, self.image.tobytes())
        return digest(self._read())

    @cached_property
    def image(self) -> Image.Image:
        """Upright RGB, transparency on white, an animation's first frame, no metadata, at most `LONGEST_SIDE`."""
        try:
            image = self._source if isinstance(self._source, Image.Image) else _open(self._read())
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if not image.width * image.height:
                raise ValueError("it has no pixels")
            return _normalise(image.copy() if image is self._source else image)
        except Image.DecompressionBombError:
            raise TooLargeError(f"{self.name} is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
        except UnidentifiedImageError:
            raise KnowsightError(f"{self.name} is not an image in a known format, such as JPEG, PNG or HEIC") from None
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
            raise KnowsightError(f"{self.name} is damaged or cut off: {' '.join(str(error).split())}") from error

    def checked(self) -> Self:
        """Decode it now, so that a bad file is refused even where the answer would not need its pixels."""
        _ = self.image
        return self

    def _read(self) -> bytes:
        data = self._source
        if not isinstance(data, bytes):
            try:
                path = Path(self.name)
                with path.open("rb") as file:
                    data = file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or error
                raise KnowsightError(f"cannot read the photo {self.name}: {reason}") from error
        if not data:
            raise KnowsightError(f"{self.name} is empty")
        if len(data) > MAX_BYTES:
            raise TooLargeError(f"{self.name} is over the limit of {MAX_BYTES // 2**20} MB")
        return data


@cache
def _register_formats() -> None:
    from pillow_heif import register_heif_opener

    Image.init()
    register_heif_opener()


def _open(data: bytes) -> Image.Image:
    _register_formats()
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])


def _normalise(image: Image.Image) -> Image.Image:
    scale = min(1.0, LONGEST_SIDE / max(image.size))
    image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bits(image)
    elif image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BICUBIC)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile:
        image = _to_srgb(image, profile)
    image = image.convert("RGB")
    image.info = {}
    return image


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greyscale down; Pillow's own conversion would clip it to white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    top = float(values.max())
    white = next((white for white in (1, 255, 4095, 65535) if top <= white), top)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Apply an embedded colour profile. One that is broken or meant for other channels is ignored, as viewers do."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):
        return image
