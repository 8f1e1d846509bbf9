//! The mixture model that scores a labeling.
//!
//! Inlier residuals follow Student's t with four degrees of freedom, and outliers are uniform. A
//! data point's prior follows the labels of its neighbors, which for a correspondence are near it
//! in both point sets.

use std::f64::consts::PI;
use std::hint::select_unpredictable;
use std::sync::Arc;

use super::labeling::{Instance, Label, Labeling, OUTLIER};
use crate::error::Result;
use crate::estimation::neighbors::NeighborGraph;
use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::ransac::data::ranking::select_inliers;
use crate::ransac::{DataKind, DataView, Estimator, ModelProperties, Options};
use crate::refine::{Loss, Parameters};
use crate::runtime::{Context, Random};
use crate::simd::table::{BLOCK, Table};

/// By residual dimensions: Student's density at zero for a unit scale, times the unit ball's volume.
const STUDENT_PEAKS: [f64; 3] = [0.375 * 2.0, 0.5, 0.0746 * PI * 4.0 / 3.0];
/// Likewise, the median norm of a residual.
const STUDENT_MEDIANS: [f64; 3] = [0.74, 1.29, 1.68];
/// Keeps likelihood ratios, which hold the noise scale's cube, within single precision.
const NOISE_RANGE: [f64; 2] = [1e-7, 1e3];
/// A caller's threshold is taken as at least this many standard deviations: finer structure within
/// it is not split.
const MIN_THRESHOLD_STD_DEVS: f64 = 4.0;
/// In units of the noise scale. Cauchy's loss of scale 2 is Student's log-density at four degrees
/// of freedom, and 0.1% of its mass in two dimensions is beyond 10.
const REFINEMENT_LOSS: Loss = Loss {
    scale: 2.0,
    cutoff: 10.0,
};
/// Over the median distance of an instance's members from their center. A segment ends at 2.
const SURROUNDINGS_RADIUS: f32 = 3.0;
/// The product of this many single-precision values fits double precision.
const FACTORS_PER_LOGARITHM: usize = 8;

/// The tuned values that depend on the kind of data; [`CONFIG`] describes each.
pub struct MixtureTuning {
    smoothness_weight: f32,
    pub split_penalty: f64,
    min_noise: f64,
    cutoff_std_devs: f64,
}

impl MixtureTuning {
    fn new(data_kind: DataKind) -> Self {
        match data_kind {
            DataKind::Points => Self {
                smoothness_weight: CONFIG.shape_smoothness_weight,
                split_penalty: CONFIG.shape_split_penalty,
                min_noise: CONFIG.min_shape_noise,
                cutoff_std_devs: CONFIG.shape_cutoff_std_devs,
            },
            DataKind::Matches2d | DataKind::Matches3d | DataKind::Matches2d3d => Self {
                smoothness_weight: CONFIG.match_smoothness_weight,
                split_penalty: CONFIG.match_split_penalty,
                min_noise: CONFIG.min_match_noise,
                cutoff_std_devs: CONFIG.match_cutoff_std_devs,
            },
        }
    }
}

/// About `size` data points, in random order, and their indices.
fn sample_subset(dataset: &Dataset, size: usize, random: &mut Random) -> (Table<f32>, Vec<u32>) {
    let mut selected = Vec::new();
    for (table, indices) in dataset.tables.iter().zip(&dataset.indices) {
        let rows = (0..table.len()).filter(|_| random.next_index(dataset.point_count) < size);
        selected.extend(rows.map(|row| (table, row, indices[row])));
    }
    random.shuffle(&mut selected);
    let column_count = dataset.tables.first().map_or(0, Table::column_count);
    let keys: Vec<u32> = (0..selected.len() as u32).collect();
    let subset = Table::gather(column_count, &keys, |key| {
        let (table, row, _) = selected[key];
        (table.block(row / BLOCK), row)
    });
    (subset, selected.iter().map(|&(.., index)| index).collect())
}

