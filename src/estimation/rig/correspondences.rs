//! A sample of a rig problem's correspondences, as rays.

use std::collections::BTreeMap;

use crate::geometry::Bearing;
use crate::linalg::*;
use crate::models::{Problem, RigSpec};
use crate::ransac::Fit;
use crate::solvers::HomogeneousPose;

pub struct Correspondence {
    /// In the problem.
    pub index: usize,
    pub camera_indices: [usize; 2],
    /// In each rig's frame.
    pub bearings: [Bearing; 2],
    pub centers: [Vec3; 2],
}

impl Correspondence {
    /// In thresholds, or about three standard deviations: noise alone rarely parts two rays more.
    pub const NOISE_PARALLAX: f64 = 1.0;

    pub fn is_inlier(&self, fit: &Fit) -> bool {
        fit.residuals[self.index] <= fit.threshold
    }

    fn compute_squared_chord(&self, fit: &Fit) -> f64 {
        let [first, second] = self.bearings.map(|bearing| bearing.ray);
        let chord = sub(apply(matrix(&fit.model), first), second);
        dot(chord, chord)
    }

    /// The angle between the rays, in thresholds. Within the noise, their epipolar plane is random,
    /// and its derivatives claim information on the translation that does not exist.
    pub fn compute_parallax(&self, fit: &Fit) -> f64 {
        (self.compute_squared_chord(fit) / self.compute_squared_radians_per_pixel()).sqrt()
            / fit.threshold
    }

    /// The sum over both views.
    pub fn compute_squared_radians_per_pixel(&self) -> f64 {
        let tangents = self.bearings.iter().flat_map(|bearing| bearing.tangents);
        tangents.map(|tangent| dot(tangent, tangent)).sum::<f64>() / 2.0
    }
}

pub struct Correspondences {
    pub items: Vec<Correspondence>,
    /// Of the problem's correspondences.
    pub sampled_fraction: f64,
}

/// For each pair of cameras: its number of `items`, and its centers.
fn count_by_camera_pair<'a>(
    items: impl Iterator<Item = &'a Correspondence>,
) -> Vec<(usize, [Vec3; 2])> {
    let mut pairs = BTreeMap::new();
    for item in items {
        pairs
            .entry(item.camera_indices)
            .or_insert((0, item.centers))
            .0 += 1;
    }
    pairs.into_values().collect()
}

impl Correspondences {
    /// At most about `max_count`, of those that have rays.
    pub fn sample(problem: Problem, spec: &RigSpec, max_count: usize) -> Self {
        let views = [0, 1].map(|view| spec.get_image_points(problem, view));
        let sampled_fraction = (max_count as f64 / problem.point_count() as f64).min(1.0);
        // Multiples of the golden ratio never align with a periodic order of the cameras.
        let is_sampled = |&index: &usize| {
            f64::from((index as u32).wrapping_mul(0x9e37_79b9)) < sampled_fraction * 2f64.powi(32)
        };
        let make_item = |index| Correspondence {
            index,
            camera_indices: views.map(|points| points.get_camera_index(index)),
            bearings: views.map(|points| points.compute_bearing(index)),
            centers: views.map(|points| points.get_camera(index).center),
        };
        let has_rays =
            |item: &Correspondence| dot(item.bearings[0].ray, item.bearings[1].ray).is_finite();
        Self {
            items: (0..problem.point_count())
                .filter(is_sampled)
                .map(make_item)
                .filter(has_rays)
                .collect(),
            sampled_fraction,
        }
    }

    pub fn iter_inliers(&self, fit: &Fit) -> impl Iterator<Item = &Correspondence> {
        self.items.iter().filter(|item| item.is_inlier(fit))
    }

    /// Whether most inliers have `factor` times the parallax that noise can give.
    pub fn has_parallax(&self, fit: &Fit, factor: f64) -> bool {
        let vote = |item: &Correspondence| {
            (item.compute_parallax(fit) - factor * Correspondence::NOISE_PARALLAX).signum()
        };
        self.iter_inliers(fit).map(vote).sum::<f64>() > 0.0
    }

