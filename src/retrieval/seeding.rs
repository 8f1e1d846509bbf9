//! k-means initialization: greedy k-means++ (Arthur and Vassilvitskii 2007) on a stratified sample.

use crate::error::Result;
use crate::matching::{CenterSearch, Descriptors, compute_pair_costs};
use crate::runtime::{Context, Random};

/// With fewer centers, preparing a filter takes longer than the distances that it avoids.
const MIN_FILTERED_CENTERS: usize = 16;

/// `k` rows of `set`. They repeat only if the sample has too few distinct rows. `search` only
/// saves time.
pub fn select_initial_centers(
    context: &Context,
    set: &Descriptors,
    search: Option<&CenterSearch>,
    k: usize,
    random: &mut Random,
) -> Result<Vec<usize>> {
    let count = set.row_count();
    // Seeding computes exact distances pair by pair, so it is limited to the time of a few
    // iterations.
    let distance_budget = (count * k / 12).max(1 << 20);
    let max_trials = 2 + (k as f64).ln() as usize;
    let sample_size = (distance_budget / (k * max_trials)).max(4 * k).min(count);
    let trial_count = (distance_budget / (k * sample_size)).clamp(1, max_trials);
    let sample_stratum = |stratum: usize| {
        let (start, end) = (
            stratum * count / sample_size,
            (stratum + 1) * count / sample_size,
        );
        (start + random.next_index(end - start)) as u32
    };
    let sample: Vec<u32> = (0..sample_size).map(sample_stratum).collect();

    let context = context.serial_if(sample_size * set.dimension() < 1 << 19);
    let mut nearest_costs = vec![f64::INFINITY; sample_size];
    let search = search.filter(|_| k >= MIN_FILTERED_CENTERS);
    let mut filter = search.map(|search| search.make_sample_filter(&sample));
    let mut cumulative_costs: Vec<f64> = (1..=sample_size).map(|row| row as f64).collect();
    let mut center_rows = Vec::with_capacity(k);
    while center_rows.len() < k {
        let sample_candidate = |_| {
            let target = random.next_uniform() * cumulative_costs[sample_size - 1];
            sample[cumulative_costs
                .partition_point(|&total| total <= target)
                .min(sample_size - 1)]
        };
        let candidates: Vec<u32> = (0..trial_count).map(sample_candidate).collect();
        let selections =
            (filter.as_ref()).map(|filter| filter.select_rows(context.level(), &candidates));
        let trials = context.map(trial_count, |trial| {
            let (level, candidate) = (context.level(), candidates[trial]);
            let indices = match &selections {
                Some(selections) => selections[trial].clone(),
                None => (0..sample_size).collect(),
            };
            let pairs: Vec<_> = indices
                .iter()
                .map(|&index| [candidate, sample[index]])
                .collect();
            let mut costs = Vec::new();
            compute_pair_costs(level, set, set, &pairs, &mut costs);
            let mut updates: Vec<_> = indices.into_iter().zip(costs).collect();
            updates.retain(|&(index, cost)| cost < nearest_costs[index]);
            // Before the first center, all trials update all rows.
            let compute_change = |&(index, cost): &(usize, f64)| match center_rows.is_empty() {
                true => cost,
                false => cost - nearest_costs[index],
            };
            Ok((
                updates.iter().map(compute_change).sum::<f64>(),
                candidate,
                updates,
            ))
        })?;
        let best = trials.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, row, updates) = best.expect("there is at least one trial");
        center_rows.push(row as usize);
        for (index, cost) in updates {
            nearest_costs[index] = cost;
            if let Some(filter) = &mut filter {
                filter.set_cost(index, cost);
            }
        }
        let mut total = 0.0;
        for (cumulative_cost, cost) in cumulative_costs.iter_mut().zip(&nearest_costs) {
            total += cost;
            *cumulative_cost = total;
        }
    }
    Ok(center_rows)
}
