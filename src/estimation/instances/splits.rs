//! Candidate partitions of an instance into two.

use nalgebra::{DMatrix, DVector};

/// A line's or a plane's principal axes; a correspondence's further ones are noise.
const MAX_AXIS_COUNT: usize = 3;
/// A partition only seeds a robust fit, so Lloyd's iteration need not converge.
const LLOYD_STEP_COUNT: usize = 4;

/// Distinct partitions of `members`: 2-means from each of the longest principal axes, and for a
/// shape, two parallel layers or the two arms of a shallow cross. `positions` are row-major.
pub fn propose_splits(positions: &[f32], dimensions: usize, members: &[u32]) -> Vec<Vec<Vec<u32>>> {
    let mut points = DMatrix::from_fn(dimensions, members.len(), |axis, member| {
        f64::from(positions[members[member] as usize * dimensions + axis])
    });
    let centroid = points.column_mean();
    for mut point in points.column_iter_mut() {
        point -= &centroid;
    }
    let axes = (&points * points.transpose()).symmetric_eigen();
    let mut order: Vec<usize> = (0..dimensions).collect();
    order.sort_by(|&a, &b| axes.eigenvalues[b].total_cmp(&axes.eigenvalues[a]));

    let project = |axis: usize| points.tr_mul(&axes.eigenvectors.column(axis));
    let mut partitions = Vec::new();
    let mut partition_by_sign = |margins: DVector<f64>| {
        let mut partition = vec![Vec::new(); 2];
        for (&member, &margin) in members.iter().zip(&margins) {
            partition[usize::from((margin > 0.0) != (margins[0] > 0.0))].push(member);
        }
        if !partitions.contains(&partition) {
            partitions.push(partition);
        }
    };
    for &axis in order.iter().take(MAX_AXIS_COUNT) {
        let mut margins = project(axis);
        for _ in 0..LLOYD_STEP_COUNT {
            let [positive_mean, negative_mean] = [true, false].map(|is_positive| {
                let mask = margins.map(|margin| f64::from((margin > 0.0) == is_positive));
                &points * &mask / mask.sum().max(1.0)
            });
            let bias = (negative_mean.norm_squared() - positive_mean.norm_squared()) / 2.0;
            margins = (points.tr_mul(&(positive_mean - negative_mean))).add_scalar(bias);
        }
        partition_by_sign(margins);
    }
    if let [longer_axes @ .., shortest_axis] = &order[..]
        && dimensions <= MAX_AXIS_COUNT
    {
        // From this partition, 2-means would converge to the one along the longest axis.
        partition_by_sign(project(*shortest_axis));
        for &axis in longer_axes {
            partition_by_sign(project(axis).component_mul(&project(*shortest_axis)));
        }
    }
    partitions
}
