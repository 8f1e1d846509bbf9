//! Outliers that lie on their epipolar lines by chance, and would pass for parallax.
//!
//! They are many where the outliers are near a homography, as in a tracker's window, or have a common
//! direction. As many then lie just beside the epipolar lines, where true parallax puts none.

use super::parallax::{
    ParallaxTest, assign_cells, compute_bearings, compute_squared_distance,
    gather_normalized_pixels,
};
use crate::linalg::Mat3;
use crate::ransac::Fit;
use crate::ransac::config::CONFIG;

/// Near and far displacements are tested apart, since a short baseline has only near ones.
const BAND_COUNT: usize = 2;

/// The band of correspondence `index`, whose squared distance from the homography is `square`; `None`
/// if noise explains its displacement along the epipolar line.
fn find_band(fit: &Fit, index: usize, square: f64) -> Option<usize> {
    let std_devs = (square - fit.residuals[index].powi(2)).sqrt() / fit.noise;
    (std_devs > CONFIG.off_plane_std_devs)
        .then_some(usize::from(std_devs > CONFIG.chance_band_std_devs))
}

/// The total in each band of correspondences that each have this `weight`. A cluster counts as a few.
fn count_by_band(bands: &[Option<usize>], cells: &[usize], weight: f64) -> [f64; BAND_COUNT] {
    let mut cell_counts = vec![[0.0; BAND_COUNT]; CONFIG.parallax_grid_size.pow(2)];
    let mut totals = [0.0; BAND_COUNT];
    for (&band, &cell) in bands.iter().zip(cells) {
        if let Some(band) = band {
            let increase = weight.min(CONFIG.hits_per_cell - cell_counts[cell][band]);
            cell_counts[cell][band] += increase;
            totals[band] += increase;
        }
    }
    totals
}

fn is_explained(count: f64, expected: f64) -> bool {
    count < CONFIG.chance_inlier_factor * expected + CONFIG.chance_inlier_std_devs * expected.sqrt()
}

/// `squares` has the squared distances of the sampled inliers from `homography`. Returns them with
/// those that chance explains replaced by the squares of noise; `None` if the displaced inliers are
/// too many for chance.
pub fn discount_chance_inliers(
    test: &ParallaxTest,
    homography: Mat3,
    squares: &[f64],
) -> Option<Vec<f64>> {
    let fit = test.fit;
    let bands: Vec<_> = (test.inliers.iter().zip(squares))
        .map(|(&index, &square)| find_band(fit, index, square))
        .collect();
    if 2 * bands.iter().flatten().count() > squares.len() {
        return None;
    }
    let (shell, shell_count) =
        fit.sample_shell(CONFIG.chance_shell_ratio, CONFIG.parallax_sample_size / 2);
    let shell_bands: Vec<_> =
        (shell
            .iter()
            .zip(compute_bearings(test.problem, test.cameras, &shell)))
        .map(|(&index, pair)| find_band(fit, index, compute_squared_distance(homography, &pair)))
        .collect();
    // From the sample of the shell to all of it, to a width of one threshold, and to the sample of inliers.
    let shell_weight =
        shell_count as f64 / shell.len().max(1) as f64 / (CONFIG.chance_shell_ratio - 1.0)
            * (CONFIG.parallax_sample_size as f64 / fit.inlier_count as f64).min(1.0);
    let positions =
        gather_normalized_pixels(test.problem, 0, &[&test.inliers[..], &shell].concat());
    let cells = assign_cells(&positions, CONFIG.parallax_grid_size);
    let counts = count_by_band(&bands, &cells, 1.0);
    let expected = count_by_band(&shell_bands, &cells[squares.len()..], shell_weight);
    let discount = |((&square, band), &index): ((&f64, Option<usize>), &usize)| match band
        .is_some_and(|band| is_explained(counts[band], expected[band]))
    {
        true => fit.residuals[index].powi(2) + fit.noise.powi(2),
        false => square,
    };
    // True parallax may be split between the bands.
    is_explained(counts.iter().sum(), expected.iter().sum()).then(|| {
        squares
            .iter()
            .zip(bands)
            .zip(&test.inliers)
            .map(discount)
            .collect()
    })
}
