//! From the instances of a subset to fits of all data points.

use super::labeling::{Label, OUTLIER};
use super::search::Search;
use crate::error::Result;
use crate::ransac::data::dataset::{CHUNK, Dataset};
use crate::ransac::{DataKind, Fit, Options, Status};
use crate::refine::Parameters;

/// A data point within an instance's threshold that its neighbors make more likely an outlier.
const SPATIAL_OUTLIER: Label = Label::MAX;
/// Over the largest residual of a member, which the final refit changes a little.
const THRESHOLD_MARGIN: f64 = 1.1;
/// In standard deviations: the smallest thresholds, which hold over 99.7% of Gaussian inliers.
const MIN_MATCH_THRESHOLD: f64 = 4.0;
const MIN_SHAPE_THRESHOLD: f64 = 3.0;
/// The step of the search for a shape's threshold.
const THRESHOLD_DECAY: f64 = 0.97;

fn compute_residuals(search: &Search, dataset: &Dataset, model: &Parameters) -> Result<Vec<f64>> {
    let mixture = search.mixture;
    let tolerance = mixture.properties.tuning.initial_threshold;
    dataset.compute_residuals(&mixture.context, mixture.estimator, model, tolerance)
}

fn allows_spatial_outliers(search: &Search) -> bool {
    search.options.threshold.is_none() && search.mixture.properties.data_kind != DataKind::Points
}

/// In the caller's unit.
fn select_threshold(search: &Search, index: usize) -> Result<f64> {
    if let Some(threshold) = search.options.threshold {
        return Ok(threshold);
    }
    let (mixture, instance) = (search.mixture, &search.labeling.instances[index]);
    let mut threshold = instance.cutoff;
    if allows_spatial_outliers(search) {
        let squares = mixture.compute_squared_residuals(&instance.parameters)?;
        let max_square = (search.labeling.select_members(index).into_iter())
            .map(|point| squares[point as usize])
            .fold(0.0, f32::max);
        let min_threshold = MIN_MATCH_THRESHOLD * instance.noise;
        threshold = THRESHOLD_MARGIN * f64::from(max_square).sqrt().max(min_threshold);
    } else {
        // A shape ends where the density of its inliers falls under that of the outliers.
        let counts = search.labeling.count_labels();
        let outlier_odds = counts[usize::from(OUTLIER)] as f32 / counts[index + 1].max(1) as f32;
        let compute_ratio = mixture.make_likelihood_ratio(instance.noise);
        while threshold > MIN_SHAPE_THRESHOLD * instance.noise
            && compute_ratio((threshold * threshold) as f32) < outlier_odds
        {
            threshold *= THRESHOLD_DECAY;
        }
    }
    Ok(threshold * mixture.properties.residual_unit)
}

/// The most probable label of each of the caller's data points, given its neighbors in the subset.
fn assign_labels(search: &Search, dataset: &Dataset, fits: &[Fit]) -> Result<Vec<Label>> {
    let (mixture, labeling) = (search.mixture, &search.labeling);
    let (prior, may_reject) = (
        mixture.make_prior(labeling),
        allows_spatial_outliers(search),
    );
    let ratio_functions: Vec<_> = (labeling.instances.iter())
        .map(|instance| mixture.make_likelihood_ratio(instance.noise))
        .collect();
    let mut labels = vec![OUTLIER; mixture.estimator.point_count()];
    let chunks = (labels.chunks_mut(CHUNK)).zip(dataset.tables.iter().zip(&dataset.indices));
    (mixture.context).for_each(chunks, |(labels, (table, indices))| {
        let (mut candidates, mut position, mut neighbor_labels) =
            (Vec::new(), Vec::new(), Vec::new());
        for (row, &index) in indices.iter().enumerate() {
            candidates.clear();
            for ((label, fit), compute_ratio) in (1..).zip(fits).zip(&ratio_functions) {
                let residual = fit.residuals[index as usize];
                if residual <= fit.threshold {
                    let square = (residual / mixture.properties.residual_unit).powi(2);
                    candidates.push((label, compute_ratio(square as f32)));
                }
            }
            labels[index as usize % CHUNK] = match candidates[..] {
                [] => OUTLIER,
                [(label, _)] if !may_reject => label,
                _ => {
                    position.clear();
                    let columns = mixture.position_columns.iter();
                    position.extend(columns.map(|&column| table.get(row, column) as f32));
                    let is_query = |point: u32| mixture.indices[point as usize] == index;
                    let neighbors = mixture.graph.find_neighbors(&position, is_query);
                    neighbor_labels.clear();
                    neighbor_labels.extend(labeling.iter_labels(&neighbors));
                    let outlier_posterior = match may_reject {
                        true => prior(&neighbor_labels, OUTLIER),
                        false => f32::NEG_INFINITY,
                    };
                    (candidates.iter())
                        .map(|&(label, ratio)| (label, ratio * prior(&neighbor_labels, label)))
                        .fold((SPATIAL_OUTLIER, outlier_posterior), |best, other| {
                            if other.1 > best.1 { other } else { best }
                        })
                        .0
                }
            };
        }
        Ok(())
    })?;
    Ok(labels)
}

/// Refits each instance to all of its data points. `fits` are those of their validation.
pub fn assign_all_points(
    search: &Search,
    mut fits: Vec<Fit>,
    dataset: &Dataset,
) -> Result<Vec<Fit>> {
    let (context, estimator) = (&search.mixture.context, search.mixture.estimator);
    let set_model = |fit: &mut Fit, parameters: &Parameters| -> Result<()> {
        fit.model = estimator.denormalize_model(parameters);
        fit.residuals = compute_residuals(search, dataset, parameters)?;
        Ok(())
    };
    for (index, fit) in fits.iter_mut().enumerate() {
        set_model(fit, &search.labeling.instances[index].parameters)?;
        fit.threshold = select_threshold(search, index)?;
        (fit.iterations, fit.confidence) = (search.iterations, search.confidence);
    }
    let mut labels = assign_labels(search, dataset, &fits)?;
    for (label, fit) in (1..).zip(&mut fits) {
        let members: Vec<usize> = (0..labels.len())
            .filter(|&index| labels[index] == label)
            .collect();
        let options = Options {
            initial: Some(&fit.model),
            ..search.make_refit_options(0)
        };
        let refit =
            (search.problem).with_subset(&members, |subset| subset.fit(context, &options))?;
        if refit.status == Status::Ok
            && let Some(parameters) = estimator.normalize_model(&refit.model)
        {
            set_model(fit, &parameters)?;
        }
        for index in members {
            if fit.residuals[index] > fit.threshold {
                labels[index] = OUTLIER;
            }
        }
    }
    // The refits have moved a few data points across a threshold.
    for (label, fit) in (1..).zip(&fits) {
        for index in fit.iter_inliers() {
            if labels[index] == OUTLIER {
                labels[index] = label;
            }
        }
    }
    for (label, fit) in (1..).zip(&mut fits) {
        for (residual, &assigned) in fit.residuals.iter_mut().zip(&labels) {
            let is_outlier =
                assigned == OUTLIER || (assigned == SPATIAL_OUTLIER && *residual > fit.threshold);
            if assigned != label && !is_outlier {
                *residual = f64::INFINITY;
            }
        }
        fit.update_inlier_count(search.options.pairs);
    }
    Ok(fits)
}
