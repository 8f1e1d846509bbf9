import os
import string
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import fastransac as fr
from benches import archives
from fastransac._directories import SkippedFileWarning
from fastransac._duplicates import candidates, groups, links
from fastransac._duplicates.comparison import Comparison
from fastransac._duplicates.thumbnails import read_thumbnail
from fastransac.cli import main

from .test_overlays import make_photo


def save_images(directory, images):
    for name, image in images.items():
        image.save(directory / name)


def find_names(directory, **options):
    return [[path.name for path in group] for group in fr.find_duplicates(directory, **options)]


@pytest.mark.parametrize(
    "edits", [archives.FIXED_EDITS, archives.VARIED_EDITS], ids=["fixed", "varied"]
)
def test_find_duplicates_groups_exactly_the_edited_copies(tmp_path, edits):
    paths = archives.write_archive(tmp_path, map(make_photo, range(2 * len(edits))), edits)
    result = fr.find_duplicates(tmp_path, threads=2)
    assert archives.list_pairs(result) == archives.list_true_pairs(paths)


def test_find_duplicates_returns_given_paths_largest_first_for_any_thread_count(tmp_path):
    photo = make_photo(0)
    images = {
        "a.jpg": photo.reduce(2),
        "b.png": make_photo(1),
        "c.jpg": photo,
        "d.png": photo.reduce(4),
    }
    save_images(tmp_path, images)
    a, b, c, d = (os.fspath(tmp_path / name) for name in images)
    for threads in (1, 2):
        assert fr.find_duplicates(iter([d, a, b, c]), threads=threads) == [[c, a, d]]


@pytest.mark.parametrize(("shear", "perspective"), [(0.05, 0), (0, 5e-5)])
def test_find_duplicates_with_slightly_different_viewpoint_returns_no_group(
    tmp_path, shear, perspective
):
    coefficients = 1, shear, 5, 0, 1, 5, perspective, 0
    view = make_photo(0).transform((600, 440), Image.Transform.PERSPECTIVE, coefficients, 3)
    save_images(tmp_path, {"a.png": make_photo(0), "b.png": view})
    assert find_names(tmp_path) == []


def test_find_duplicates_with_other_subject_on_same_background_returns_no_group(tmp_path):
    for seed in (1, 2):
        image = make_photo(0).copy()
        image.paste(make_photo(seed, (240, 240)), (200, 120))
        image.save(tmp_path / f"{seed}.png")
    assert find_names(tmp_path) == []


