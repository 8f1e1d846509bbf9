//! The significance test of each instance, among its members and the outliers.

use std::collections::HashMap;

use super::labeling::OUTLIER;
use super::search::Search;
use crate::error::Result;
use crate::ransac::{DataKind, Fit, Options, Status};

/// In noise scales: the threshold of a compact shape's last test. It holds four fifths of the inliers,
/// and is too wide for an isotropic cluster to be thin.
const CORE_THRESHOLD: f64 = 1.5;
/// Over a coarse shape's noise: that of the instances whose members are its background. Parallel shapes
/// of similar noise would hide each other.
const MAX_BACKGROUND_NOISE_RATIO: f64 = 0.25;

/// The engine's result for each instance that has passed, by id.
#[derive(Default)]
pub struct Validations(HashMap<u64, Fit>);

impl Validations {
    /// Removes the instances that are not significant, and tests none twice. The noisiest are first:
    /// they may be clutter, which is then the background of the others.
    pub fn validate_instances(&mut self, search: &mut Search) -> Result<()> {
        let mut order = search.labeling.instances.clone();
        order.sort_by(|a, b| b.noise.total_cmp(&a.noise));
        for id in order.iter().map(|instance| instance.id) {
            let index = search
                .labeling
                .find_index(id)
                .expect("only this loop removes instances");
            if self.0.contains_key(&id) {
                continue;
            }
            let fit = test_instance(search, index)?;
            if fit.status == Status::Ok && !search.has_excessive_noise(&search.labeling, index) {
                self.0.insert(id, fit);
            } else {
                search.labeling.remove_instance(index);
                search
                    .mixture
                    .optimize_labeling(&mut search.labeling, 0, 1)?;
            }
        }
        Ok(())
    }

    /// In the order of the instances, which must all have passed.
    pub fn into_fits(mut self, search: &Search) -> Vec<Fit> {
        (search.labeling.instances.iter())
            .map(|instance| {
                self.0
                    .remove(&instance.id)
                    .expect("the instance is validated")
            })
            .collect()
    }
}

fn is_shape_without_threshold(search: &Search) -> bool {
    search.mixture.properties.data_kind == DataKind::Points && search.options.threshold.is_none()
}

/// The instance's members and the outliers. For a coarse shape, also the members of precise ones
/// around it: without the floor and the walls, the furniture of a room is a layer in empty space.
fn select_tested_points(search: &Search, index: usize) -> Vec<u32> {
    let (labeling, instance) = (&search.labeling, &search.labeling.instances[index]);
    let is_coarse = is_shape_without_threshold(search) && search.is_coarse(instance);
    let is_tested = |&point: &u32| match labeling.labels[point as usize] {
        OUTLIER => true,
        label if usize::from(label) == index + 1 => true,
        label => {
            let noise = labeling.instances[usize::from(label) - 1].noise;
            is_coarse
                && noise < MAX_BACKGROUND_NOISE_RATIO * instance.noise
                && instance.get_likelihood_ratio(point) == 0.0
        }
    };
    (0..labeling.labels.len() as u32)
        .filter(is_tested)
        .collect()
}

/// A compact instance is one cluster at the scale of all data, so it may pass among the nearby points
/// instead. There the tail of its noise can still make it too thick for its size, but not its core.
fn test_instance(search: &Search, index: usize) -> Result<Fit> {
    let (mixture, instance) = (search.mixture, &search.labeling.instances[index]);
    let model = mixture.estimator.denormalize_model(&instance.parameters);
    let options = Options {
        initial: Some(&model),
        keep_initial: true,
        max_false_alarms: search.options.max_false_alarms,
        ..search.make_refit_options(0)
    };
    let points = select_tested_points(search, index);
    let fit = search
        .fit_with_fallback(&points, &options, instance.cutoff)?
        .fit;
    if fit.status != Status::NoConsensus {
        return Ok(fit);
    }
    let nearby = mixture.select_surroundings(&points, &search.labeling.select_members(index));
    if nearby.len() == points.len() || nearby.is_empty() {
        return Ok(fit);
    }
    let fit = search.fit_neighborhood(&nearby, &options)?;
    if fit.status != Status::NoConsensus || !is_shape_without_threshold(search) {
        return Ok(fit);
    }
    let threshold = Some(CORE_THRESHOLD * instance.noise * mixture.properties.residual_unit);
    search.fit_neighborhood(
        &nearby,
        &Options {
            threshold,
            ..options
        },
    )
}
