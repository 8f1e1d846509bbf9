//! Perceptual grouping by collinearity and cotermination (Lowe 1987).

use super::segment::{Profile, Segment};
use crate::recognition::outline::Point;

/// The maximum normal offset and gap between collinear segments, in pixels.
const MAX_OFFSET: f64 = 1.3;
const MAX_GAP: f64 = 14.0;
/// Blur rounds corners, so segments end up to this many pixels early; more at acute angles.
const MAX_CORNER_GAP: f64 = 7.0;
const MIN_JUNCTION_SINE: f64 = 0.15;
const MIN_LINE_LENGTH: f64 = 12.0;
const MAX_RIDGE_WIDTH: f64 = 4.5;
const MAX_JUNCTIONS: usize = 120;
/// An edge with an occluded endpoint is extrapolated to a geometric series of lengths.
const EXTRAPOLATION_COUNT: i32 = 9;
const EXTRAPOLATION_FACTOR: f64 = 1.13;

/// Two adjacent edges: the far endpoint of one, the junction, the far endpoint of the other.
pub type Corner = [Point; 3];

/// Replaces the two antiparallel step edges of each ridge with its center line.
pub fn merge_ridge_flanks(segments: &[Segment]) -> Vec<Segment> {
    let mut is_unpaired = vec![true; segments.len()];
    let mut paired = Vec::new();
    for (index, segment) in segments.iter().enumerate() {
        if !is_unpaired[index] {
            continue;
        }
        // The shorter antiparallel segments nearby, with their overlap lengths and offsets.
        let flank = |other: usize| {
            let [(end, first), (start, second)] =
                segments[other].ends.map(|end| segment.to_local(end));
            let overlap_length = end.min(segment.length) - start.max(0.0);
            let is_adjacent =
                first.abs().max(second.abs()) < MAX_RIDGE_WIDTH && (first - second).abs() < 0.8;
            (is_unpaired[other] && is_adjacent && overlap_length > 0.7 * segments[other].length)
                .then_some((other, overlap_length, first + second))
        };
        let flanks: Vec<_> = (index + 1..segments.len()).filter_map(flank).collect();
        let overlap_length: f64 = flanks.iter().map(|flank| flank.1).sum();
        if overlap_length < 0.6 * segment.length {
            paired.push(*segment);
            continue;
        }
        flanks.iter().for_each(|flank| is_unpaired[flank.0] = false);
        let offset =
            flanks.iter().map(|flank| flank.1 * flank.2).sum::<f64>() / (4.0 * overlap_length);
        let ends = segment
            .ends
            .map(|end| end + offset * Point::new(-segment.direction.y, segment.direction.x));
        paired.push(Segment {
            ends,
            profile: Profile::Ridge,
            ..*segment
        });
    }
    paired
}

/// The union of `a` and `b`, if they are collinear with a gap of at most `max_gap`.
fn merge_collinear(a: &Segment, b: &Segment, max_gap: f64) -> Option<Segment> {
    if a.direction.perp(&b.direction).abs() > 0.15 {
        return None;
    }
    let [first, second] = b.ends.map(|end| a.to_local(end).0);
    let (low, high) = (first.min(second), first.max(second));
    if low > a.length + max_gap || high < -max_gap {
        return None;
    }
    let start = if low < 0.0 {
        b.ends[usize::from(second < first)]
    } else {
        a.ends[0]
    };
    let end = if high > a.length {
        b.ends[usize::from(second >= first)]
    } else {
        a.ends[1]
    };
    let merged = Segment {
        profile: a.profile,
        ..Segment::new(start, end)
    };
    let is_on_line = |end: &Point| merged.to_local(*end).1.abs() < MAX_OFFSET;
    a.ends
        .iter()
        .chain(&b.ends)
        .all(is_on_line)
        .then_some(merged)
}

/// Links segments that crossing lines or background changes have fragmented. `segments` are sorted
/// by decreasing length. Returns the lines, and each segment's line index.
fn link_collinear_segments(segments: &[Segment]) -> (Vec<Segment>, Vec<usize>) {
    let mut line_indices = vec![None; segments.len()];
    let mut edges = Vec::new();
    for (index, &(mut edge)) in segments.iter().enumerate() {
        if line_indices[index].is_some() {
            continue;
        }
        line_indices[index] = Some(edges.len());
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (other, line_index) in segments.iter().zip(&mut line_indices).skip(index + 1) {
                if line_index.is_none()
                    && let Some(merged) = merge_collinear(&edge, other, MAX_GAP)
                {
                    (edge, *line_index, has_grown) = (merged, Some(edges.len()), true);
                }
            }
        }
        edges.push(edge);
    }
    (edges, line_indices.into_iter().flatten().collect())
}

/// The intersection of two supporting lines; `None` if they are nearly parallel.
fn intersect_lines(a: &Segment, b: &Segment) -> Option<Point> {
    let sine = a.direction.perp(&b.direction);
    (sine.abs() >= MIN_JUNCTION_SINE)
        .then(|| a.point_at((b.ends[0] - a.ends[0]).perp(&b.direction) / sine))
}

/// The point at which two edges coterminate, and the index of each edge's endpoint there.
fn find_l_junction(a: &Segment, b: &Segment) -> Option<(Point, [usize; 2])> {
    let (point, sine) = (intersect_lines(a, b)?, a.direction.perp(&b.direction));

    let end_at = |edge: &Segment| {
        let along = edge.to_local(point).0;
        let gap = (-along).max(along - edge.length);
        let max_gap = (MAX_CORNER_GAP / sine.abs()).max(0.15 * edge.length);
        (-MAX_CORNER_GAP..max_gap)
            .contains(&gap)
            .then_some(usize::from(along > edge.length / 2.0))
    };
    Some((point, [end_at(a)?, end_at(b)?]))
}

