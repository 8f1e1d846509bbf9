import numpy as np
import pytest

import fastransac as fr


@pytest.mark.parametrize("keep", ["row", "column", "mutual", "all"])
@pytest.mark.parametrize("shape", [(1, 1), (9, 14), (700, 400)])
@pytest.mark.parametrize("has_nan", [False, True])
def test_match_scores_equals_argmax_reference(keep, shape, has_nan):
    rng = np.random.default_rng(0)
    matrix = rng.integers(0, 200, shape)
    if has_nan:
        matrix = np.where(rng.random(shape) < 0.3, np.nan, matrix).astype("f4")
        matrix[0], matrix[:, -1] = np.nan, -np.inf
    clean = np.nan_to_num(matrix, nan=-1, neginf=-1)
    rows, columns = np.indices(shape)
    by_row, by_column = columns == clean.argmax(1)[:, None], rows == clean.argmax(0)
    kept = {"row": by_row, "column": by_column, "mutual": by_row & by_column, "all": True}[keep]
    for low in (None, 150):
        expected = kept & (clean >= (low or 0))
        matches = fr.match_scores(matrix, keep=keep, low=low, high=190)
        assert np.array_equal(matches.pairs, np.argwhere(expected))
        assert np.array_equal(matches.scores, matrix[expected])
        assert np.array_equal(matches.confident, matrix[expected] > 190)


def test_match_scores_accepts_bool_and_empty_matrices():
    matches = fr.match_scores([[False, False], [False, True]], keep="row")
    assert (matches.pairs.tolist(), matches.confident.tolist()) == ([[1, 1]], [True])
    assert len(fr.match_scores(np.empty((3, 0)))) == 0


def test_match_scores_with_high_below_low_raises():
    with pytest.raises(ValueError, match="high must be at least low"):
        fr.match_scores(np.eye(2), low=1, high=0)
