//! A pose with a known vertical, which selects among ambiguous poses unless the data contradicts it.

use super::estimate::Estimate;
use crate::error::Result;
use crate::models::{Matrix, Problem, UprightSpec};
use crate::ransac::Options;

/// In standard deviations. The mismatch has two components, so Gaussian errors exceed it 1% of times.
const MAX_MISMATCH: f64 = 3.0;
/// An accelerometer in motion errs by up to this much, so such a pose stays listed, after the others.
const MAX_LISTED_MISMATCH: f64 = 10.0;

/// `estimate` runs the estimation of the base model, with the vertical if its problem has one.
pub fn estimate_upright_pose(
    problem: Problem,
    spec: &UprightSpec,
    options: &Options,
    estimate: impl Fn(Problem, &Options) -> Result<Estimate>,
) -> Result<Estimate> {
    let deadline = options.compute_deadline();
    let upright = estimate(problem, options)?;
    if options.keep_initial {
        return Ok(upright);
    }
    let options = &options.with_deadline(deadline);
    let poses = upright.model.iter().flat_map(|model| &model.poses);
    let measure_mismatch = |pose: &Matrix| spec.gravity.measure_mismatch(pose.to_pose().rotation);
    let (consistent, inconsistent): (Vec<&Matrix>, Vec<&Matrix>) =
        poses.partition(|pose| measure_mismatch(pose) <= MAX_MISMATCH);

    if let Some(pose) = consistent.first() {
        if inconsistent.is_empty() {
            return Ok(upright);
        }
        // The residuals and the covariance must be those of the pose that remains.
        let initial = pose.to_pose().to_values();
        let options = Options {
            initial: Some(&initial),
            keep_initial: true,
            ..*options
        };
        let mut selected = estimate(problem, &options)?;
        if let Some(model) = &mut selected.model {
            let others = consistent[1..].iter().chain(&inconsistent).copied();
            model.poses.extend(
                others
                    .filter(|pose| measure_mismatch(pose) <= MAX_LISTED_MISMATCH)
                    .cloned(),
            );
            selected.fit = selected.fit.with_search_of(&upright.fit);
            return Ok(selected);
        }
    }
    // A wrong vertical hides the true pose from the search, and leaves it with a partial one.
    let spec = &spec.base;
    estimate(Problem { spec, ..problem }, options)
}
