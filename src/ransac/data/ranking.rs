//! Orderings and selections of data points.

/// A key that sorts higher scores first and NaN last.
#[inline(always)]
pub fn to_descending_key(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    let key = if score < 0.0 {
        bits
    } else {
        !bits & (u64::MAX >> 1)
    };
    if score.is_nan() { u64::MAX } else { key }
}

/// The stable argsort by descending score.
pub fn argsort_descending(scores: impl Iterator<Item = f64>) -> Vec<u32> {
    // The index replaces the key's lower half, which then only has to break near ties.
    const INDEX_MASK: u64 = u32::MAX as u64;
    let keys: Vec<u64> = scores.map(to_descending_key).collect();
    let mut words: Vec<u64> = (keys.iter().zip(0..))
        .map(|(key, index)| key & !INDEX_MASK | index)
        .collect();
    radsort::sort_by_key(&mut words, |word| (word >> 32) as u32);
    for ties in words
        .chunk_by_mut(|a, b| a ^ b <= INDEX_MASK)
        .filter(|ties| ties.len() > 1)
    {
        ties.sort_by_key(|word| keys[(word & INDEX_MASK) as usize]);
    }
    words
        .into_iter()
        .map(|word| (word & INDEX_MASK) as u32)
        .collect()
}

/// The indices with a residual of at most `radius`. Branchless: the test is unpredictable.
pub fn select_inliers(squared_residuals: &[f32], radius: f64) -> Vec<u32> {
    let max_square = (radius * radius) as f32;
    let (mut inliers, mut count) = (vec![0; squared_residuals.len()], 0);
    for (index, &square) in squared_residuals.iter().enumerate() {
        inliers[count] = index as u32;
        count += usize::from(square <= max_square);
    }
    inliers.truncate(count);
    inliers
}

/// The inliers and the outliers among `indices`, in their order. Branchless likewise.
pub fn partition_inliers(indices: &[u32], squared_residuals: &[f32], radius: f64) -> [Vec<u32>; 2] {
    let max_square = (radius * radius) as f32;
    let (mut inliers, mut outliers, mut count) = (indices.to_vec(), indices.to_vec(), 0);
    for (position, &index) in indices.iter().enumerate() {
        (inliers[count], outliers[position - count]) = (index, index);
        count += usize::from(squared_residuals[index as usize] <= max_square);
    }
    inliers.truncate(count);
    outliers.truncate(indices.len() - count);
    [inliers, outliers]
}
