//! The homography through four correspondences, in closed form.

use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

pub struct FourPointHomography<V: Lanes> {
    /// Unit norm; gives the first point a positive last coordinate.
    pub entries: [V; 9],
    /// No three points are collinear.
    pub exists: V::Mask,
    /// The four points are on one side of the horizon.
    pub one_sided: V::Mask,
    pub mirrored: V::Mask,
}

/// Maps one projective basis to the other: three points span each plane, and the barycentric
/// coordinates of the fourth fix their scales.
#[inline(always)]
pub fn homography_4point<V: Lanes>(x1: [Vec3<V>; 4], x2: [Vec3<V>; 4]) -> FourPointHomography<V> {
    let (sides1, sides2) = (cofactors(take(&x1)), cofactors(take(&x2)));
    let (areas1, areas2) = (apply(sides1, x1[3]), apply(sides2, x2[3]));
    let (total_area1, total_area2) = (dot(sides1[0], x1[0]), dot(sides2[0], x2[0]));
    let mut min_area = total_area1.abs().min(total_area2.abs());
    for i in 0..3 {
        min_area = min_area.min(areas1[i].abs()).min(areas2[i].abs());
    }
    let scales = each!(i in 3 => areas2[i] / areas1[i]);
    let sign = (scales[0] * total_area1).sign();
    let images = each!(i in 3 => scale(x2[i], scales[i] * sign));
    let orientation = total_area1 * total_area2;
    FourPointHomography {
        entries: unit(flat(product(transpose(images), sides1))),
        exists: min_area.gt_scalar(16.0 * V::Scalar::EPSILON),
        one_sided: (scales[0] * orientation).gt_scalar(0.0)
            & (scales[1] * orientation).gt_scalar(0.0)
            & (scales[2] * orientation).gt_scalar(0.0),
        mirrored: orientation.lt_scalar(0.0),
    }
}
