//! Relative poses from essential matrices and homographies.

use super::pose::Pose;
use crate::linalg::svd::compute_jacobi_svd;
use crate::linalg::*;

/// In the Frobenius norm: the orthogonal Procrustes problem (Schönemann 1966).
pub fn find_nearest_rotation(m: Mat3) -> Mat3 {
    let [first, second, _] = compute_jacobi_svd(m);
    let left = transpose(compute_orthonormal_frame(first.image, second.image));
    product(
        left,
        compute_orthonormal_frame(first.direction, second.direction),
    )
}

/// The rotation that best takes the first unit ray of each pair to the second (Wahba 1965).
pub fn align_rays(ray_pairs: impl Iterator<Item = [Vec3; 2]>) -> Mat3 {
    let add_pair = |sum: Mat3, [ray1, ray2]: [Vec3; 2]| {
        std::array::from_fn(|row| add_scaled(sum[row], ray2[row], ray1))
    };
    find_nearest_rotation(ray_pairs.fold([[0.0; 3]; 3], add_pair))
}

/// The four poses, with unit translation, of the essential matrix nearest to `m`.
fn decompose_essential(m: Mat3) -> [Pose; 4] {
    let [first, second, _] = compute_jacobi_svd(m);
    let left = compute_orthonormal_frame(first.image, second.image);
    let essential = product(
        transpose(left),
        [first.direction, second.direction, [0.0; 3]],
    );
    let [a, b] = [1.0, -1.0].map(|sign| Pose::from_essential(essential, scale(left[2], sign)));
    [a, a.negate_translation(), b, b.negate_translation()]
}

/// The cheirality test: the pose of `essential` for which most pairs of rays meet at positive depths
/// under `max_depth`, and which pairs do. A depth is a multiple of its ray, in baselines.
pub fn recover_pose(essential: Mat3, ray_pairs: &[[Vec3; 2]], max_depth: f64) -> (Pose, Vec<bool>) {
    let test_pose = |pose: Pose| {
        let is_in_front = |&[ray1, ray2]: &[Vec3; 2]| {
            (pose.compute_depths(ray1, ray2).iter()).all(|&depth| 0.0 < depth && depth < max_depth)
        };
        (pose, ray_pairs.iter().map(is_in_front).collect())
    };
    let count_in_front = |(_, mask): &(Pose, Vec<bool>)| mask.iter().filter(|&&bit| bit).count();
    let [first, others @ ..] = decompose_essential(essential).map(test_pose);
    others.into_iter().fold(first, |best, other| {
        if count_in_front(&other) > count_in_front(&best) {
            other
        } else {
            best
        }
    })
}

/// The two poses, with unit translation, of a homography between rays (Ma et al. 2004, section 5.3),
/// each with the fraction of `rays1` that meet its plane in front. The larger fraction is first.
pub fn decompose_homography(homography: Mat3, rays1: &[Vec3]) -> [(Pose, f64); 2] {
    let [largest, middle, smallest] = compute_jacobi_svd(homography);
    let gain = determinant(homography).signum() / middle.value;
    let homography = homography.map(|row| scale(row, gain));
    let [above_one, below_one] =
        [largest, smallest].map(|part| ((part.value / middle.value).powi(2) - 1.0).abs().sqrt());
    let mut solutions = [1.0, -1.0].map(|sign| {
        // The homography preserves lengths in the plane, which this vector and the middle one span.
        let in_plane = add_scaled(
            scale(largest.direction, below_one),
            sign * above_one,
            smallest.direction,
        );
        let normal = unit(cross(middle.direction, in_plane));
        let mean_side: f64 = rays1.iter().map(|&ray| dot(ray, normal)).sum();
        let normal = scale(normal, mean_side.signum());
        let mapped_normal = apply(homography, normal);
        let rotation = find_nearest_rotation(std::array::from_fn(|row| {
            add_scaled(homography[row], -mapped_normal[row], normal)
        }));
        let translation = unit(sub(mapped_normal, apply(rotation, normal)));
        let in_front_count = rays1.iter().filter(|&&ray| dot(ray, normal) > 0.0).count();
        (
            Pose {
                rotation,
                translation,
            },
            in_front_count as f64 / rays1.len() as f64,
        )
    });
    solutions.sort_by(|a, b| b.1.total_cmp(&a.1));
    solutions
}
