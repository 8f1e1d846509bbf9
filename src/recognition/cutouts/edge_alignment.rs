//! Fits a homography to the scene's edges by searching along the template's edge normals (cf.
//! RAPiD, Harris and Stennett 1990), with iteratively reweighted least squares.

use nalgebra::{Matrix3, Point2};

use super::pose::Hypothesis;
use super::template::{CutoutTemplate, EdgePoint, interpolate_peak};
use crate::image::{Pyramid, Sampler};
use crate::linalg::cholesky;
use crate::recognition::objects::{LAYER_RATIO, Vector};

/// For each iteration: the number of free parameters (6 for an affine map), the scale of the Cauchy
/// loss in layer pixels, and the approximate number of edge points.
const SCHEDULE: [(usize, f32, usize); 7] = [
    (6, 1.5, 120),
    (8, 1.5, 120),
    (8, 1.0, 120),
    (8, 1.0, 240),
    (8, 0.7, 240),
    (8, 0.5, 480),
    (8, 0.5, 480),
];
/// From this iteration on, an alignment ends if its support is under this fraction of the minimum.
const BAIL_OUT: (usize, f32) = (2, 0.8);
/// Levenberg damping per edge point, for shapes such as a disc that leave a parameter free.
const DAMPING: f64 = 2e-3;
/// The samples along a normal, one layer pixel apart.
const PROFILE_LENGTH: usize = 9;
/// A supporting edge is within this many layer pixels, and its gradient within 27° of the normal.
const MAX_OFFSET: f32 = 0.8;
const MAX_TANGENT_RATIO: f32 = 0.5;
/// The gradient magnitude of a step of about 8 gray levels.
const MIN_GRADIENT: f32 = 0.01;

pub struct Alignment {
    /// From the template's pixels to the scene's.
    pub homography: Matrix3<f32>,
    /// The fraction of the template's edge points that lie on an edge of their orientation.
    pub support: f32,
    /// Those points in the template and in the scene.
    pub matches: Vec<[Vector; 2]>,
}

struct EdgeMatch {
    /// Along the normal, in layer pixels.
    offset: f32,
    is_parallel: bool,
}

impl EdgeMatch {
    fn is_supporting(&self) -> bool {
        self.is_parallel && self.offset.abs() < MAX_OFFSET
    }
}

/// The alignment near `hypothesis`, unless its support is under `min_support`.
pub fn align_edges(
    template: &CutoutTemplate,
    scene: &[Pyramid],
    hypothesis: Hypothesis,
    min_support: f32,
) -> Option<Alignment> {
    let scale = hypothesis.affine.scale();
    // Compares the finest layers of template and scene that have about the same resolution.
    let level = (scale.ln() / LAYER_RATIO.ln()).round();
    let edges = &template.edges[(-level as usize).min(template.edges.len() - 1)];
    let layer = (level as usize).min(scene[0].layers.len() - 1);
    let samplers: Vec<_> = scene
        .iter()
        .map(|each| each.layers[layer].sampler())
        .collect();
    let spacing = scene[0].layers[layer].step / scale;

    let mut homography = hypothesis.to_homography();
    let mut matches = Vec::new();
    let mut support = 0.0;
    for (iteration, (parameter_count, loss_scale, point_count)) in SCHEDULE.into_iter().enumerate()
    {
        let points = edges
            .iter()
            .step_by(edges.len().div_ceil(point_count).max(1));
        let (count, mut equations) = (points.len(), NormalEquations::default());
        matches.clear();
        for edge in points {
            let Some(edge_match) = search_normal(&samplers, &homography, edge, spacing) else {
                continue;
            };
            let distance = edge_match.offset * spacing;
            if edge_match.is_supporting() {
                let target = project(&homography, edge.position + edge.normal * distance);
                matches.push([edge.position + template.center, target]);
            }
            let weight = if edge_match.is_parallel { 1.0 } else { 0.2 }
                / (1.0 + (edge_match.offset / loss_scale).powi(2));
            equations.add(edge, template.radius, distance, weight);
        }
        support = matches.len() as f32 / count.max(1) as f32;
        if iteration >= BAIL_OUT.0 && support < BAIL_OUT.1 * min_support {
            return None;
        }
        homography *= equations.solve(parameter_count, DAMPING * count as f64, template.radius)?;
    }
    (support >= min_support).then(|| Alignment {
        homography: homography * Matrix3::new_translation(&-template.center),
        support,
        matches,
    })
}

