import pickle

import numpy as np
import pytest

import fastransac as fr


def make_features():
    points = np.arange(8).reshape(4, 1, 2)
    frames = np.arange(16).reshape(4, 2, 2)
    return fr.Features(points, np.eye(4, dtype="u1"), frames, range(4), "l2", image_size=(9, 7))


@pytest.mark.parametrize("rows", [[1, 3], slice(1, None, 2), [False, True, False, True]])
def test_features_indexing_selects_same_rows_of_all_fields(rows):
    selected = pickle.loads(pickle.dumps(make_features()[rows]))
    assert selected.points.tolist() == [[2, 3], [6, 7]]
    assert selected.descriptors.argmax(1).tolist() == selected.responses.tolist() == [1, 3]
    assert selected.frames[:, 0, 0].tolist() == [4, 12]
    assert repr(selected) == "Features(2 points, 4 bytes (l2), 9x7 image)"


def test_features_packs_bools_and_preserves_float64():
    bits = fr.Features([[0, 0]], np.ones((1, 16), bool))
    assert (bits.metric, bits.descriptors.tolist()) == ("hamming", [[255, 255]])
    assert fr.Features([[0, 0]], [[1e9 + 1]]).descriptors[0, 0] == 1e9 + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 0]], np.zeros((2, 4))), "1 points but 2 descriptors"),
        (([[0, 0]], np.zeros((1, 4), "u1")), "bits or bytes"),
        (([[0, 0]], np.zeros((1, 4)), np.eye(2)), "frames must have shape"),
        (([[0, 0]], np.zeros((1, 4)), None, None, "hamming"), "float64"),
    ],
)
def test_features_with_invalid_arguments_raises_with_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.Features(*arguments)


def test_matches_indexing_preserves_default_scores_and_confidence():
    matches = fr.Matches([[0, 1], [2, 3], [4, 5]], [3, 1, 2], confident=[True, False, True])
    selected = pickle.loads(pickle.dumps(matches[1:]))
    assert np.asarray(selected).tolist() == [[2, 3], [4, 5]]
    assert selected.scores.tolist() == [-1, -2]
    assert repr(selected) == "Matches(2 pairs, 1 confident)"
    assert len(matches[[]]) == len(fr.Matches([])) == len(fr.Features([], [])) == 0


@pytest.mark.parametrize("pairs", [[[0.5, 1]], [[0, -1]], [0, 1]])
def test_matches_with_invalid_pairs_raises(pairs):
    with pytest.raises((TypeError, ValueError), match="pairs must"):
        fr.Matches(pairs)