#[inline(always)]
fn count_label(labels: &[Label], label: Label) -> u16 {
    let count = |labels: &[Label]| {
        labels
            .iter()
            .map(|&other| u16::from(other == label))
            .sum::<u16>()
    };
    // Eight labels are one SIMD vector.
    <&[Label; 8]>::try_from(labels).map_or_else(|_| count(labels), |vector| count(vector))
}

pub struct Mixture<'a> {
    pub context: Context<'a>,
    pub estimator: &'a dyn Estimator,
    pub properties: ModelProperties,
    pub tuning: MixtureTuning,
    /// The caller's threshold, normalized.
    pub given_threshold: Option<f64>,
    /// A random subset of the data points, and the caller's index of each.
    pub table: Table<f32>,
    pub indices: Vec<u32>,
    /// The subset's coordinates, row-major, and their columns in a table.
    pub positions: Vec<f32>,
    pub position_columns: Vec<usize>,
    pub graph: NeighborGraph,
}

impl<'a> Mixture<'a> {
    /// Of about `size` data points; `None` if those are too few for any instance.
    pub fn new(
        context: &Context<'a>,
        estimator: &'a dyn Estimator,
        dataset: &Dataset,
        size: usize,
        options: &Options,
    ) -> Result<Option<Self>> {
        let properties = estimator.get_properties();
        let (table, indices) = sample_subset(dataset, size, &mut Random::new(options.seed, 0));
        if table.len() <= properties.sample_size {
            return Ok(None);
        }
        let position_columns: Vec<usize> = (properties.iter_point_sets())
            .flat_map(|layout| layout.first_column..layout.first_column + layout.dimensions)
            .collect();
        let mut positions = Vec::with_capacity(table.len() * position_columns.len());
        for row in 0..table.len() {
            positions.extend(
                position_columns
                    .iter()
                    .map(|&column| table.get(row, column)),
            );
        }
        let degree = CONFIG.label_neighbor_count;
        Ok(Some(Self {
            context: *context,
            estimator,
            properties,
            tuning: MixtureTuning::new(properties.data_kind),
            given_threshold: (options.threshold).map(|given| given / properties.residual_unit),
            graph: NeighborGraph::new(context, &positions, position_columns.len(), degree)?,
            table,
            indices,
            positions,
            position_columns,
        }))
    }

    pub fn get_position(&self, point: u32) -> &[f32] {
        let dimensions = self.position_columns.len();
        &self.positions[point as usize * dimensions..][..dimensions]
    }

    pub fn compute_squared_distance(&self, point: u32, position: &[f32]) -> f32 {
        let coordinates = self.get_position(point).iter().zip(position);
        coordinates.map(|(a, b)| (a - b) * (a - b)).sum()
    }

    /// Those of `points` that are within a few times the median distance of `members` from their
    /// median position.
    pub fn select_surroundings(&self, points: &[u32], members: &[u32]) -> Vec<u32> {
        let compute_median = |get_value: &dyn Fn(u32) -> f32| {
            let mut values: Vec<f32> = members.iter().map(|&point| get_value(point)).collect();
            values.sort_unstable_by(f32::total_cmp);
            values.get(members.len() / 2).copied().unwrap_or(0.0)
        };
        let center: Vec<f32> = (0..self.position_columns.len())
            .map(|axis| compute_median(&|point| self.get_position(point)[axis]))
            .collect();
        let compute_square = |point: u32| self.compute_squared_distance(point, &center);
        let max_square = SURROUNDINGS_RADIUS.powi(2) * compute_median(&compute_square);
        (points.iter().copied())
            .filter(|&point| compute_square(point) <= max_square)
            .collect()
    }