fn project(homography: &Matrix3<f32>, point: Vector) -> Vector {
    homography.transform_point(&Point2::from(point)).coords
}

/// The strongest edge on the normal of `edge`, weighted by proximity. A layer pixel is `spacing`
/// template pixels.
fn search_normal(
    samplers: &[Sampler],
    homography: &Matrix3<f32>,
    edge: &EdgePoint,
    spacing: f32,
) -> Option<EdgeMatch> {
    const MIDDLE: f32 = (PROFILE_LENGTH / 2) as f32;
    let center = project(homography, edge.position);
    let [normal, tangent] = [edge.normal, Vector::new(-edge.normal.y, edge.normal.x)]
        .map(|direction| project(homography, edge.position + direction * spacing) - center);
    let locate = |index: usize| center + normal * (index as f32 - MIDDLE);
    let mut energies = [0.0; PROFILE_LENGTH];
    for sampler in samplers {
        let profile: [f32; PROFILE_LENGTH] =
            std::array::from_fn(|index| sampler.at(locate(index).x, locate(index).y));
        for (energy, &[before, _, after]) in energies[1..].iter_mut().zip(profile.array_windows()) {
            *energy += (after - before).powi(2) / 4.0;
        }
    }
    let magnitudes = energies.map(f32::sqrt);
    let weigh = |index: usize| magnitudes[index] / (1.0 + 0.5 * (index as f32 - MIDDLE).powi(2));
    let index = (2..PROFILE_LENGTH - 2)
        .filter(|&i| magnitudes[i] >= magnitudes[i - 1].max(magnitudes[i + 1]).max(MIN_GRADIENT))
        .max_by(|&a, &b| weigh(a).total_cmp(&weigh(b)))?;
    let (before, after) = (locate(index) - tangent, locate(index) + tangent);
    let tangent_energy: f32 = samplers
        .iter()
        .map(|each| (each.at(after.x, after.y) - each.at(before.x, before.y)).powi(2) / 4.0)
        .sum();
    let neighbors = [index - 1, index, index + 1].map(|index| magnitudes[index]);
    Some(EdgeMatch {
        offset: index as f32 - MIDDLE + interpolate_peak(neighbors),
        is_parallel: tangent_energy < MAX_TANGENT_RATIO.powi(2) * energies[index],
    })
}

/// For the entries of `D`, row by row, in the update `I + D` of coordinates that are divided by the
/// template's radius.
#[derive(Default)]
struct NormalEquations {
    matrix: [[f64; 8]; 8],
    vector: [f64; 8],
}

impl NormalEquations {
    fn add(&mut self, edge: &EdgePoint, radius: f32, distance: f32, weight: f32) {
        let (point, normal) = (edge.position / radius, edge.normal);
        let factors = [normal.x, normal.y, -normal.dot(&point)];
        let jacobian: [f64; 8] =
            std::array::from_fn(|i| f64::from(factors[i / 3] * [point.x, point.y, 1.0][i % 3]));
        for ((row, sum), derivative) in self.matrix.iter_mut().zip(&mut self.vector).zip(jacobian) {
            let weighted = f64::from(weight) * derivative;
            *sum += weighted * f64::from(distance / radius);
            for (entry, other) in row.iter_mut().zip(jacobian) {
                *entry += weighted * other;
            }
        }
    }

    /// The update in template pixels.
    fn solve(mut self, parameter_count: usize, damping: f64, radius: f32) -> Option<Matrix3<f32>> {
        for (index, row) in self.matrix.iter_mut().enumerate() {
            row[index] += damping;
        }
        let step = cholesky::solve(self.matrix, self.vector, parameter_count)?;
        let entries = step[..parameter_count].iter().map(|&entry| entry as f32);
        let update = Matrix3::from_row_iterator(entries.chain(std::iter::repeat(0.0)));
        let scaling = Matrix3::new_scaling;
        Some(scaling(radius) * (Matrix3::identity() + update) * scaling(1.0 / radius))
    }
}
