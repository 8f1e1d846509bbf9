//! The shuffled single-precision subset of the dataset on which the search runs.

use super::coherence::Coherence;
use super::dataset::Dataset;
use super::duplicates::{Duplicates, compute_density_weights};
use super::ranking::{argsort_descending, to_descending_key};
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::model::{Estimator, ModelProperties};
use crate::ransac::options::Options;
use crate::ransac::plan::Plan;
use crate::runtime::{Context, Random};
use crate::simd::table::Table;

const SHUFFLE_STREAM: u64 = u64::MAX;

pub struct WorkingSet {
    /// In random order, weighted by how likely a data point is to be a distinct inlier.
    pub table: Table<f32>,
    /// For each data point, one over the number that have a point in common with it.
    pub multiplicity_weights: Vec<f32>,
    /// Those weights, lowered for the top-ranked data points that a subsample always includes.
    reweighted: Option<Vec<f32>>,
    /// The data points that samples may come from, best first if `is_ranked`.
    pub pool: Vec<u32>,
    /// By the caller's scores, or by ascending density.
    pub is_ranked: bool,
    /// The pool by descending spatial coherence, if that has been measured.
    pub coherence_ranking: Option<Vec<u32>>,
}

impl WorkingSet {
    /// Takes the plan's number of data points and a fraction of the rest. If that is all of them, `dataset`
    /// gets the same weights.
    pub fn sample(
        context: &Context,
        estimator: &dyn Estimator,
        dataset: &mut Dataset,
        options: &Options,
        plan: &Plan,
    ) -> Result<Self> {
        let properties = estimator.get_properties();
        let mut random = Random::new(options.seed, SHUFFLE_STREAM);
        let (mut addresses, top_ranked) =
            select_addresses(dataset, options, plan.working_set_size, &mut random);
        random.shuffle(&mut addresses);
        let is_complete = addresses.len() == dataset.point_count;
        let mut table = dataset.gather_points(context, &addresses)?;
        let mut duplicates = Duplicates::find(context, &table, &properties)?;
        // Placeholder rows would waste samples, and inflate the score of any model through it.
        if plan.removes_placeholders
            && let Some(distinct) = duplicates.remove_placeholders(&addresses)
            && distinct.len() > properties.sample_size
        {
            if is_complete {
                (addresses.iter()).for_each(|&address| dataset.set_weight(address, 0.0));
            }
            (table, addresses) = (dataset.gather_points(context, &distinct)?, distinct);
            duplicates = Duplicates::find(context, &table, &properties)?;
        }
        let multiplicity_weights = duplicates.compute_multiplicity_weights(table.len());

        let reweighted = (!top_ranked.is_empty()).then(|| {
            let other_count = (dataset.point_count - top_ranked.len()) as f32;
            let sampling_rate =
                addresses.len().saturating_sub(top_ranked.len()) as f32 / other_count;
            let reweight = |(address, weight): (&u32, &f32)| match top_ranked.binary_search(address)
            {
                Ok(_) => weight * sampling_rate.max(other_count.recip()),
                Err(_) => *weight,
            };
            addresses
                .iter()
                .zip(&multiplicity_weights)
                .map(reweight)
                .collect()
        });

        let mut pool: Vec<u32> = (0..table.len() as u32).collect();
        let mut weights = match plan.weights_by_density {
            true => compute_density_weights(&table, &properties, CONFIG.density_cell_size),
            false => multiplicity_weights.clone(),
        };
        // The scores have had their turn before the last pass.
        let scores = options.scores.filter(|_| !plan.weights_by_density);
        if let Some(scores) = scores {
            let get_score = |&address: &u32| scores[dataset.get_index(address)];
            pool = argsort_descending(addresses.iter().map(get_score));
            let slope = (1.0 - CONFIG.worst_rank_weight) / pool.len() as f32;
            for (rank, &index) in pool.iter().enumerate() {
                weights[index as usize] *= 1.0 - slope * rank as i32 as f32;
            }
        }
        // Clusters hold most correspondences, and would fill most samples.
        let ranks_by_density = plan.weights_by_density && properties.target.is_some();
        if ranks_by_density {
            pool = argsort_descending(weights.iter().map(|&weight| weight.into()));
        }
        if let Some(mask) = options.sample_from {
            pool.retain(|&index| mask[dataset.get_index(addresses[index as usize])]);
        }
        table.set_weights(&weights);
        let mut set = Self {
            table,
            multiplicity_weights,
            reweighted,
            pool,
            is_ranked: scores.is_some() || ranks_by_density,
            coherence_ranking: None,
        };
        if plan.weights_by_coherence
            && let Some(coherence) = set.measure_coherence(context, &properties, &set.pool)?
        {
            set.coherence_ranking = Some(coherence.rank_pool(&set.table, &set.pool));
            for (index, weight) in coherence.iter_weights() {
                weights[index as usize] *= weight;
            }
            set.table.set_weights(&weights);
        } else if !set.is_ranked {
            set.coherence_ranking = estimator.rank_points(context, &set.table, &set.pool);
        }
        if is_complete {
            for (&address, &weight) in addresses.iter().zip(&weights) {
                dataset.set_weight(address, if plan.has_near_misses { 1.0 } else { weight });
            }
        }
        Ok(set)
    }

