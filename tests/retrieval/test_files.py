import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastransac as fr

from .scenes import build_index, get_rankings, make_view

SAVED = Path(__file__).parent / "saved"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def file(vocabulary, tmp_path):
    build_index(vocabulary, range(30)).save(tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize("kind", ["floats", "bits"])
def test_open_format_1_files_gives_recorded_results(kind):
    with np.load(SAVED / f"{kind}.npz") as expected_arrays:
        query = fr.Features(
            expected_arrays["points"],
            expected_arrays["descriptors"],
            metric=str(expected_arrays["metric"]),
        )
        words = expected_arrays["words"]
    vocabulary = fr.Vocabulary.open(SAVED / f"{kind}.vocabulary")
    index = fr.Index.open(SAVED / f"{kind}.index")
    assert np.array_equal(vocabulary.quantize(query), words)
    assert (index.vocabulary, index.names) == (vocabulary, [0, 2, 3, 4, "added later"])
    hit = index.search(query, verify=3)[0]
    assert hit.name == 3
    np.testing.assert_allclose(hit.fit.transform([[25, 45]]), [[10, 20]], atol=1e-3)


def test_save_after_add_appends_only_changes(file, vocabulary):
    before, reader = file.read_bytes(), fr.Index.open(file)
    index = fr.Index.open(file)
    index.add(35, make_view("floats", 35))
    index.metadata["count"] = 31
    index.save(file)
    after = file.read_bytes()
    assert after[64 : len(before)] == before[64:]
    assert len(after) - len(before) < 8000
    assert get_rankings(fr.Index.open(file)) == get_rankings(
        build_index(vocabulary, {*range(30), 35})
    )
    assert get_rankings(reader) == get_rankings(build_index(vocabulary, range(30)))


def test_repeated_saves_keep_file_size_bounded(file):
    index, size = fr.Index.open(file), file.stat().st_size
    for scene in range(60):
        index.remove(scene)
        index.add(scene + 30, make_view("floats", scene))
        index.save(file)
    assert file.stat().st_size < 4 * size
    assert os.listdir(file.parent) == ["index"]


def test_bit_flip_raises_or_leaves_hits_unchanged(file):
    original_bytes, expected, rejected_count = (
        file.read_bytes(),
        get_rankings(fr.Index.open(file)),
        0,
    )
    offsets = [*range(8, 64, 4), *range(64, len(original_bytes), 997), len(original_bytes) - 1]
    for offset in offsets:
        corrupted = file.with_name(str(offset))
        corrupted.write_bytes(
            original_bytes[:offset]
            + bytes([original_bytes[offset] ^ 4])
            + original_bytes[offset + 1 :]
        )
        try:
            index = fr.Index.open(corrupted)
            actual = get_rankings(index)
            assert actual == expected
            index.save(file.with_name("copy"))
        except ValueError as error:
            rejected_count += "corrupt file" in str(error)
    # Only the padding between arrays has no checksum.
    assert rejected_count > 0.95 * len(offsets)


def test_open_invalid_file_raises_with_cause(file, vocabulary):
    original_bytes = file.read_bytes()
    header = original_bytes[:8] + (2).to_bytes(4, "little") + original_bytes[12:60]
    newer = header + zlib.crc32(header).to_bytes(4, "little") + original_bytes[64:]
    cases = [
        (original_bytes[:length], "truncated")
        for length in (0, 5, 40, 64, 5000, len(original_bytes) - 1)
    ]
    for data, message in [
        *cases,
        (b"\xff\xd8 JPEG data" * 50, "not a fastransac"),
        (newer, "newer"),
    ]:
        file.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            fr.Index.open(file)
    vocabulary.save(file, overwrite=True)
    with pytest.raises(ValueError, match="kind is 'vocabulary', not 'index'"):
        fr.Index.open(file)
    with pytest.raises(FileNotFoundError):
        fr.Index.open(file.with_name("missing"))
    with pytest.raises(FileExistsError):
        fr.Index(vocabulary).save(file, overwrite=False)


def test_concurrent_saves_keep_all_changes(file, vocabulary):
    def write(number):
        index = fr.Index.open(file)
        for scene in range(30 + 6 * number, 36 + 6 * number):
            index.add(scene, make_view("floats", scene))
            index.remove(scene - 30)
            index.save(file)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert get_rankings(fr.Index.open(file)) == get_rankings(build_index(vocabulary, range(24, 54)))


def test_concurrent_saves_merge_metadata(file):
    index = fr.Index.open(file)
    index.metadata |= {"theirs": 0, "ours": [0], "dropped": 0}
    index.save(file)
    other = fr.Index.open(file)
    other.metadata |= {"theirs": 1, "both": {"a": 1}}
    other.save(file)
    index.metadata["ours"].append(1)
    del index.metadata["dropped"]
    index.metadata["both"] = {"b": 2}
    index.save(file)
    assert (
        fr.Index.open(file).metadata
        == index.metadata
        == {"theirs": 1, "ours": [0, 1], "both": {"a": 1, "b": 2}}
    )


def test_conflicting_save_raises_and_preserves_both_indexes(file):
    first, second = fr.Index.open(file), fr.Index.open(file)
    first.add("same", make_view("floats", 40))
    second.add("same", make_view("floats", 41))
    first.save(file)
    with pytest.raises(ValueError, match=r"another writer.*'same'"):
        second.save(file)
    second.save(file.with_name("other"))
    with pytest.raises(ValueError, match="another writer"):
        second.save(file)
    for path, scene in ((file, 40), (file.with_name("other"), 41)):
        assert fr.Index.open(path).search(make_view("floats", scene))[0].name == "same"


@posix
@pytest.mark.parametrize(
    "start", ["fr.Index.open(path)", "fr.Index(fr.Index.open(path).vocabulary)"]
)
@pytest.mark.parametrize("killed", [False, True])
def test_save_interrupted_by_full_disk_or_signal_preserves_old_file(file, start, killed):
    program = f"""
import resource, signal, sys, numpy as np, fastransac as fr
path = sys.argv[1]
index = {start}
index.add("large", np.random.default_rng(0).uniform(30, 225, (1500, 32)))
limit = {file.stat().st_size + 5000 if start.endswith("(path)") else 9000}
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
index.save(path)
"""
    before, expected = file.read_bytes(), get_rankings(fr.Index.open(file))
    result = subprocess.run([sys.executable, "-B", "-c", program, file], capture_output=True)
    assert result.returncode < 0 if killed else b"File too large" in result.stderr
    assert killed or (file.read_bytes(), os.listdir(file.parent)) == (before, ["index"])
    index = fr.Index.open(file)
    assert get_rankings(index) == expected
    index.add("next", make_view("floats", 45))
    index.save(file)
    assert fr.Index.open(file).search(make_view("floats", 45))[0].name == "next"


@posix
def test_save_preserves_symlink_and_permissions(file, vocabulary):
    link = file.with_name("link")
    link.symlink_to(file)
    file.chmod(0o600)
    build_index(vocabulary, [1]).save(link)
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o600)
    assert fr.Index.open(file).names == [1]


def test_core_checksummed_array_rejects_writeable_buffer():
    with pytest.raises(ValueError, match="bytes must be a read-only array"):
        fr._core.retrieval.ChecksummedArray(np.zeros(8, np.uint8), "")
