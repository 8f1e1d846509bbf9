//! Every model's solver, scoring and refinement kernels, at every SIMD level, against a scalar
//! reference of its residual.

mod references;
mod rigs;
mod scalar_solver;
mod scenes;
mod self_calibration;

use crate::geometry::{Camera, Distortion};
use crate::models::{FundamentalSolver, ModelSpec, Problem};
use crate::ransac::data::finite::PointSet;
use crate::ransac::{DataView, Estimator, Options, ScoredHypothesis};
use crate::refine::{Loss, MAX_UNKNOWNS, Parameters, Step, compute_total_score};
use crate::runtime::Context;
use crate::simd::table::{BLOCK, Table};
use references::compute_reference_residual;
use scenes::{EXACT_COUNT, POINT_COUNT, generate_point_sets, make_consecutive_samples};

const LOSS: Loss = Loss {
    scale: 0.01,
    cutoff: 0.03,
};

struct Fixture<'a> {
    context: Context<'a>,
    problem: Problem<'a>,
    estimator: &'a dyn Estimator,
    single_table: &'a Table<f32>,
    double_table: &'a Table<f64>,
    indices: &'a [u32],
    /// The relative error allowed to a residual; a distorted camera's are first-order.
    tolerance: f64,
}

impl Fixture<'_> {
    /// Normalized, and truncated at the cutoff.
    fn compute_reference_residuals(&self, parameters: &Parameters) -> Vec<f64> {
        let model = self.estimator.denormalize_model(parameters);
        let unit = self.estimator.get_properties().residual_unit;
        (0..POINT_COUNT)
            .map(|index| compute_reference_residual(self.problem, &model, index))
            .map(|residual| (residual / unit).min(LOSS.cutoff))
            .collect()
    }

    fn compute_reference_score(&self, parameters: &Parameters) -> f64 {
        (self.compute_reference_residuals(parameters).iter())
            .map(|residual| LOSS.compute_score_and_irls_weight(residual * residual).0)
            .sum()
    }

    fn get_score_tolerance(&self) -> f64 {
        0.02 + 20.0 * self.tolerance
    }

    /// Nearly every sample of exact data points must give the true model, once.
    fn check_solver(&self) {
        let properties = self.estimator.get_properties();
        let samples = make_consecutive_samples(BLOCK - 1, properties.sample_size);
        let mut hypotheses = Vec::new();
        (self.estimator)
            .solve_samples(&self.context, self.single_table, &samples, &mut hypotheses)
            .unwrap();
        let is_true_model = |entry: &&ScoredHypothesis| {
            let parameters = entry.get_parameters(&hypotheses, properties.parameter_count);
            let residuals = self.compute_reference_residuals(&parameters);
            residuals[..EXACT_COUNT].iter().all(|&value| value < 3e-3)
        };
        let entries = ScoredHypothesis::list_unscored(&hypotheses, properties.parameter_count);
        let count = entries.iter().filter(is_true_model).count();
        // Newton's method from a random focal length converges for 25% to 60% of the samples.
        let min_count = match self.problem.spec {
            ModelSpec::SelfCalibration(spec) if !spec.is_rotation => BLOCK / 8,
            _ => BLOCK - 4,
        };
        assert!((min_count..BLOCK).contains(&count), "{count} true models");
    }

    fn check_scoring(&self, parameters: &Parameters) {
        let (context, estimator, table) = (&self.context, self.estimator, self.single_table);
        let expected = self.compute_reference_residuals(parameters);
        let squares =
            (estimator.compute_squared_residuals(context, table, parameters, LOSS.cutoff)).unwrap();
        let final_residuals = estimator
            .compute_final_residuals(context, self.double_table, self.indices, parameters, 0.0)
            .unwrap();
        let properties = estimator.get_properties();
        for (index, &expected) in expected.iter().enumerate() {
            let single = f64::from(squares[index]).sqrt();
            let double = final_residuals[index] / properties.residual_unit;
            for (actual, rounding) in [(single, 1e-5), (double, 1e-7)] {
                let error = (actual.min(LOSS.cutoff) - expected).abs();
                let max_error = rounding + self.tolerance * expected;
                assert!(error < max_error, "point {index}: {actual} for {expected}");
            }
        }
        let score = compute_total_score(context, table, &squares, LOSS);
        let expected_score = self.compute_reference_score(parameters);
        assert!((score - expected_score).abs() < self.get_score_tolerance());

        let hypothesis = &parameters.map(|value| value as f32)[..properties.parameter_count];
        let mut entries = ScoredHypothesis::list_unscored(hypothesis, hypothesis.len());
        let blocks = 0..table.block_count();
        estimator
            .accumulate_msac_scores(
                context,
                table,
                blocks,
                LOSS.cutoff,
                hypothesis,
                &mut entries,
            )
            .unwrap();
        let expected_msac: f64 = (expected.iter())
            .map(|residual| 1.0 - (residual / LOSS.cutoff).powi(2))
            .sum();
        assert!((f64::from(entries[0].score) - expected_msac).abs() < self.get_score_tolerance());
    }

    /// The refined model must be a local maximum of the reference score.
    fn check_refinement(&self, data: DataView, initial: &Parameters) {
        let refined = (self.estimator).refine_model(&self.context, data, initial, LOSS, 30);
        let refined = refined.unwrap().parameters;
        let score = self.compute_reference_score(&refined);
        assert!(score > self.compute_reference_score(initial) + 1.0);
        for unknown in 0..MAX_UNKNOWNS {
            for size in [-1e-3, 1e-3] {
                let mut step = Step::default();
                step[unknown] = size;
                let perturbed = self.estimator.retract(&refined, &step).unwrap();
                let gain = self.compute_reference_score(&perturbed) - score;
                assert!(gain < 0.03, "unknown {unknown} gains {gain}");
            }
        }
    }
}

