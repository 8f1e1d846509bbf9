//! The pose and focal length of a pinhole camera: [`Pose::to_values`] of camera from world, then the
//! focal length in normalized pixels.

use crate::geometry::Pose;
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, PointSetLayout, Residuals, Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, p5pf};

/// In longer sides of the image: fields of view from 157° to 0.6°.
pub const FOCAL_RANGE: [f64; 2] = [0.1, 100.0];
/// A sample that overdetermines its model has an outlier if its normalized error is larger.
pub const MAX_SAMPLE_ERROR: f64 = 0.1;

pub struct FocalPose<'a> {
    pixels: NormalizedPoints<'a, 2>,
    world: NormalizedPoints<'a, 3>,
    principal_point: [f64; 2],
    focal_range: [f64; 2],
}

impl<'a> FocalPose<'a> {
    pub fn new(
        pixels: NormalizedPoints<'a, 2>,
        world: NormalizedPoints<'a, 3>,
        image_size: [f64; 2],
    ) -> Self {
        Self {
            pixels,
            world,
            principal_point: pixels.normalize(image_size.map(|side| (side - 1.0) / 2.0)),
            focal_range: scale(FOCAL_RANGE, image_size[0].max(image_size[1]) / pixels.unit),
        }
    }

    #[inline(always)]
    fn get_centered_pixel<V: Lanes>(&self, row: &[V]) -> [V; 2] {
        each!(i in 2 => row[3 + i] + -self.principal_point[i])
    }

    #[inline(always)]
    fn compute_squared_error<V: Lanes>(&self, parameters: &[V], row: &[V]) -> V {
        let [x, y, depth] = Pose::from_values(parameters).apply(take(row));
        let error = add_scaled(
            scale([x, y], parameters[12]),
            -depth,
            self.get_centered_pixel(row),
        );
        let positive_depth = depth.max(depth.constant(0.0));
        dot(error, error) / (positive_depth * positive_depth)
    }

    #[inline(always)]
    fn is_focal_in_range<V: Lanes>(&self, focal: V) -> V::Mask {
        focal.gt_scalar(self.focal_range[0]) & focal.lt_scalar(self.focal_range[1])
    }
}

fn pack_parameters(pose: Pose, focal: f64) -> Parameters {
    let mut parameters: Parameters = pad_with_zeros(&pose.to_values());
    parameters[12] = focal;
    parameters
}

/// Passes on the solutions that fit their own sample.
struct SampleVerifier<'a, V, S> {
    model: &'a FocalPose<'a>,
    rows: [[V; 5]; 5],
    solutions: &'a mut S,
}

impl<V: Lanes, S: Solutions<V>> Solutions<V> for SampleVerifier<'_, V, S> {
    #[inline(always)]
    fn push(&mut self, values: &[V], mut valid: V::Mask) {
        for row in &self.rows {
            valid = valid
                & self
                    .model
                    .compute_squared_error(values, row)
                    .lt_scalar(MAX_SAMPLE_ERROR.powi(2));
        }
        self.solutions
            .push(values, valid & self.model.is_focal_in_range(values[12]));
    }
}

impl Model for FocalPose<'_> {
    const COLUMNS: usize = 5;
    const PARAMETERS: usize = 13;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 7;

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            data_kind: DataKind::Matches2d3d,
            sample_size: 5,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 7,
            residual_dimensions: 2,
            alpha0: self.pixels.compute_disc_alpha0(),
            source: PointSetLayout::new(0, 3, 2),
            target: Some(PointSetLayout::new(3, 2, 2)),
            residual_unit: self.pixels.unit,
            grid_step: self.pixels.get_grid_step().min(self.world.get_grid_step()),
            aspect_ratio: self.pixels.compute_aspect_ratio(),
            min_noise: config::MIN_NOISE,
            tuning: config::get_focal_pose_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.pixels.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        let ([x, y, z], [u, v]) = (
            self.world.get_normalized(index),
            self.pixels.get_normalized(index),
        );
        pad_with_zeros(&[x, y, z, u, v])
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rows: [[V; 5]; 5] = each!(slot in 5 => take(&sample.get_row(slot)));
        p5pf(
            each!(i in 5 => self.get_centered_pixel(&rows[i])),
            each!(i in 5 => take(&rows[i])),
            &mut SampleVerifier {
                model: self,
                rows,
                solutions,
            },
        );
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        self.compute_squared_error(parameters, row)
    }

    /// The unknowns are a rotation about the world's center, a translation, and a focal scale. The focal scale moves the
    /// camera back as well, since the images of those two changes nearly cancel.
    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (pose, observed) = (Pose::from_values(parameters), self.get_centered_pixel(row));
        let rotated = apply(pose.rotation, take(row));
        let point = add(rotated, pose.translation);
        let (inverse_depth, zero) = (point[2].inverse(), point[2].constant(0.0));
        let gain = parameters[12] * inverse_depth;
        let [first, second] = each!(i in 2 => {
            let image = point[i] * gain;
            let mut gradient = [zero, zero, -(image * inverse_depth)];
            gradient[i] = gain;
            let mut derivatives: Step<V> = pad_with_zeros([cross(rotated, gradient), gradient].as_flattened());
            derivatives[6] = image * rotated[2] * inverse_depth;
            (image - observed[i], derivatives)
        });
        [first, second, second]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let (pose, zoom) = (Pose::from_values(parameters), step[6].exp());
        let [x, y, z] = add(pose.translation, take(&step[3..]));
        let moved = Pose {
            rotation: pose.compose_rotation(take(step)),
            translation: [x, y, z * zoom],
        };
        self.is_focal_in_range(parameters[12] * zoom)
            .then(|| pack_parameters(moved, parameters[12] * zoom))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let pose = self.world.denormalize_pose(Pose::from_values(parameters));
        pack_parameters(pose, parameters[12] * self.pixels.unit)[..13].to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let pose = self.world.normalize_pose(Pose::from_values(values));
        self.retract(
            &pack_parameters(pose, values[12] / self.pixels.unit),
            &Step::default(),
        )
    }
}