    /// For each pair of cameras, the largest parallax of its inliers without those that chance supplies.
    /// An outlier that fits has a large one, and with it the information of many true inliers.
    /// `probability` is that of an outlier being an inlier of a given pose.
    pub fn bound_parallaxes(&self, fit: &Fit, probability: f64) -> BTreeMap<[usize; 2], f64> {
        // A short motion leaves the translation's three unknowns free to fit one outlier each.
        const FITTED_COUNT: usize = 3;
        let mut pairs: BTreeMap<_, (Vec<f64>, f64)> = BTreeMap::new();
        for item in &self.items {
            let (parallaxes, expected_count) = pairs.entry(item.camera_indices).or_default();
            match item.is_inlier(fit) {
                true => parallaxes.push(item.compute_parallax(fit)),
                false => *expected_count += probability,
            }
        }
        let find_bound = |(mut parallaxes, expected_count): (Vec<f64>, f64)| {
            // Three Poisson standard deviations above the mean.
            let rank = (expected_count + 3.0 * expected_count.sqrt()) as usize
                + FITTED_COUNT.min(parallaxes.len() / 8);
            match rank < parallaxes.len() {
                true => {
                    *parallaxes
                        .select_nth_unstable_by(rank, |a, b| b.total_cmp(a))
                        .1
                }
                false => parallaxes.into_iter().fold(f64::INFINITY, f64::min),
            }
        };
        (pairs.into_iter())
            .map(|(pair, values)| (pair, find_bound(values)))
            .collect()
    }

    /// The indices of the items whose parallax is within `MAX_RATIO` of [`Self::bound_parallaxes`];
    /// `None` if the other inliers have little influence.
    pub fn select_typical_parallax(&self, fit: &Fit, probability: f64) -> Option<Vec<usize>> {
        // The largest few of a continuous distribution of depths are closer to each other than this.
        const MAX_RATIO: f64 = 2.0;
        // Of the typical inliers' information on the translation, which is their squared parallax.
        const MIN_INFLUENCE: f64 = 0.1;
        let bounds = self.bound_parallaxes(fit, probability);
        let is_typical = |item: &&Correspondence| {
            let bound = bounds[&item.camera_indices].max(Correspondence::NOISE_PARALLAX);
            item.compute_parallax(fit) <= MAX_RATIO * bound
        };
        let typical = self.items.iter().filter(is_typical).map(|item| item.index);
        let mut information = [0.0; 2];
        for item in self.iter_inliers(fit) {
            information[usize::from(is_typical(&item))] += item.compute_squared_chord(fit);
        }
        (information[0] > MIN_INFLUENCE * information[1]).then(|| typical.collect())
    }

    /// The centers of the pair of cameras with the most inliers.
    pub fn find_dominant_centers(&self, fit: &Fit) -> [Vec3; 2] {
        let pairs = count_by_camera_pair(self.iter_inliers(fit));
        let dominant = pairs.into_iter().max_by_key(|&(count, _)| count);
        dominant.unwrap_or_default().1
    }

    /// Of the inliers with parallax: the unit baseline of the pair of cameras with the most, and the
    /// length of the mean of all their unit baselines. Both are zero if there is none.
    pub fn compute_baseline_and_agreement(&self, fit: &Fit) -> (Vec3, f64) {
        let model = HomogeneousPose::from_values(&fit.model);
        let has_parallax =
            |item: &&Correspondence| item.compute_parallax(fit) > Correspondence::NOISE_PARALLAX;
        let mut pairs = count_by_camera_pair(self.iter_inliers(fit).filter(has_parallax));
        pairs.sort_by_key(|&(count, _)| count);
        let (mut baseline, mut sum, mut total_count) = ([0.0; 3], [0.0; 3], 0);
        for (count, centers) in pairs {
            baseline = unit(model.compute_camera_pose(centers).translation);
            (sum, total_count) = (add_scaled(sum, count as f64, baseline), total_count + count);
        }
        (baseline, dot(sum, sum).sqrt() / total_count.max(1) as f64)
    }

    /// The median angle between the rays of an inlier.
    pub fn compute_parallax_degrees(&self, fit: &Fit) -> f64 {
        let mut squares: Vec<f64> = (self.iter_inliers(fit))
            .map(|item| item.compute_squared_chord(fit))
            .collect();
        if squares.is_empty() {
            return f64::NAN;
        }
        let middle = squares.len() / 2;
        let median = *squares.select_nth_unstable_by(middle, f64::total_cmp).1;
        (2.0 * (median.sqrt() / 2.0).asin()).to_degrees()
    }
}