    /// The `count` of `points` that are nearest to `position`, in ascending order of their indices.
    pub fn select_nearest(&self, points: &[u32], position: &[f32], count: usize) -> Vec<u32> {
        let make_key = |&point: &u32| {
            (
                self.compute_squared_distance(point, position).to_bits(),
                point,
            )
        };
        let mut keys: Vec<(u32, u32)> = points.iter().map(make_key).collect();
        if count < keys.len() {
            keys.select_nth_unstable(count);
        }
        let mut nearest: Vec<u32> = keys.iter().take(count).map(|key| key.1).collect();
        nearest.sort_unstable();
        nearest
    }

    /// The cost of one more instance: twice its term in the Bayesian information criterion.
    pub fn compute_label_cost(&self) -> f64 {
        self.properties.degrees_of_freedom as f64 * (self.table.len() as f64).ln()
    }

    /// The inlier density over the outlier density, as a function of the squared residual.
    pub fn make_likelihood_ratio(&self, noise: f64) -> impl Fn(f32) -> f32 + use<> {
        let dimensions = self.properties.residual_dimensions;
        let outlier_mass = self.properties.alpha0 * noise.powi(dimensions as i32);
        let peak = (STUDENT_PEAKS[dimensions - 1] / outlier_mass) as f32;
        let gain = (0.25 / (noise * noise)) as f32;
        move |square| {
            // To the power (4 + dimensions) / 2.
            let base = 1.0 / (1.0 + square * gain);
            let factor = [base.sqrt(), base, base * base.sqrt()][dimensions - 1];
            peak * base * base * factor
        }
    }

    fn list_likelihood_ratios(
        &self,
        squares: &[f32],
        noise: f64,
        cutoff: f64,
    ) -> Arc<[(u32, f32)]> {
        let compute_ratio = self.make_likelihood_ratio(noise);
        (select_inliers(squares, cutoff).iter())
            .map(|&point| (point, compute_ratio(squares[point as usize])))
            .collect()
    }

    pub fn compute_squared_residuals(&self, parameters: &Parameters) -> Result<Vec<f32>> {
        let tolerance = self.properties.tuning.initial_threshold;
        (self.estimator).compute_squared_residuals(
            &self.context,
            &self.table,
            parameters,
            tolerance,
        )
    }

    /// The noise scale comes from the median residual of `members`.
    pub fn make_instance(
        &self,
        id: u64,
        parameters: Parameters,
        members: &[u32],
    ) -> Result<Instance> {
        let squares = self.compute_squared_residuals(&parameters)?;
        let dimensions = self.properties.residual_dimensions;
        let mut member_squares: Vec<f32> =
            (members.iter().map(|&point| squares[point as usize])).collect();
        // The fit can zero this many residuals, so the median is that of the others.
        let fitted_count = self.properties.degrees_of_freedom / dimensions;
        let rank = ((members.len() + fitted_count) / 2).min(members.len() - 1);
        let median = f64::from(
            *member_squares
                .select_nth_unstable_by(rank, f32::total_cmp)
                .1,
        )
        .sqrt();
        let min_noise = self.given_threshold.map_or(self.tuning.min_noise, |given| {
            (given / MIN_THRESHOLD_STD_DEVS).max(NOISE_RANGE[0])
        });
        let noise = (median / STUDENT_MEDIANS[dimensions - 1])
            .hypot(min_noise)
            .min(NOISE_RANGE[1]);
        let cutoff = (self.given_threshold).unwrap_or(self.tuning.cutoff_std_devs * noise);
        Ok(Instance {
            id,
            parameters,
            noise,
            cutoff,
            likelihood_ratios: self.list_likelihood_ratios(&squares, noise, cutoff),
        })
    }

    /// An instance of another subset, with the likelihoods of this one's data points.
    pub fn evaluate_instance(&self, instance: &Instance) -> Result<Instance> {
        let squares = self.compute_squared_residuals(&instance.parameters)?;
        Ok(Instance {
            likelihood_ratios: self.list_likelihood_ratios(
                &squares,
                instance.noise,
                instance.cutoff,
            ),
            ..*instance
        })
    }

