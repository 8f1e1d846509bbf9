//! Affine or projective registration of two outlines by symmetric point-to-line ICP, with
//! Levenberg-Marquardt steps (cf. LM-ICP; Fitzgibbon 2003). Closest points are searched in a
//! window along the outline, and not in a distance transform.

use std::cell::RefCell;

use nalgebra::Matrix3;

use super::outline::Point;
use crate::error::Result;
use crate::linalg::scale;
use crate::refine::{NormalEquations, Objective, Step, run_levenberg_marquardt};

/// The number of leading entries of the 3×3 map, in row-major order, that are estimated.
const AFFINE_UNKNOWNS: usize = 6;
const PROJECTIVE_UNKNOWNS: usize = 8;
/// The radius of the closest-point search in samples, for each ICP iteration.
const SEARCH_RADII: [usize; 8] = [8, 5, 3, 3, 2, 2, 2, 2];
/// The relative reduction of the squared error at which the iteration stops.
const TOLERANCE: f64 = 1e-3;

pub struct Alignment {
    pub query_from_model: Matrix3<f64>,
    /// For each query point, the closest point on the model's outline.
    pub closest_points: Vec<Point>,
    /// The root mean square of the distances from each outline to the other.
    pub error: f64,
}

/// Adds the distance from the image of `source` to the line through `target` with unit `normal`.
#[inline(always)]
fn add_point_to_line<const N: usize>(
    equations: &mut NormalEquations,
    map: &Matrix3<f64>,
    [source, target, normal]: [Point; 3],
) {
    let image = map * source.push(1.0);
    let mapped = image.xy() / image.z;
    let (x, y, u, v) = (source.x, source.y, normal.x, normal.y);
    let w = -normal.dot(&mapped);
    let derivatives = [u * x, u * y, u, v * x, v * y, v, w * x, w * y];
    let jacobian = scale(std::array::from_fn(|i| derivatives[i]), 1.0 / image.z);
    equations.add_residual::<N>(normal.dot(&(mapped - target)), jacobian, 1.0);
}

/// `None` if the updated map takes part of `model` across the line at infinity.
fn update_map(map: &Matrix3<f64>, step: &[f64], model: &[Point]) -> Option<Matrix3<f64>> {
    let mut updated = *map;
    for (index, change) in step.iter().enumerate() {
        updated[(index / 3, index % 3)] += change;
    }
    let has_positive_depth = |point: &Point| (updated * point.push(1.0)).z > 0.0;
    model.iter().all(has_positive_depth).then_some(updated)
}

/// The transfer error between samples of equal index, which initializes ICP.
struct TransferObjective<'a, const N: usize> {
    model: &'a [Point],
    query: &'a [Point],
}

impl<const N: usize> Objective for TransferObjective<'_, N> {
    type Parameters = Matrix3<f64>;

    fn unknown_count(&self) -> usize {
        N
    }

    fn linearize(&self, map: &Matrix3<f64>) -> Result<NormalEquations> {
        let mut equations = NormalEquations::default();
        for (&source, &target) in self.model.iter().zip(self.query) {
            add_point_to_line::<N>(&mut equations, map, [source, target, Point::x()]);
            add_point_to_line::<N>(&mut equations, map, [source, target, Point::y()]);
        }
        equations.score = -equations.weighted_squares;
        Ok(equations)
    }

    fn retract(&self, map: &Matrix3<f64>, step: &Step) -> Option<Matrix3<f64>> {
        update_map(map, &step[..N], self.model)
    }
}

/// The point of an outline that is closest to a given point.
struct ClosestPoint {
    edge: usize,
    /// The position on the edge, from 0 to 1.
    fraction: f64,
    normal: Point,
    squared_distance: f64,
}

impl ClosestPoint {
    fn interpolate(&self, outline: &[Point]) -> Point {
        outline[self.edge].lerp(&outline[(self.edge + 1) % outline.len()], self.fraction)
    }

    /// Searches only within `radius` edges of `previous_edge`, which keeps the two sides of a thin
    /// part apart.
    fn find(outline: &[Point], point: Point, previous_edge: usize, radius: usize) -> Self {
        let wrap = |index: usize| index.checked_sub(outline.len()).unwrap_or(index);
        let mut edge = wrap(previous_edge + outline.len() - radius);
        let mut nearest = (f64::INFINITY, edge);
        for _ in 0..=2 * radius {
            let midpoint = (outline[edge] + outline[wrap(edge + 1)]) / 2.0;
            let squared_distance = (midpoint - point).norm_squared();
            if squared_distance < nearest.0 {
                nearest = (squared_distance, edge);
            }
            edge = wrap(edge + 1);
        }
        let edge = nearest.1;
        let offset = point - outline[edge];
        let direction = outline[wrap(edge + 1)] - outline[edge];
        let length = direction.norm().max(1e-12);
        let fraction = (offset.dot(&direction) / (length * length)).clamp(0.0, 1.0);
        Self {
            edge,
            fraction,
            normal: Point::new(-direction.y, direction.x) / length,
            squared_distance: (offset - fraction * direction).norm_squared(),
        }
    }
}

