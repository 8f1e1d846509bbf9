"""Decodes image files and Pillow images to upright arrays at their full bit depth."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._extras import MissingDecoderError, import_decoder

if TYPE_CHECKING:
    import PIL.Image

# Just below the size at which Pillow raises `DecompressionBombError`.
MAX_PIXELS = 175_000_000
EXIF_ORIENTATION = 0x0112
HEIF_SUFFIXES = frozenset((".heic", ".heif", ".hif"))
# Most of these are TIFF containers whose first image, which Pillow would decode, is a preview.
RAW_SUFFIXES = frozenset(
    (".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos",
     ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f")
)  # fmt: skip
RAW_MESSAGE = "a camera raw file, of which only the preview can be decoded; export it as a TIFF"

# Bytes 4 to 12 of a file. The generic brands mif1 and msf1 are shared with AVIF.
_HEIF_SIGNATURES = frozenset(
    b"ftyp" + brand
    for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
)
# A JPEG 2000 codestream starts with the markers SOC and SIZ. Its byte 42 is the first component's
# sign bit and its bit depth minus 1 (ITU-T T.800, A.5.1).
_JPEG_2000_MARKERS, _JPEG_2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
# TIFF tags, and their values.
_NEW_SUBFILE_TYPE, _REDUCED_RESOLUTION = 254, 1
_BITS_PER_SAMPLE = 258
_PHOTOMETRIC, _MIN_IS_WHITE = 262, 0
_PLANAR_CONFIGURATION, _SEPARATE_PLANES = 284, 2
_SUB_IFDS = 330
_EXTRA_SAMPLES, _PREMULTIPLIED_ALPHA = 338, 1
_SAMPLE_FORMAT, _SIGNED_INTEGER = 339, 2
_DNG_VERSION = 50706


class Layers(NamedTuple):
    """An image's channels, of any dtype.

    Attributes:
        color: `(H, W)` or `(H, W, 3)`, not premultiplied.
        alpha: `(H, W)`, or None.
        palette_indices: `(H, W)`, if the image has a palette.
    """

    color: NDArray[Any]
    alpha: NDArray[Any] | None = None
    palette_indices: NDArray[Any] | None = None


def split_channels(array: NDArray[Any]) -> Layers:
    """The layers of `(H, W)` or `(H, W, C)`, where the last of 2 or 4 channels is alpha."""
    if array.ndim == 2:
        return Layers(array)
    channel_count = array.shape[2]
    color = array[:, :, :3] if channel_count >= 3 else array[:, :, 0]
    return Layers(color, None if channel_count % 2 else array[:, :, -1])


def check_size(label: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{label}: {width} x {height} exceeds the limit of {MAX_PIXELS // 10**6} megapixels"
        )


@contextmanager
def open_image(path: str) -> Iterator[PIL.Image.Image]:
    """The file as a Pillow image that is not decoded yet."""
    from PIL import Image, UnidentifiedImageError

    with open(path, "rb") as file, ExitStack() as stack:
        if os.path.splitext(path)[1].lower() in RAW_SUFFIXES:
            raise ValueError(f"{path}: {RAW_MESSAGE}")
        signature = file.peek(12)[4:12]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                # Given a path, Pillow imports only its suffix's plugin. A pipe opens only once.
                image = stack.enter_context(Image.open(path if file.seekable() else file))
                # Pillow would map an uncompressed file, and crash if that is truncated meanwhile.
                image.filename = ""
        except Image.DecompressionBombError:
            raise ValueError(
                f"{path}: the image exceeds the limit of {MAX_PIXELS // 10**6} megapixels"
            ) from None
        except UnidentifiedImageError:
            if signature not in _HEIF_SIGNATURES:
                raise ValueError(
                    f"{path}: not an image format and sample type that Pillow decodes, or corrupt"
                ) from None
            # Registering the plugin instead would change the caller's `Image.open`.
            pillow_heif = import_decoder("pillow_heif", path, "HEIF")
            with _translate_decoder_errors(path):
                image = pillow_heif.HeifImageFile(file)
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"{path}: the image is truncated or corrupt: {error}") from None
        yield image


def decode_image(label: str, image: PIL.Image.Image, gray: bool) -> Layers:
    """`label` names the image in errors. `gray` lets Pillow convert opaque color to grayscale."""
    check_size(label, *image.size)
    tiff_tags = getattr(image, "tag_v2", {})
    if tiff_tags and _is_raw_preview(image, tiff_tags):
        raise ValueError(f"{label}: {RAW_MESSAGE}")
    with _translate_decoder_errors(label):
        if _has_undecoded_16_bit_color(image):
            layers, exif = _decode_16_bit_color(label, image)
        else:
            image.load()
            layers, exif = _convert_loaded_image(image, tiff_tags, gray), image.getexif()
        # Pillow's `exif_transpose` also rewrites the other tags, and raises if any is malformed.
        orientation = exif.get(EXIF_ORIENTATION)
    return Layers._make(
        None if layer is None else apply_orientation(layer, orientation) for layer in layers
    )


@contextmanager
def _translate_decoder_errors(label: str) -> Iterator[None]:
    try:
        yield
    except MissingDecoderError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{label}: the image is truncated or corrupt: {cause}") from None


def _is_raw_preview(image: PIL.Image.Image, tags: Any) -> bool:
    """Whether a TIFF is a DNG or, as in TIFF/EP, has its main image in a sub-IFD."""
    is_preview = tags.get(_NEW_SUBFILE_TYPE) == _REDUCED_RESOLUTION and image.tell() == 0
    return _DNG_VERSION in tags or (is_preview and _SUB_IFDS in tags)


def _convert_loaded_image(image: PIL.Image.Image, tiff_tags: Any, gray: bool) -> Layers:
    if image.mode == "L" and tiff_tags.get(_SAMPLE_FORMAT) == (_SIGNED_INTEGER,):
        return Layers(np.asarray(image).view(np.int8))
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _convert_wide_gray(image, tiff_tags.get(_PHOTOMETRIC) == _MIN_IS_WHITE)
    return _convert_8_bit(image, gray)


def _convert_8_bit(image: PIL.Image.Image, gray: bool) -> Layers:
    palette_indices = np.asarray(image) if image.mode == "P" else None
    is_gray = image.mode in ("1", "L", "LA", "La")
    alpha = None
    if image.has_transparency_data:
        image = _convert_mode(image, "LA" if is_gray else "RGBA")
        alpha = np.asarray(image.getchannel("A"))
        alpha = None if alpha.min(initial=255) == 255 else alpha
    elif not is_gray:
        image = _convert_mode(image, "RGB")
    mode = "L" if is_gray or (gray and alpha is None) else "RGB"
    return Layers(np.asarray(_convert_mode(image, mode)), alpha, palette_indices)


def _convert_mode(image: PIL.Image.Image, mode: str) -> PIL.Image.Image:
    """`image.convert`, without its copy of an image that has the mode already."""
    return image if image.mode == mode else image.convert(mode)


def _convert_wide_gray(image: PIL.Image.Image, is_min_white: bool) -> Layers:
    """Grayscale of more than 8 bits, which Pillow does not invert if its minimum is white."""
    array = np.asarray(image)
    # Pillow widens some 16-bit formats to 32 bits.
    if image.mode == "I" and np.array_equal(array, as_uint16 := array.astype(np.uint16)):
        array = as_uint16
    if is_min_white:
        array = 1 - array if image.mode == "F" else ~array
    transparent_value = image.info.get("transparency")
    return Layers(array, None if transparent_value is None else array != transparent_value)


def _has_undecoded_16_bit_color(image: Any) -> bool:
    """Whether Pillow, whose color modes have 8 bits, is about to discard each sample's low byte."""
    is_undecoded = getattr(image, "tile", None) and image.fp is not None
    if image.mode not in ("LA", "RGB", "RGBA", "CMYK") or not is_undecoded:
        return False
    match image.format, image.tile[0].args:
        case "PNG", str(raw_mode):
            return raw_mode.endswith(";16B")
        case "PPM", (_, int(max_value)):
            return max_value > 255
        case "TIFF", _:
            return image.tag_v2[_BITS_PER_SAMPLE][0] == 16
        case "JPEG2000", _:
            return _parse_jpeg_2000_depth(_read_bytes(image)) > 8
    return False


