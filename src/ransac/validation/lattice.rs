//! Exact fits to a lattice that only part of the data lies on.
//!
//! The normalization finds a grid only if all data points are rounded to it. A few that are not must
//! not turn the others' exact coincidences into evidence.

use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::ransac::data::quantization::find_grid_step;
use crate::ransac::model::ModelProperties;
use crate::ransac::result::Fit;

/// The inliers and the outliers that are examined.
const SAMPLE_SIZE: usize = 32;

/// The normalized step of a lattice that holds the inliers of `fit` and most of its outliers, if
/// `fit` is exact at that scale.
pub fn find_partial_lattice(
    dataset: &Dataset,
    properties: &ModelProperties,
    fit: &Fit,
) -> Option<f64> {
    let layout = properties.target.unwrap_or(properties.source);
    let threshold = fit.threshold / properties.residual_unit;
    if properties.grid_step > 0.0
        || threshold > CONFIG.max_exact_threshold
        || layout.dimensions == 0
    {
        return None;
    }
    let [inliers, outliers] = [
        fit.sample_inliers(SAMPLE_SIZE),
        fit.sample_outliers(SAMPLE_SIZE),
    ];
    let get_values = |indices: &[usize], axis: usize| -> Vec<f64> {
        let get_value = |&index: &usize| dataset.get_value(index, layout.first_column + axis);
        indices.iter().filter_map(get_value).collect()
    };
    let mut axes: Vec<Vec<f64>> = (0..layout.dimensions)
        .map(|axis| get_values(&inliers, axis))
        .collect();
    let steps: Vec<f64> = axes
        .iter_mut()
        .map(|values| find_grid_step(values))
        .collect();
    let min_step = (steps.iter().copied())
        .filter(|&step| step > threshold)
        .reduce(f64::min)?;
    // One regular axis, as of a time series, makes no coincidence likely.
    let holds_outliers = |axis: usize| {
        // A model may be constant along an axis, which then shows no step.
        let (step, origin) = (steps[axis].max(min_step), axes[axis][axes[axis].len() / 2]);
        let is_on_lattice = |value: &f64| {
            let multiple = (value - origin) / step;
            (multiple - multiple.round()).abs() < 0.01
        };
        2 * get_values(&outliers, axis)
            .into_iter()
            .filter(is_on_lattice)
            .count()
            > outliers.len()
    };
    (0..layout.dimensions)
        .all(holds_outliers)
        .then_some(min_step)
}