def test_find_duplicates_with_pages_of_one_layout_groups_only_equal_text(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(3):
        page = archives.draw_text(
            Image.new("L", (900, 1200), 255), (50, 30), "Annual report 2026", 50, 0
        )
        for y in range(130, 1150, 33):
            text = "".join(rng.choice(list(string.ascii_lowercase + "     "), 72))
            ImageDraw.Draw(page).text((50, y), text, 0, ImageFont.load_default(22))
        page.save(tmp_path / f"{number}.png")
    page.reduce(2).save(tmp_path / "small.jpg")
    assert find_names(tmp_path) == [["2.png", "small.jpg"]]


@pytest.mark.parametrize("copy_count", [1, 3])
def test_find_duplicates_with_collage_keeps_its_pictures_apart(tmp_path, copy_count):
    collage = Image.new("RGB", (1280, 480))
    for seed in (0, 1):
        collage.paste(make_photo(seed), (640 * seed, 0))
        for copy in range(copy_count):
            make_photo(seed).reduce(1 + copy).save(tmp_path / f"{seed}-{copy}.jpg")
    collage.save(tmp_path / "collage.jpg")
    found = [sorted(set(group) - {"collage.jpg"}) for group in find_names(tmp_path)]
    expected = [[f"{seed}-{copy}.jpg" for copy in range(copy_count)] for seed in (0, 1)]
    assert found == expected if copy_count > 1 else found in (expected[:1], expected[1:])


def test_merge_links_with_one_false_link_keeps_groups_apart(tmp_path):
    save_images(tmp_path, {f"{number}.png": make_photo(number // 2) for number in range(4)})
    edges = [
        links.Link(first, second, np.eye(3), Comparison(1, 1, agreement))
        for first, second, agreement in [(1, 2, 0.9), (0, 1, 0.95), (2, 3, 0.95)]
    ]
    result = groups.merge_links(edges, lambda number: read_thumbnail(tmp_path / f"{number}.png"))
    assert sorted(map(sorted, result)) == [[0, 1], [2, 3]]


def test_find_duplicates_with_many_copies_does_bounded_work_for_each(tmp_path, monkeypatch):
    photo, match_counts, comparisons = make_photo(0, (96, 72)), [], []
    for number in range(200):
        photo.save(tmp_path / f"{number}.jpg", quality=70 + number % 20)
    match_postings, compare_images = candidates.core.match_postings, links.compare_images

    def count_matches(*arguments):
        match_counts.append(len(rows := match_postings(*arguments)) // 5)
        return rows

    def count_comparisons(*arguments):
        comparisons.append(arguments)
        return compare_images(*arguments)

    monkeypatch.setattr(candidates.core, "match_postings", count_matches)
    monkeypatch.setattr(links, "compare_images", count_comparisons)
    assert list(map(len, find_names(tmp_path, threads=1))) == [200]
    assert max(match_counts) <= 150 * 32
    assert len(comparisons) <= 4 * 200


def test_find_duplicates_with_many_copies_at_few_qualities_returns_one_group(tmp_path):
    for number in range(160):
        make_photo(0, (96, 72)).save(tmp_path / f"{number}.jpg", quality=50 + number % 4 * 12)
    assert list(map(len, find_names(tmp_path))) == [160]


def test_find_duplicates_ignores_blank_images_and_groups_identical_icons(tmp_path):
    noise = np.random.default_rng(0).integers(127, 130, (120, 160), np.uint8)
    icon = Image.fromarray(np.eye(6, dtype=np.uint8) * 255)
    blanks = [Image.new("RGB", (160, 120), "red"), Image.new("L", (1, 1)), Image.fromarray(noise)]
    for copy in "ab":
        save_images(tmp_path, {f"{number}{copy}.png": image for number, image in enumerate(blanks)})
    assert find_names(tmp_path) == []
    save_images(tmp_path, {"x.png": icon, "y.png": icon, "z.png": ImageOps.invert(icon)})
    assert find_names(tmp_path) == [["x.png", "y.png"]]


def test_find_duplicates_warns_of_unreadable_files_and_groups_the_rest(tmp_path):
    save_images(tmp_path, {"a.jpg": make_photo(0), "b.jpg": make_photo(0).reduce(2)})
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:5000])
    (tmp_path / "empty.png").touch()
    paths = [*sorted(tmp_path.iterdir()), tmp_path / "missing.jpg"]
    with pytest.warns(SkippedFileWarning) as warnings:
        assert find_names(paths) == [["a.jpg", "b.jpg"]]
    assert len(warnings) == 3
    assert all(any(path.name in str(entry.message) for entry in warnings) for path in paths[2:])


def test_find_duplicates_does_not_group_file_with_itself_or_its_symbolic_link(tmp_path):
    make_photo(0).save(tmp_path / "b.jpg")
    (tmp_path / "a.jpg").symlink_to("b.jpg")
    assert find_names(tmp_path) == find_names([tmp_path / "b.jpg"] * 2) == find_names([]) == []


def test_find_duplicates_with_invalid_images_raises(tmp_path):
    with pytest.raises(TypeError, match=r"images\[0\] must be a path, not ndarray"):
        fr.find_duplicates([np.zeros((9, 9))])
    with pytest.raises(ValueError, match="none of the paths in images exists"):
        fr.find_duplicates([tmp_path / "missing.jpg"])
    with pytest.raises(FileNotFoundError):
        fr.find_duplicates(tmp_path / "missing")


def test_mirror_permutation_gives_descriptors_of_mirrored_image():
    photo = make_photo(0, (257, 257))
    original, mirrored = (
        fr.extract(image, max_features=200) for image in (photo, ImageOps.mirror(photo))
    )
    pairs = fr.match(
        original.descriptors[:, candidates.MIRROR_PERMUTATION], mirrored.descriptors
    ).pairs
    errors = original.points[pairs[:, 0]] * [-1, 1] + [256, 0] - mirrored.points[pairs[:, 1]]
    assert (np.abs(errors).max(axis=1) < 1).sum() > 150


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "photos" / "inner").mkdir(parents=True)
    photo = make_photo(0)
    images = {
        "a.jpg": ImageOps.mirror(photo.reduce(2)),
        "inner/$b_{$ é.jpg": photo,
        "c.jpg": make_photo(1),
    }
    save_images(tmp_path / "photos", images)
    return tmp_path / "photos"


def get_group_names(result):
    return [[Path(path).name for path in group["paths"]] for group in result["groups"]]


@pytest.mark.parametrize("method", ["sift", "orb"])
def test_duplicates_command_reuses_and_updates_index(directory, run_cli, method):
    run_cli("index", directory, "--method", method)
    status, result = run_cli("duplicates", directory)
    assert (status, result["added"], get_group_names(result)) == (0, 0, [["$b_{$ é.jpg", "a.jpg"]])
    assert result["groups"][0]["largest"] == str(directory / "inner" / "$b_{$ é.jpg")
    (directory / "a.jpg").unlink()
    assert run_cli("duplicates", directory)[0] == 1
    make_photo(1).rotate(10).reduce(2).save(directory / "d.jpg")
    result = run_cli("duplicates", directory)[1]
    assert (result["added"], get_group_names(result)) == (1, [["c.jpg", "d.jpg"]])
    assert "d.jpg" in fr.Index.open(directory / "fastransac.index")


def test_duplicates_command_reports_unreadable_file_plots_and_changes_no_image(directory, run_cli):
    (directory / "broken.jpg").write_bytes(b"not an image")
    before = {path: path.read_bytes() for path in directory.rglob("*.jpg")}
    figure = directory.with_name("groups.png")
    status, result = run_cli("duplicates", directory, "--plot", figure)
    assert (status, result["photos"], list(result["unreadable"])) == (
        0,
        3,
        [str(directory / "broken.jpg")],
    )
    with Image.open(figure) as image:
        assert image.width > 400
    assert run_cli("duplicates", directory, "--plot", directory / "a.jpg")[0] == 2
    assert {path: path.read_bytes() for path in directory.rglob("*.jpg")} == before


def test_duplicates_command_prints_largest_copy_first(directory, capsys):
    assert main(["duplicates", str(directory)]) == 0
    largest, copy, _, summary = capsys.readouterr().out.splitlines()
    assert (largest.split()[:2], copy.split()[:2]) == (["largest", "0.31"], ["copy", "0.08"])
    assert summary == "1 group of copies among 3 images"


def test_search_command_prints_same_score_with_and_without_verification(directory, run_cli):
    run_cli("index", directory)
    verified, plain = (
        run_cli("search", directory, directory / "c.jpg", "--verify", count)[1]["hits"]
        for count in (20, 0)
    )
    assert [hit["score"] for hit in verified] == [hit["score"] for hit in plain]
    assert verified[0]["verified"]
    assert min(verified[0]["coverage"]) > 0.9


def test_find_duplicates_groups_multi_page_files_only_if_identical(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (3, 30, 40), np.uint8)
    cover, *pages = (Image.fromarray(pixels).resize((320, 240)) for pixels in noise)
    for name, page in (("a.tif", pages[0]), ("b.tif", pages[1]), ("c.tif", pages[0])):
        cover.save(tmp_path / name, save_all=True, append_images=[page])
    groups = fr.find_duplicates(tmp_path)
    assert [sorted(path.name for path in group) for group in groups] == [["a.tif", "c.tif"]]


def test_find_duplicates_groups_identical_files_of_periodic_pattern(tmp_path):
    board = np.kron(np.indices((12, 16)).sum(axis=0) % 2 * 255, np.ones((30, 30))).astype(np.uint8)
    for name in ("a.png", "b.png"):
        Image.fromarray(board).save(tmp_path / name)
    assert len(fr.find_duplicates(tmp_path)) == 1