def _read_bytes(image: Any) -> bytes:
    image.fp.seek(0)
    return image.fp.read()


def _parse_jpeg_2000_depth(data: bytes) -> int:
    """The bits per sample, which neither Pillow nor imagecodecs reports."""
    return (data[data.index(_JPEG_2000_MARKERS) + _JPEG_2000_DEPTH_OFFSET] & 0x7F) + 1


def _decode_16_bit_color(label: str, image: Any) -> tuple[Layers, PIL.Image.Exif]:
    """Decodes the file of `image` with another library, and leaves `image` undecoded."""
    from PIL import Image

    import_module = partial(import_decoder, label=label, format_name=f"16-bit color {image.format}")
    data, exif = _read_bytes(image), Image.Exif()
    match image.format:
        case "PPM":
            array = import_module("netpbmfile").imread(io.BytesIO(data))
            array = np.divide(array, image.tile[0].args[1], dtype=np.float32)
        case "PNG":
            array = import_module("imagecodecs").png_decode(data)
            # EXIF may follow the pixels, so `getexif` decodes the image that it is called on.
            exif = Image.open(io.BytesIO(data)).getexif()
        case "JPEG2000":
            array = import_module("imagecodecs").jpeg2k_decode(data)
            offset, max_value = (
                0.5 * (array.dtype.kind == "i"),
                2 ** _parse_jpeg_2000_depth(data) - 1,
            )
            array = np.divide(array, max_value, dtype=np.float32) + offset
        case _:
            import_module("imagecodecs")  # tifffile decompresses with it.
            array, exif = (
                _decode_16_bit_tiff(import_module("tifffile"), data, image),
                image.getexif(),
            )
    if image.mode == "CMYK":
        # Pillow's conversion, which uses no color profile.
        reflectance = 1 - (array if array.dtype.kind == "f" else array / np.float32(65535))
        array = reflectance[:, :, :3] * reflectance[:, :, 3:]
    return split_channels(array), exif


def _decode_16_bit_tiff(tifffile: Any, data: bytes, image: Any) -> NDArray[np.uint16]:
    array = tifffile.imread(io.BytesIO(data), key=image.tell(), maxworkers=1)
    if image.tag_v2.get(_PLANAR_CONFIGURATION) == _SEPARATE_PLANES:
        array = np.moveaxis(array, 0, 2)
    array = array[:, :, : len(image.mode)]
    if image.tag_v2.get(_EXTRA_SAMPLES) == (_PREMULTIPLIED_ALPHA,):
        gain = np.float32(65535) / array[:, :, 3:].clip(min=1)
        array[:, :, :3] = np.rint(array[:, :, :3] * gain).clip(max=65535)
    return array


def apply_orientation(array: NDArray[Any], orientation: object) -> NDArray[Any]:
    """The upright view of `(H, W)` or `(H, W, C)` pixels with this EXIF orientation."""
    flip_rows, flip_columns = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
    array = array[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    return array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