    /// The prior of a label, as a function of the labels of a data point's neighbors.
    pub fn make_prior(&self, labeling: &Labeling) -> impl Fn(&[Label], Label) -> f32 + use<> {
        let (weight, counts) = (self.tuning.smoothness_weight, labeling.count_labels());
        let weight_per_point = (1.0 - weight) / (labeling.labels.len() + counts.len()) as f32;
        let global_priors: Vec<f32> = (counts
            .iter()
            .map(|count| (count + 1) as f32 * weight_per_point))
        .collect();
        move |neighbor_labels, label| {
            let fraction =
                f32::from(count_label(neighbor_labels, label)) / neighbor_labels.len() as f32;
            global_priors[usize::from(label)] + weight * fraction
        }
    }

    /// One synchronous step of iterated conditional modes (Besag 1986).
    fn update_labels(&self, labeling: &mut Labeling) {
        let prior = self.make_prior(labeling);
        let mut labels = vec![OUTLIER; labeling.labels.len()];
        let degree = self.graph.get_neighbors(0).len();
        let mut neighbor_labels = Vec::with_capacity(labels.len() * degree);
        for point in 0..labels.len() {
            neighbor_labels.extend(labeling.iter_labels(self.graph.get_neighbors(point)));
        }
        let mut posteriors: Vec<f32> = (neighbor_labels.chunks_exact(degree))
            .map(|neighbor_labels| prior(neighbor_labels, OUTLIER))
            .collect();
        for (label, instance) in (1..).zip(&labeling.instances) {
            for &(point, ratio) in instance.likelihood_ratios.iter() {
                let point = point as usize;
                let posterior = ratio * prior(&neighbor_labels[point * degree..][..degree], label);
                let is_better = posterior > posteriors[point];
                labels[point] = select_unpredictable(is_better, label, labels[point]);
                posteriors[point] = select_unpredictable(is_better, posterior, posteriors[point]);
            }
        }
        let log_likelihood: f64 = (posteriors.chunks(FACTORS_PER_LOGARITHM))
            .map(|factors| factors.iter().copied().map(f64::from).product::<f64>().ln())
            .sum();
        labeling.labels = labels;
        labeling.score =
            log_likelihood - labeling.instances.len() as f64 * self.compute_label_cost();
    }

    /// Alternates between the labels and the instances from `first_index` on.
    pub fn optimize_labeling(
        &self,
        labeling: &mut Labeling,
        first_index: usize,
        round_count: usize,
    ) -> Result<()> {
        // The second step sees the priors that the first has changed.
        let update_twice =
            |labeling: &mut Labeling| (0..2).for_each(|_| self.update_labels(labeling));
        for _ in 0..round_count {
            self.context.check_cancelled()?;
            update_twice(labeling);
            for index in first_index..labeling.instances.len() {
                let members = labeling.select_members(index);
                if members.len() > self.properties.sample_size {
                    let instance = &mut labeling.instances[index];
                    let mut loss = REFINEMENT_LOSS.scale_by(instance.noise);
                    loss.cutoff = loss.cutoff.min(instance.cutoff);
                    *instance = self.refine_instance(instance, &members, loss)?;
                }
            }
        }
        update_twice(labeling);
        Ok(())
    }

    /// At the scale of the whole data, the robust loss is the square.
    pub fn fit_least_squares(&self, initial: &Instance, members: &[u32]) -> Result<Instance> {
        self.refine_instance(initial, members, REFINEMENT_LOSS)
    }

    fn refine_instance(
        &self,
        instance: &Instance,
        members: &[u32],
        loss: Loss,
    ) -> Result<Instance> {
        let refined = self.estimator.refine_model(
            &self.context,
            DataView::Working(&self.table.subset(members)),
            &instance.parameters,
            loss,
            CONFIG.instance_refinement_steps,
        )?;
        self.make_instance(instance.id, refined.parameters, members)
    }
}