/// The distances from each outline to the other. Each evaluation updates the correspondences.
struct IcpObjective<'a, const N: usize> {
    model: &'a [Point],
    query: &'a [Point],
    state: RefCell<IcpState>,
}

/// The result of the last evaluation, from which the next closest-point search starts.
struct IcpState {
    iteration: usize,
    /// For each sample index, the closest edge of the query and that of the model.
    closest_edges: Vec<[usize; 2]>,
    alignment: Alignment,
}

impl<const N: usize> IcpObjective<'_, N> {
    /// Calls `visit` with the source, target and normal of each correspondence under `map`, and
    /// returns the RMS distance.
    #[inline(always)]
    fn match_points(&self, map: &Matrix3<f64>, mut visit: impl FnMut([Point; 3])) -> f64 {
        let (model, query, state) = (self.model, self.query, &mut *self.state.borrow_mut());
        let radius = SEARCH_RADII[state.iteration.min(SEARCH_RADII.len() - 1)];
        state.iteration += 1;
        let images = model.iter().map(|point| map * point.push(1.0));
        let mapped: Vec<Point> = images.map(|image| image.xy() / image.z).collect();
        let mut squared_sum = 0.0;
        for (index, edges) in state.closest_edges.iter_mut().enumerate() {
            let forward = ClosestPoint::find(query, mapped[index], edges[0], radius);
            let backward = ClosestPoint::find(&mapped, query[index], edges[1], radius);
            let on_model = backward.interpolate(model);
            visit([model[index], forward.interpolate(query), forward.normal]);
            visit([on_model, query[index], backward.normal]);
            state.alignment.closest_points[index] = on_model;
            *edges = [forward.edge, backward.edge];
            squared_sum += forward.squared_distance + backward.squared_distance;
        }
        state.alignment.query_from_model = *map;
        state.alignment.error = (squared_sum / (2 * model.len()) as f64).sqrt();
        state.alignment.error
    }
}

impl<const N: usize> Objective for IcpObjective<'_, N> {
    type Parameters = Matrix3<f64>;

    fn unknown_count(&self) -> usize {
        N
    }

    /// An ellipse maps onto itself in a continuum of ways, which the residuals do not constrain.
    fn min_damping(&self) -> f64 {
        1e-6
    }

    fn linearize(&self, map: &Matrix3<f64>) -> Result<NormalEquations> {
        let mut equations = NormalEquations::default();
        let error = self.match_points(
            map,
            #[inline(always)]
            |correspondence| add_point_to_line::<N>(&mut equations, map, correspondence),
        );
        equations.score = -error;
        Ok(equations)
    }

    fn retract(&self, map: &Matrix3<f64>, step: &Step) -> Option<Matrix3<f64>> {
        update_map(map, &step[..N], self.model)
    }
}

fn run_icp<const N: usize>(
    model: &[Point],
    query: &[Point],
    initial: Matrix3<f64>,
) -> Result<Alignment> {
    let state = RefCell::new(IcpState {
        iteration: 0,
        closest_edges: (0..model.len()).map(|index| [index; 2]).collect(),
        alignment: Alignment {
            query_from_model: initial,
            closest_points: model.to_vec(),
            error: f64::INFINITY,
        },
    });
    let objective = IcpObjective::<N> {
        model,
        query,
        state,
    };
    let max_steps = SEARCH_RADII.len() - 1;
    let map = run_levenberg_marquardt(&objective, &initial, max_steps, TOLERANCE)?.parameters;
    // The solver's last step may have been rejected, or accepted without an evaluation.
    if objective.state.borrow().alignment.query_from_model != map {
        objective.match_points(&map, |_| {});
    }
    Ok(objective.state.into_inner().alignment)
}

/// Aligns two centered outlines of about unit size, whose samples of equal index approximately
/// correspond. Returns `None` for degenerate outlines.
pub fn align_outlines(
    model: &[Point],
    query: &[Point],
    is_projective: bool,
) -> Result<Option<Alignment>> {
    if model.len() != query.len() || model.len() <= 2 * SEARCH_RADII[0] {
        return Ok(None);
    }
    // The affine transfer error is linear in the unknowns, so one undamped step minimizes it.
    let (transfer, identity) = (
        TransferObjective::<AFFINE_UNKNOWNS> { model, query },
        Matrix3::identity(),
    );
    let step = transfer
        .linearize(&identity)?
        .solve_step(AFFINE_UNKNOWNS, 0.0);
    let Some(affine) = step.and_then(|step| transfer.retract(&identity, &step)) else {
        return Ok(None);
    };
    let alignment = if is_projective {
        let transfer = TransferObjective::<PROJECTIVE_UNKNOWNS> { model, query };
        let initial = run_levenberg_marquardt(&transfer, &affine, 2, TOLERANCE)?.parameters;
        run_icp::<PROJECTIVE_UNKNOWNS>(model, query, initial)?
    } else {
        run_icp::<AFFINE_UNKNOWNS>(model, query, affine)?
    };
    Ok(alignment.error.is_finite().then_some(alignment))
}