/// Whether endpoint `end` of `edge` lies on the interior of `occluder`, as at an occluding contour.
fn forms_t_junction(occluder: &Segment, edge: &Segment, end: usize) -> bool {
    let (along, offset) = occluder.to_local(edge.ends[end]);
    !occluder.is_ridge()
        && offset.abs() < 4.0
        && (MAX_CORNER_GAP..occluder.length - MAX_CORNER_GAP).contains(&along)
}

/// A chain of collinear segments, with its junctions.
pub struct Line {
    pub edge: Segment,
    /// The nearest L-junction at each end.
    end_junctions: [Option<Point>; 2],
    /// Where other lines end on this one, which may be two accidentally collinear edges.
    t_junctions: Vec<Point>,
    /// Whether each end is the stem of a T-junction, which indicates occlusion.
    pub is_t_junction: [bool; 2],
}

/// An L-junction: its position, and each line's index with the index of its far endpoint.
type Junction = (Point, [(usize, usize); 2]);

pub struct Groups {
    lines: Vec<Line>,
    /// For each segment, the line that it is part of.
    line_indices: Vec<usize>,
    /// Sorted by decreasing saliency.
    junctions: Vec<Junction>,
}

impl Groups {
    pub fn new(segments: &[Segment]) -> Self {
        let (edges, line_indices) = link_collinear_segments(segments);
        let line = |edge: &Segment| Line {
            edge: *edge,
            end_junctions: [None; 2],
            t_junctions: Vec::new(),
            is_t_junction: [false; 2],
        };
        let mut lines: Vec<Line> = edges.iter().map(line).collect();
        for (i, edge) in edges.iter().enumerate() {
            for (j, occluder) in edges.iter().enumerate() {
                for end in (0..2).filter(|&end| i != j && forms_t_junction(occluder, edge, end)) {
                    lines[i].is_t_junction[end] = true;
                    if !edge.is_ridge() && edge.length >= 2.0 * MIN_LINE_LENGTH {
                        lines[j].t_junctions.extend(intersect_lines(occluder, edge));
                    }
                }
            }
        }
        let mut junctions = Vec::new();
        let is_long = |&index: &usize| edges[index].length >= MIN_LINE_LENGTH;
        for i in (0..edges.len()).filter(is_long) {
            for j in (0..i).filter(is_long) {
                let Some((point, ends)) = find_l_junction(&edges[i], &edges[j]) else {
                    continue;
                };
                junctions.push((point, [(i, 1 - ends[0]), (j, 1 - ends[1])]));
                for (current, other, end) in [(i, j, ends[0]), (j, i, ends[1])] {
                    let gap = |point: Point| (point - edges[current].ends[end]).norm();
                    let end_junction = &mut lines[current].end_junctions[end];
                    let is_clutter = edges[other].is_ridge() && !edges[current].is_ridge();
                    if !is_clutter
                        && end_junction.is_none_or(|end_junction| gap(point) < gap(end_junction))
                    {
                        *end_junction = Some(point);
                    }
                }
            }
        }
        let saliency = |(_, sides): &Junction| {
            let [a, b] = sides.map(|(line, _)| &edges[line]);
            a.length.min(b.length) * (a.prior_weight() * b.prior_weight()).powi(2)
        };
        junctions.sort_by(|a, b| saliency(b).total_cmp(&saliency(a)));
        junctions.truncate(MAX_JUNCTIONS);
        Self {
            lines,
            line_indices,
            junctions,
        }
    }

    pub fn get_line(&self, segment: usize) -> &Line {
        &self.lines[self.line_indices[segment]]
    }

    pub fn junction_count(&self) -> usize {
        self.junctions.len()
    }

    /// The corner hypotheses of a junction. At least one of the two far endpoints is observed.
    pub fn list_corners(&self, junction: usize) -> Vec<Corner> {
        let (corner, sides) = self.junctions[junction];
        let [first, second] = sides.map(|side| self.list_far_endpoints(corner, side));
        let mut corners = Vec::new();
        for &(a, a_is_observed) in &first {
            let second_ends = second
                .iter()
                .filter(|(_, observed)| a_is_observed || *observed);
            corners.extend(second_ends.map(|&(b, _)| [a, corner, b]));
        }
        corners
    }

    /// Candidate far endpoints, each with whether it is observed: the line's own end, the end of a
    /// collinear continuation beyond an occluder, T-junctions, and extrapolated lengths.
    fn list_far_endpoints(&self, corner: Point, (line, end): (usize, usize)) -> Vec<(Point, bool)> {
        let Line {
            edge: current,
            end_junctions,
            t_junctions,
            ..
        } = &self.lines[line];
        let outward = current.ends[end] - corner;
        let find_continuation = |Line {
                                     edge: other,
                                     end_junctions,
                                     ..
                                 }: &Line| {
            end_junctions[usize::from(other.direction.dot(&outward) > 0.0)].filter(|end_junction| {
                other.is_ridge() == current.is_ridge()
                    && (end_junction - current.ends[end]).dot(&outward)
                        > MIN_LINE_LENGTH * outward.norm()
                    && merge_collinear(current, other, 2.0 * (current.length + other.length))
                        .is_some()
            })
        };
        let observed = std::iter::once(end_junctions[end].unwrap_or(current.ends[end]))
            .chain(self.lines.iter().filter_map(find_continuation).take(2))
            .chain(t_junctions.iter().copied().take(2));
        let extrapolated = (1..=EXTRAPOLATION_COUNT)
            .map(|power| corner + EXTRAPOLATION_FACTOR.powi(power) * outward);
        observed
            .map(|end| (end, true))
            .chain(extrapolated.map(|end| (end, false)))
            .collect()
    }
}
