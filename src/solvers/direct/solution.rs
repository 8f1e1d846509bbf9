//! A solver's result.

/// A row-major matrix.
pub struct Solution {
    pub column_count: usize,
    pub entries: Vec<f64>,
}

impl Solution {
    /// The first `column_count` entries of each row, if those are finite.
    pub(super) fn from_rows<const N: usize>(
        rows: &[[f64; N]],
        column_count: usize,
    ) -> Option<Self> {
        let entries = rows.iter().flat_map(|row| &row[..column_count]);
        let entries: Vec<f64> = entries.copied().collect();
        let is_finite = entries.iter().all(|entry| entry.is_finite());
        is_finite.then_some(Self {
            column_count,
            entries,
        })
    }
}
