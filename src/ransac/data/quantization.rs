//! The grid that coordinates are rounded to, such as integer pixels or voxels.

/// A coordinate with fewer levels is a designed pattern, such as a marker's corners, unless each
/// occurs `MIN_REPETITIONS` times.
const MIN_LEVELS: f64 = 8.0;
const MIN_REPETITIONS: usize = 6;
/// The smallest gap between a few values may be many steps.
const MAX_STEPS_PER_GAP: i32 = 64;
/// In steps. It allows for single-precision input; three random gaps pass with a probability of 0.004.
const TOLERANCE: f64 = 0.004;

/// The largest step whose multiples separate all `values`, which are finite; zero if there is none.
/// The extreme values are ignored if there are many, since they may be sentinels. Sorts `values`.
pub fn find_grid_step(values: &mut [f64]) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    find_sorted_grid_step(values)
}

/// Likewise for ascending `values`.
pub fn find_sorted_grid_step(values: &[f64]) -> f64 {
    let mut gaps: Vec<f64> = values
        .array_windows()
        .map(|[low, high]| high - low)
        .collect();
    gaps.retain(|&gap| gap > 0.0);
    let inner = match &gaps[..] {
        [_, inner @ .., _] if inner.len() >= 5 => inner,
        all if all.len() >= 3 => all,
        _ => return 0.0,
    };
    let min_gap = inner.iter().copied().fold(f64::INFINITY, f64::min);
    let inverse_min_gap = 1.0 / min_gap;
    let divides_all = |&count: &i32| {
        let inverse = f64::from(count) * inverse_min_gap;
        inner.iter().all(|gap| {
            let multiple = gap * inverse;
            // Adding 1.5 × 2⁵² rounds to an integer.
            const ROUNDING: f64 = 1.5 / f64::EPSILON;
            (multiple + ROUNDING - ROUNDING - multiple).abs() < TOLERANCE
                && multiple < i32::MAX.into()
        })
    };
    let step = (1..=MAX_STEPS_PER_GAP)
        .find(divides_all)
        .map(|count| min_gap / f64::from(count));
    let range: f64 = gaps.iter().sum();
    let are_repeated = values.len() >= MIN_REPETITIONS * (gaps.len() + 1);
    step.filter(|step| are_repeated || range >= (MIN_LEVELS - 1.5) * step)
        .unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn find_grid_step_recovers_the_step_despite_a_sentinel() {
        let mut random = Random::new(0, 0);
        for step in [0.01, 1.0, 14.0] {
            let mut values: Vec<f64> = (0..30)
                .map(|_| 0.5 + step * random.next_index(200) as f64)
                .collect();
            values.push(-9999.3);
            assert!((find_grid_step(&mut values) / step - 1.0).abs() < 1e-9);
        }
    }

    #[test]
    fn find_grid_step_is_zero_for_continuous_values() {
        let mut random = Random::new(0, 0);
        let mut values: Vec<f64> = (0..30).map(|_| random.next_uniform()).collect();
        assert_eq!(find_grid_step(&mut values), 0.0);
    }
}
