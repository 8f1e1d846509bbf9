import numpy as np
import pytest

import fastransac as fr
from benches.logos import render_cover

from .scenes import load_background, load_image, warp_into_scene

TILTED = [[200, 30], [430, 50], [420, 370], [180, 360]]


@pytest.fixture(scope="module")
def recognizer():
    recognizer = fr.Recognizer()
    recognizer.add("known", make_cover("Harbor", "astronaut"))
    return recognizer


def make_cover(title, illustration):
    return render_cover(load_image("tissue"), title, load_image(illustration))


def find_names(recognizer, cover):
    return [
        each.name for each in recognizer.find(warp_into_scene(load_background(), cover, TILTED)[0])
    ]


@pytest.mark.parametrize(("title", "illustration"), [("Winter", "astronaut"), ("Harbor", "cat")])
def test_find_rejects_cover_with_other_title_or_illustration(recognizer, title, illustration):
    assert find_names(recognizer, make_cover(title, illustration)) == []


@pytest.mark.parametrize(
    "region",
    [np.s_[:0], np.s_[:, :90], np.s_[260:], np.s_[150:230, 90:170]],
    ids=["none", "left", "bottom", "sticker"],
)
def test_find_accepts_occluded_cover(recognizer, region):
    cover = make_cover("Harbor", "astronaut").copy()
    cover[region] = np.tile(load_image("cat"), (2, 2, 1))[: len(cover), : cover.shape[1]][region]
    assert find_names(recognizer, cover) == ["known"]


def test_find_accepts_cover_with_glare(recognizer):
    cover = make_cover("Harbor", "astronaut")
    y, x = np.indices(cover.shape[:2])
    glare = 220 * np.exp(-((x - 150) ** 2 + (y - 120) ** 2) / (2 * 35**2))
    assert find_names(recognizer, np.uint8((cover + glare[:, :, None]).clip(max=255))) == ["known"]
