"""Photo archives with edited copies, and with unrelated images that share an overlay.

Files whose names start with the same number show the same photo; all others are unrelated.
"""

from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

WORDS = [
    "MONDAY",
    "AGAIN",
    "NOBODY",
    "EXPECTS",
    "THIS",
    "FINALLY",
    "WEEKEND",
    "BEST",
    "PLAN",
    "EVER",
    "TRUST",
    "YOUR",
    "COFFEE",
]


def draw_text(image, position, text, size, fill="white", **options):
    image = image.copy()
    ImageDraw.Draw(image).text(position, text, fill, ImageFont.load_default(size), **options)
    return image


def draw_outlined_text(image, position, text, size):
    return draw_text(image, position, text, size, stroke_width=2, stroke_fill="black")


def crop_fractions(image, *box):
    return image.crop(tuple(int(value) for value in np.multiply(box, image.size * 2)))


def make_gallery_screenshot(image, _rng):
    screenshot = Image.new("RGB", (720, 1280), "white")
    labels = {
        20: "09:41   LTE   87%",
        90: "Photos   Albums   Shared",
        1110: "Like   Comment   Send",
        1200: "Home   Search   Library",
    }
    for y, label in labels.items():
        screenshot = draw_text(screenshot, (24, y), label, 38, "black")
    screenshot.paste(ImageOps.contain(image, (672, 880)), (24, 190))
    return screenshot


