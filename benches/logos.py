"""Synthetic word marks, icons and covers, pasted on photos with a known position."""

import io
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
# A position is redrawn until this fraction of the mark differs from the photo by this luma.
_MIN_CONTRAST_FRACTION, _MIN_CONTRAST = 0.9, 30


@dataclass(frozen=True)
class Split:
    """Each pair of texts is a known mark and its look-alike."""

    fonts: tuple[str, ...]
    words: tuple[tuple[str, str], ...]
    icons: tuple[str, ...]
    colors: tuple[str, ...]


def _parse_pairs(text):
    return tuple(tuple(pair.split("/")) for pair in text.split())


SPLITS = {
    "tuning": Split(
        ("DejaVuSans-Bold", "DejaVuSerif", "STIXGeneralItalic", "cmss10", "DejaVuSansMono"),
        _parse_pairs(
            "ACME/ACNE Northwind/Southwind Contoso/Contour FERN/FARM lumen/lemon Star/Start "
            "Orbital/Orbitel PEAK/BEAK Harbor/Harper quartz/quarts Vertex/Vortex"
        ),
        ("★☆", "♥♠", "☎✆", "✈✚", "☺☹", "♞♝", "✔✘", "☂☁", "⚓⚒"),
        ("black", "white", "#d01818", "#1840c0", "#ffd020", "#707070", "#108040"),
    ),
    "validation": Split(
        ("DejaVuSans", "DejaVuSerif-BoldItalic", "STIXGeneralBol", "cmr10", "cmtt10", "cmb10"),
        _parse_pairs(
            "Fabrikam/Fabrikant ZENITH/ZENIT Globex/Globes initech/intech Meridian/Median OAK/OAR "
            "Tailspin/Tailskin NOVA/NOVEL bluebird/blackbird Kestrel/Kernel CORAL/CAROL "
            "Juniper/Jupiter maple/ample"
        ),
        ("♣♦", "☯☮", "♜♛", "✂✄", "⚑⚐", "♫♪", "☢☣", "❄❅", "✉✇", "⚙☸", "➜➤"),
        ("white", "#f07000", "black", "#8020a0", "#00b0d0", "#202838", "#e0e0c8"),
    ),
}


def render_mark(text, font="DejaVuSans-Bold", color="black", size=120):
    """`text` as an RGBA image with a transparent background."""
    face = ImageFont.truetype(FONT_DIRECTORY / f"{font}.ttf", size)
    left, top, right, bottom = face.getbbox(text)
    alpha = Image.new("L", (right - left + 16, bottom - top + 16))
    ImageDraw.Draw(alpha).text((8 - left, 8 - top), text, 255, face)
    mark = Image.new("RGBA", alpha.size, color)
    mark.putalpha(alpha)
    return mark


def render_badge(text, color, font="DejaVuSans"):
    """A white symbol on a rounded square, like the icon of an application."""
    badge, symbol = Image.new("RGBA", (512, 512)), render_mark(text, font, "white", 400)
    ImageDraw.Draw(badge).rounded_rectangle((0, 0, 511, 511), 110, color)
    symbol = symbol.crop(symbol.getbbox())
    badge.alpha_composite(symbol, (256 - symbol.width // 2, 256 - symbol.height // 2))
    return badge.reduce(2)


def render_cover(frame, title, illustration):
    """A cover of a series, 300 × 400: a `title` and an `illustration` on the photo `frame`."""
    cover = Image.fromarray(frame).convert("RGB").resize((300, 400))
    cover.paste("#202838", (24, 28, 276, 116))
    text = transform_mark(render_mark(title, color="white"), 220, 0)
    text.thumbnail((220, 72))
    cover.paste(text, (150 - text.width // 2, 72 - text.height // 2), text)
    cover.paste(Image.fromarray(illustration).resize((216, 216)), (42, 140))
    return np.asarray(cover)


def transform_mark(mark, width, degrees):
    """The visible part of `mark` at `width` pixels, then rotated counterclockwise."""
    mark = mark.crop(mark.getbbox())
    mark = mark.resize((2 * width, max(2, round(2 * width * mark.height / mark.width))))
    mark = mark.rotate(degrees, Image.Resampling.BICUBIC, expand=True).reduce(2)
    return mark.crop(mark.getchannel("A").point(lambda value: 255 * (value > 40)).getbbox())


def paste_mark(photo, mark, left, top):
    """The scene as an array after JPEG compression, and the box of the mark."""
    scene, file = Image.fromarray(np.asarray(photo)).convert("RGB"), io.BytesIO()
    scene.paste(mark, (left, top), mark)
    scene.save(file, "JPEG", quality=85)
    box = np.array([left, top, left + mark.width, top + mark.height]) - 0.5
    return np.asarray(Image.open(file)), box


def paste_with_contrast(photos, mark, rng):
    """`paste_mark` at a random position in a random photo that the mark contrasts with."""
    luma, alpha = np.moveaxis(np.asarray(mark.convert("LA"), int), 2, 0)
    while True:
        photo = Image.fromarray(photos[rng.integers(len(photos))])
        left, top = rng.integers(np.subtract(photo.size, mark.size).clip(1)).tolist()
        behind = photo.crop((left, top, left + mark.width, top + mark.height)).convert("L")
        has_contrast = np.abs(np.asarray(behind) - luma)[alpha > 127] >= _MIN_CONTRAST
        if has_contrast.mean() >= _MIN_CONTRAST_FRACTION:
            return paste_mark(photo, mark, left, top)


def generate_cover_trials(split, photos, count, seed=0):
    """As `generate_trials`. A look-alike has another title or, in turn, another illustration."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        frame, *illustrations = (photos[each] for each in rng.choice(len(photos), 3, replace=False))
        titles = [split.words[(index + offset) % len(split.words)][0] for offset in (0, 1)]
        covers = (
            render_cover(frame, titles[0], illustrations[0]),
            render_cover(frame, titles[1 - index % 2], illustrations[index % 2]),
        )
        width = int(rng.integers(130, 241))
        marks = (Image.fromarray(cover).convert("RGBA") for cover in covers)
        (scene, box), (other_scene, _) = (
            paste_mark(
                photos[rng.integers(len(photos))],
                transform_mark(mark, width, rng.uniform(-20, 20)),
                60,
                20,
            )
            for mark in marks
        )
        yield covers[0], scene, box, other_scene


def generate_trials(kind, split, photos, count, seed=0):
    """Yields a mark, a scene with it, its box there, and a scene with its look-alike.

    Words are 190 to 340 pixels wide and icons 48 to 160, and all are rotated by up to 20°.
    """
    if kind == "covers":
        yield from generate_cover_trials(split, photos, count, seed)
        return
    rng = np.random.default_rng(seed)
    for index in range(count):
        color = split.colors[index % len(split.colors)]
        if kind == "words":
            font = split.fonts[index % len(split.fonts)]
            marks = [
                render_mark(text, font, color) for text in split.words[index % len(split.words)]
            ]
        elif kind == "icons":
            symbols = split.icons[index % len(split.icons)]
            marks = [render_mark(text, "DejaVuSans", color, 240) for text in symbols]
        else:
            dark_color = split.colors[2 + index % 2]
            marks = [
                render_badge(text, dark_color) for text in split.icons[index % len(split.icons)]
            ]
        width = int(rng.integers(190, 341) if kind == "words" else rng.integers(48, 161))
        (scene, box), (other_scene, _) = (
            paste_with_contrast(photos, transform_mark(mark, width, rng.uniform(-20, 20)), rng)
            for mark in marks
        )
        yield marks[0], scene, box, other_scene