    /// All of `dataset`, with equal weights.
    pub fn shuffle(context: &Context, dataset: &Dataset, seed: u64) -> Result<Self> {
        let mut addresses: Vec<u32> = dataset.iter_addresses().collect();
        Random::new(seed, SHUFFLE_STREAM).shuffle(&mut addresses);
        Ok(Self {
            table: dataset.gather_points(context, &addresses)?,
            multiplicity_weights: vec![1.0; addresses.len()],
            reweighted: None,
            pool: (0..addresses.len() as u32).collect(),
            is_ranked: false,
            coherence_ranking: None,
        })
    }

    /// Weights under which a structure has the same share as in all the data, whatever its scores.
    pub fn get_unranked_weights(&self) -> &[f32] {
        self.reweighted
            .as_ref()
            .unwrap_or(&self.multiplicity_weights)
    }

    /// `indices` by descending spatial coherence; `None` unless they are enough correspondences.
    pub fn rank_by_coherence(
        &self,
        context: &Context,
        properties: &ModelProperties,
        indices: &[u32],
    ) -> Result<Option<Vec<u32>>> {
        let coherence = self.measure_coherence(context, properties, indices)?;
        Ok(coherence.map(|coherence| coherence.rank_pool(&self.table, indices)))
    }

    fn measure_coherence(
        &self,
        context: &Context,
        properties: &ModelProperties,
        indices: &[u32],
    ) -> Result<Option<Coherence>> {
        (properties.target)
            .filter(|_| indices.len() >= CONFIG.min_coherence_count)
            .map(|target| {
                Coherence::measure(context, &self.table, indices, [properties.source, target])
            })
            .transpose()
    }
}

/// The addresses of the working set, and in ascending order those that were selected for their rank.
fn select_addresses(
    dataset: &Dataset,
    options: &Options,
    base_size: usize,
    random: &mut Random,
) -> (Vec<u32>, Vec<u32>) {
    if dataset.point_count <= base_size {
        return (dataset.iter_addresses().collect(), Vec::new());
    }
    let count = base_size + (dataset.point_count - base_size) / CONFIG.subsampling_factor;
    let mut addresses = dataset.sample_addresses(count, random);
    let mut top_addresses = Vec::new();
    if options.scores.is_some() || options.sample_from.is_some() {
        let may_be_sampled = |&address: &u32| {
            (options.sample_from).is_none_or(|mask| mask[dataset.get_index(address)])
        };
        let with_sort_key = |address: u32| {
            let score = (options.scores).map_or(0.0, |scores| scores[dataset.get_index(address)]);
            (to_descending_key(score), random.next_u64() as u32, address)
        };
        let candidates = dataset.iter_addresses().filter(may_be_sampled);
        let mut top_ranked: Vec<_> = candidates.map(with_sort_key).collect();
        if top_ranked.len() > CONFIG.top_ranked_count {
            top_ranked.select_nth_unstable(CONFIG.top_ranked_count);
            top_ranked.truncate(CONFIG.top_ranked_count);
        }
        top_addresses.extend(top_ranked.iter().map(|&(.., address)| address));
        top_addresses.sort_unstable();
        addresses.extend(&top_addresses);
        addresses.sort_unstable();
        addresses.dedup();
    }
    (addresses, top_addresses)
}
