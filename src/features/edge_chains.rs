//! Edge linking: traces the chains of edge pixels that start at a corner.

use crate::image::Edges;

/// Chains start this many pixels from the corner, beyond its rounding by the smoothing.
const START_RADIUS: i32 = 3;
const MAX_LENGTH: usize = 48;
/// The offsets of the 8-neighborhood, in Freeman chain code order.
const NEIGHBOR_OFFSETS: [[i32; 2]; 8] = [
    [1, 0],
    [1, 1],
    [0, 1],
    [-1, 1],
    [-1, 0],
    [-1, -1],
    [0, -1],
    [1, -1],
];

/// A polyline relative to its corner; the first point is the corner itself.
pub struct EdgeChain {
    points: Vec<[f32; 2]>,
    /// The running maximum of the area between the chain and its chord, at each point.
    areas: Vec<f32>,
}

/// Traces every chain that starts at `corner`, in pixels of `edges`.
pub fn trace_from_corner(edges: &Edges, corner: [f32; 2]) -> Vec<EdgeChain> {
    let [x, y] = corner.map(|position| (position + 0.5) as i32);
    let side = -START_RADIUS..START_RADIUS;
    let perimeter = (side.clone().map(|i| [i, -START_RADIUS]))
        .chain(side.clone().map(|i| [START_RADIUS, i]))
        .chain(side.clone().map(|i| [-i, START_RADIUS]))
        .chain(side.map(|i| [-START_RADIUS, -i]));
    let mut on_edge = edges.contains([x - START_RADIUS, y - START_RADIUS + 1]);
    let mut chains = Vec::new();
    for [dx, dy] in perimeter {
        let was_on_edge = std::mem::replace(&mut on_edge, edges.contains([x + dx, y + dy]));
        if on_edge && !was_on_edge {
            chains.push(EdgeChain::new(
                corner,
                &trace_chain(edges, [x + dx, y + dy], [dx as f32, dy as f32]),
            ));
        }
    }
    chains
}

/// Traces edge pixels from `start`, taking the straightest branch and bridging one-pixel gaps.
fn trace_chain(edges: &Edges, start: [i32; 2], mut direction: [f32; 2]) -> Vec<[i32; 2]> {
    let mut pixels = Vec::with_capacity(MAX_LENGTH);
    pixels.push(start);
    while let Some(&[x, y]) = pixels.last()
        && pixels.len() < MAX_LENGTH
    {
        let direction_norm = (direction[0] * direction[0] + direction[1] * direction[1]).sqrt();
        let find_next = |radius: i32, min_cosine: f32| {
            let mut best = (min_cosine * direction_norm, None);
            for (index, [dx, dy]) in NEIGHBOR_OFFSETS.into_iter().enumerate() {
                let inverse_norm = if index % 2 == 0 {
                    1.0
                } else {
                    std::f32::consts::FRAC_1_SQRT_2
                };
                let projection =
                    (direction[0] * dx as f32 + direction[1] * dy as f32) * inverse_norm;
                if projection > best.0 && edges.contains([x + radius * dx, y + radius * dy]) {
                    best = (projection, Some([dx, dy]));
                }
            }
            best.1
        };
        // A step may turn by a right angle, but a gap is crossed only straight ahead.
        let Some([dx, dy]) = find_next(1, -0.1).or_else(|| find_next(2, 0.7)) else {
            break;
        };
        pixels.push([x + dx, y + dy]);
        direction = [
            0.5 * direction[0] + dx as f32,
            0.5 * direction[1] + dy as f32,
        ];
    }
    pixels
}

impl EdgeChain {
    fn new(corner: [f32; 2], pixels: &[[i32; 2]]) -> Self {
        let (mut points, mut areas) = (
            Vec::with_capacity(MAX_LENGTH + 1),
            Vec::with_capacity(MAX_LENGTH + 1),
        );
        let (mut last, mut area, mut max_area) = ([0.0; 2], 0.0, 0f32);
        points.push(last);
        areas.push(max_area);
        for index in 0..pixels.len() {
            // A moving average removes the pixel quantization.
            let radius = 2.min(index).min(pixels.len() - 1 - index);
            let window = &pixels[index - radius..=index + radius];
            let mean = |axis: usize| {
                window.iter().map(|pixel| pixel[axis]).sum::<i32>() as f32 / window.len() as f32
            };
            let point = [mean(0) - corner[0], mean(1) - corner[1]];
            area += 0.5 * (last[0] * point[1] - last[1] * point[0]);
            (last, max_area) = (point, max_area.max(area.abs()));
            points.push(point);
            areas.push(max_area);
        }
        Self { points, areas }
    }

    /// The number of segments, each about one pixel long.
    pub fn length(&self) -> f32 {
        (self.points.len() - 1) as f32
    }

    pub fn area(&self) -> f32 {
        self.areas[self.areas.len() - 1]
    }

    /// The point after `steps` segments, interpolated linearly.
    pub fn point_at(&self, steps: f32) -> [f32; 2] {
        let index = (steps as usize).min(self.points.len() - 2);
        let (before, after) = (self.points[index], self.points[index + 1]);
        [0, 1].map(|axis| before[axis] + (steps - index as f32) * (after[axis] - before[axis]))
    }

    /// The first point whose chord encloses `area`, which is above 0 and at most [`Self::area`].
    pub fn point_at_area(&self, area: f32) -> [f32; 2] {
        let index = self.areas[..self.areas.len() - 1]
            .partition_point(|&partial_area| partial_area < area)
            - 1;
        let (before, after) = (self.areas[index], self.areas[index + 1]);
        self.point_at(index as f32 + (area - before) / (after - before))
    }
}