fn check_kernels(spec: ModelSpec, dimensions: usize, tolerance: f64) {
    let coordinates = generate_point_sets(&spec, dimensions);
    let point_sets: Vec<PointSet> = (coordinates.iter())
        .map(|coordinates| PointSet {
            coordinates,
            dimensions: coordinates.len() / POINT_COUNT,
        })
        .collect();
    let problem = Problem {
        spec: &spec,
        point_sets: &point_sets,
    };
    let estimator = &*problem.make_estimator().unwrap();
    let (double_table, indices) = &estimator.load_points(0..POINT_COUNT);
    let single_table = &Table::gather(double_table.column_count(), indices, |index| {
        (double_table.block(index / BLOCK), index)
    });
    for context in Context::for_every_simd_level() {
        let fixture = Fixture {
            context,
            problem,
            estimator,
            single_table,
            double_table,
            indices,
            tolerance,
        };
        let fit = problem.fit(&context, &Options::default()).unwrap();
        let parameters = estimator.normalize_model(&fit.model).unwrap();
        let step = std::array::from_fn(|unknown| [4e-3, -3e-3, 2e-3][unknown % 3]);
        let perturbed = estimator.retract(&parameters, &step).unwrap();
        fixture.check_solver();
        fixture.check_scoring(&perturbed);
        if let Some(negated) = estimator.negate_translation(&perturbed) {
            fixture.check_scoring(&negated);
        }
        fixture.check_refinement(DataView::Working(single_table), &perturbed);
        fixture.check_refinement(
            DataView::All(std::slice::from_ref(double_table)),
            &perturbed,
        );
    }
}

const PINHOLE: Camera = Camera {
    focal: [500.0, 520.0],
    center: [320.0, 240.0],
    skew: 0.0,
    distortion: Distortion::None,
};
const FISHEYE: Camera = Camera {
    distortion: Distortion::Fisheye([0.05, -0.01, 0.0, 0.0]),
    ..PINHOLE
};
const ANY_RADIUS: [f64; 2] = [0.0, f64::INFINITY];

/// Each entry is a test's name, the dimensions of the first point set, the tolerance and the model.
macro_rules! define_kernel_tests {
    ($($name:ident($dimensions:expr, $tolerance:expr): $spec:expr,)*) => {
        mod kernels_match_scalar_reference {
            use super::{FundamentalSolver::*, ModelSpec::*, *};
            $(#[test]
            fn $name() {
                check_kernels($spec, $dimensions, $tolerance);
            })*
        }
    };
}

define_kernel_tests! {
    line_2d(2, 0.0): Line,
    line_3d(3, 0.0): Line,
    plane(3, 0.0): Plane { normal_cone: None },
    circle(2, 0.0): Sphere { radius_range: ANY_RADIUS },
    sphere(3, 0.0): Sphere { radius_range: ANY_RADIUS },
    cylinder(3, 0.0): Cylinder { radius_range: ANY_RADIUS },
    ellipse(2, 0.0): Ellipse { radius_range: ANY_RADIUS },
    rigid_2d(2, 0.0): Rigid,
    rigid_3d(3, 0.0): Rigid,
    similarity_2d(2, 0.0): Similarity,
    similarity_3d(3, 0.0): Similarity,
    affine_2d(2, 0.0): Affine,
    affine_3d(3, 0.0): Affine,
    homography(2, 0.0): Homography { mirroring: crate::models::Mirroring::Forbidden },
    fundamental_7point(2, 0.0): Fundamental { solver: SevenPoint },
    fundamental_8point(2, 0.0): Fundamental { solver: EightPoint },
    ray_homography(2, 0.01): RayHomography { cameras: [FISHEYE; 2] },
    point(2, 0.0): Point { views: scenes::make_posed_views(PINHOLE) },
    point_fisheye(2, 0.01): Point { views: scenes::make_posed_views(FISHEYE) },
    rotation(2, 0.0): Rotation { cameras: [PINHOLE; 2] },
    rotation_fisheye(2, 0.01): Rotation { cameras: [FISHEYE; 2] },
    essential(2, 0.0): Essential { cameras: [PINHOLE; 2] },
    essential_fisheye(2, 0.01): Essential { cameras: [FISHEYE; 2] },
    absolute_pose(2, 0.0): AbsolutePose { camera: PINHOLE },
    absolute_pose_fisheye(2, 0.01): AbsolutePose { camera: FISHEYE },
    focal_pose(2, 0.0): FocalPose { image_size: [640.0, 480.0] },
}