def make_browser_screenshot(image, rng):
    """A dark page with a sidebar and icons. Its clock differs between screenshots."""
    screenshot = Image.new("RGB", (1280, 800), (32, 33, 36))
    draw, font = ImageDraw.Draw(screenshot), ImageFont.load_default(22)
    draw.rounded_rectangle((150, 14, 1100, 52), 18, (60, 62, 68))
    draw.text((170, 20), "pictures.example/gallery/view?sort=newest", "white", font)
    draw.text((1170, 20), f"{rng.integers(24):02}:{rng.integers(60):02}", "white", font)
    for row, word in enumerate(WORDS):
        y = 100 + 52 * row
        draw.regular_polygon((40, y + 12, 15), 3 + row % 5, 20 * row, (90, 160 + 7 * row, 250))
        draw.text((70, y), word.title(), (220, 220, 220), font)
        draw.text((1060, y), f"{WORDS[-row].lower()} ({17 * row + 3})", (160, 170, 190), font)
    draw.text((300, 740), "Download    Share    Add to collection    Report", "white", font)
    picture = ImageOps.contain(image, (700, 600))
    screenshot.paste(picture, (640 - picture.width // 2, 400 - picture.height // 2))
    return screenshot


def add_tiled_watermark(image, _rng):
    layer = Image.new("L", (2 * max(image.size),) * 2)
    draw, font = ImageDraw.Draw(layer), ImageFont.load_default(34)
    for y in range(0, layer.height, 130):
        for x in range(-y % 260, layer.width, 260):
            draw.text((x, y), "PROOF 24", 130, font)
    left, top = ((layer.width - side) // 2 for side in image.size)
    mask = layer.rotate(30, Image.Resampling.BICUBIC).crop(
        (left, top, left + image.width, top + image.height)
    )
    return Image.composite(Image.new("RGB", image.size, "white"), image, mask)


def add_corner_logo(image, _rng):
    """A logo whose size is proportional to the image's width."""
    logo = Image.new("RGB", (300, 150), (200, 20, 30))
    ImageDraw.Draw(logo).regular_polygon((60, 75, 50), 5, 10, "yellow", "black", 5)
    logo = draw_text(draw_text(logo, (120, 15), "NEWS", 62), (120, 85), "channel 8", 38)
    logo, image = ImageOps.contain(logo, (image.width // 4,) * 2), image.copy()
    image.paste(logo, (image.width - logo.width - 12, image.height - logo.height - 12))
    return image


def add_random_caption(image, rng):
    """White bars above and below, with words that differ between images."""
    size = image.width // 14
    image = ImageOps.expand(image, (0, 2 * size), "white")
    for y in (size, image.height - size):
        text = " ".join(rng.choice(WORDS, 3, replace=False))
        image = draw_text(image, (image.width // 2, y), text, size, "black", anchor="mm")
    return image


def add_lens_rim(image, _rng):
    """A circular field stop with a graduated ring."""
    center, radius = np.array(image.size) / 2, 0.56 * min(image.size)
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).circle(tuple(center), radius, 255)
    image = Image.composite(
        image, Image.new("RGB", image.size), mask.filter(ImageFilter.BoxBlur(1))
    )
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for degrees in range(0, 360, 10):
        direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        draw.text(tuple(center + (radius + 20) * direction), str(degrees), "gray", font, "mm")
    return image


def apply_color_filter(image, _rng):
    image = ImageEnhance.Color(image.point(lambda value: 255 * (value / 255) ** 0.7)).enhance(0.3)
    return image.resize((image.width * 3 // 5, image.height * 3 // 5))


def add_player_controls(image, rng):
    """The title and the controls of a video player, whose position differs between images."""
    image, (width, height) = image.copy(), image.size
    draw, font = ImageDraw.Draw(image, "RGBA"), ImageFont.load_default(20)
    draw.rectangle((0, height - 64, width, height), (0, 0, 0, 170))
    draw.line((12, height - 54, rng.uniform(12, width), height - 54), "red", 5)
    draw.regular_polygon((30, height - 26, 15), 3, -90, "white")
    draw.text((60, height - 38), f"{rng.integers(10)}:{rng.integers(60):02} / 12:47", "white", font)
    draw.text((width - 12, height - 38), "CC  HD  Settings", "white", font, "ra")
    return draw_outlined_text(image, (14, 12), "Live from the road - part 3", 24)


def add_instant_frame(image, _rng):
    """The white frame of an instant photograph, with a label."""
    frame = ImageOps.expand(ImageOps.contain(image, (520, 520)), (36, 36, 36, 130), "ivory")
    position = frame.width // 2, frame.height - 64
    return draw_text(frame, position, "Summer memories, 1998", 34, "navy", anchor="mm")


def add_translucent_stamp(image, _rng):
    """A ring with text, at half opacity across the center."""
    mask, (x, y) = Image.new("L", image.size), np.array(image.size) / 2
    draw = ImageDraw.Draw(mask)
    draw.circle((x, y), 0.3 * min(image.size), outline=128, width=6)
    draw.text((x, y), "SAMPLE 3857", 128, ImageFont.load_default(min(image.size) // 12), "mm")
    return Image.composite(Image.new("RGB", image.size, "white"), image, mask)


def add_date_stamp(image, rng):
    text = f"2019-{rng.integers(1, 13):02}-{rng.integers(1, 29):02} CAM 04"
    return draw_text(image, (image.width - 20, image.height - 16), text, 30, "orange", anchor="rd")


def make_chat_screenshot(image, rng):
    """A conversation whose messages differ between screenshots."""
    screenshot = Image.new("RGB", (640, 1136), (230, 222, 212))
    screenshot.paste((10, 90, 80), (0, 0, 640, 110))
    draw, font = ImageDraw.Draw(screenshot), ImageFont.load_default(28)
    draw.text((24, 40), "<  Family group (7 members)", "white", font)
    for y in (140, 220, 940):
        draw.rounded_rectangle((20, y, 520, y + 60), 16, "white")
        draw.text((40, y + 14), " ".join(rng.choice(WORDS, 3)).capitalize(), "black", font)
    draw.text((40, 1070), "Type a message", "gray", font)
    screenshot.paste(ImageOps.contain(image, (540, 600)), (80, 310))
    return screenshot


# Overlays with one text and position, and ones that vary with the image and its size.
FIXED_EDITS = {
    "crop": lambda image, _: crop_fractions(image, 1 / 6, 1 / 6, 5 / 6, 5 / 6),
    "rotated": lambda image, _: image.rotate(25, Image.Resampling.BICUBIC, expand=True),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "thumbnail": lambda image, _: ImageOps.contain(image, (200, 200)),
    "watermark": lambda image, _: draw_outlined_text(
        image, (20, image.height - 50), "example.org stock 2026/08/14", 30
    ),
    "caption": lambda image, _: draw_outlined_text(
        image, (12, 10), "WHEN YOU SEE IT", image.width // 11
    ),
    "screenshot": make_gallery_screenshot,
}
VARIED_EDITS = {
    "crop": lambda image, rng: crop_fractions(
        image, *rng.uniform(0, 0.25, 2), *rng.uniform(0.75, 1, 2)
    ),
    "rotated": lambda image, _: image.rotate(-12, Image.Resampling.BILINEAR),
    "mirrored": lambda image, _: ImageOps.mirror(crop_fractions(image, 0.1, 0, 1, 0.9)),
    "thumbnail": lambda image, _: ImageOps.contain(image, (160, 160)),
    "tiled": add_tiled_watermark,
    "logo": add_corner_logo,
    "caption": add_random_caption,
    "rim": add_lens_rim,
    "screenshot": make_browser_screenshot,
    "filtered": apply_color_filter,
    "turned": lambda image, _: image.transpose(Image.Transpose.ROTATE_90),
}
HELD_OUT_EDITS = {
    "crop": lambda image, _: crop_fractions(image, 0.05, 0.2, 0.8, 0.95),
    "player": add_player_controls,
    "rotated": lambda image, _: image.rotate(
        140, Image.Resampling.BICUBIC, True, fillcolor="white"
    ),
    "frame": add_instant_frame,
    "mirrored": lambda image, _: ImageOps.mirror(image).reduce(2),
    "stamp": add_translucent_stamp,
    "thumbnail": lambda image, _: ImageOps.contain(image, (240, 240)).convert("L"),
    "date": add_date_stamp,
    "screenshot": make_chat_screenshot,
}


def write_archive(output_directory, images, edits, seed=0):
    """Writes every other image with three edited copies, and the rest once, edited.

    Returns the paths, sorted.
    """
    rng, names = np.random.default_rng(seed), list(edits)
    for index, image in enumerate(images):
        image, has_copies = image.convert("RGB"), index % 2 == 0
        if has_copies:
            image.save(Path(output_directory, f"{index:04}-original.jpg"), quality=90)
        for offset in range(3 if has_copies else 1):
            name = names[(index // 2 + 2 * offset) % len(names)]
            path = Path(output_directory, f"{index:04}-{name}.jpg")
            edits[name](image, rng).save(path, quality=70)
    return sorted(Path(output_directory).glob("*.jpg"))


def get_photo_id(path):
    return Path(path).name.partition("-")[0]


def list_pairs(groups):
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


def list_true_pairs(paths):
    groups = {}
    for path in paths:
        groups.setdefault(get_photo_id(path), []).append(path)
    return list_pairs(groups.values())


def make_synthetic_photo(seed, size=(640, 480)):
    """Random shapes over smooth noise."""
    rng = np.random.default_rng(seed)
    background = Image.fromarray(rng.integers(40, 216, (12, 16, 3), np.uint8))
    image = background.resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(size[0] // 3):
        center, radius = rng.uniform(0, size), 3 + rng.exponential(size[0] / 50)
        corners = center + rng.normal(0, radius, (3, 2))
        draw.polygon(corners.ravel().tolist(), tuple(rng.integers(0, 256, 3).tolist()))
    return image.filter(ImageFilter.BoxBlur(0.5))


def make_text_page(seed, font_size=22, size=(850, 1100)):
    """Lines of random words from a lexicon that all pages share."""
    lexicon_rng, letters = np.random.default_rng(0), list("eeettaaooiinnsshrdlcumwfgypbvk")
    lexicon = ["".join(lexicon_rng.choice(letters, 2 + rank % 8)) for rank in range(400)]
    rng, page = np.random.default_rng(seed), Image.new("L", size, 255)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    # Word frequencies follow Zipf's law.
    frequencies = 1 / np.arange(1, 1 + len(lexicon))
    for y in range(70, size[1] - 70, font_size * 3 // 2):
        words = rng.choice(lexicon, 24, p=frequencies / frequencies.sum()).tolist()
        while draw.textlength(" ".join(words), font) > size[0] - 140:
            words.pop()
        draw.text((70, y), " ".join(words), 0, font)
    return page
