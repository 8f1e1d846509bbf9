//! One point set, with the neighbors of each point.

use crate::error::Result;
use crate::estimation::neighbors::{Neighbor, NeighborGraph};
use crate::ransac::NormalizedPoints;
use crate::ransac::config::CONFIG;
use crate::runtime::Context;

/// Gross outliers are clamped to this, so that their distances stay finite.
const MAX_COORDINATE: f64 = 1e9;
/// The k-nearest-neighbor density estimate then has a standard error of 35%.
const DENSITY_NEIGHBOR_COUNT: usize = 8;

pub struct Neighborhoods<const D: usize> {
    /// Normalized.
    pub points: Vec<[f32; D]>,
    pub graph: NeighborGraph,
    /// At each point: the radius, to the power `D`, of the ball that holds one point on average.
    pub cell_volumes: Vec<f64>,
    /// Likewise, but smaller where the nearest few neighbors are clearly denser. Against the mean
    /// density, any two small clusters would match significantly.
    pub min_cell_volumes: Vec<f64>,
}

impl<const D: usize> Neighborhoods<D> {
    pub fn new(context: &Context, set: NormalizedPoints<D>, max_degree: f64) -> Result<Self> {
        let clamp = |value: f64| value.clamp(-MAX_COORDINATE, MAX_COORDINATE) as f32;
        let points: Vec<[f32; D]> = (set.raw.iter())
            .map(|&point| set.normalize(point).map(clamp))
            .collect();
        let graph = NeighborGraph::new(context, points.as_flattened(), D, max_degree as usize)?;
        let compute_volumes = |index| {
            let (mut volume, mut min_volume) = (0.0, f64::INFINITY);
            for (count, neighbor) in (1..=DENSITY_NEIGHBOR_COUNT).zip(graph.get_neighbors(index)) {
                let radius = f64::from(neighbor.squared_distance).sqrt();
                volume = radius.powi(D as i32) / count as f64;
                let min_count = count as f64 - CONFIG.density_std_devs * (count as f64).sqrt();
                min_volume = min_volume.min(radius.powi(D as i32) / min_count);
            }
            (volume, min_volume.min(volume))
        };
        let (cell_volumes, min_cell_volumes) = (0..points.len()).map(compute_volumes).unzip();
        Ok(Self {
            cell_volumes,
            min_cell_volumes,
            points,
            graph,
        })
    }

    /// The nearest `count` other points, or as many as there are.
    pub fn get_neighbors(&self, index: u32, count: f64) -> &[Neighbor] {
        let neighbors = self.graph.get_neighbors(index as usize);
        &neighbors[..neighbors.len().min(count as usize)]
    }
}
