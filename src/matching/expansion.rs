//! Match expansion: an aligned patch predicts its neighbors on a grid over the first image, which
//! are aligned in turn, best first (cf. quasi-dense matching, Kannala and Brandt 2007).
//!
//! Unlike in the original, a grid node may have several matches, so that a wrong match on a
//! repeated pattern cannot block the right one.

use std::collections::BinaryHeap;

use nalgebra::Vector2;

use super::patch_alignment::{AffineMatch, Alignment, MAX_DISPLACEMENT, PatchAligner};
use crate::error::Result;
use crate::runtime::Context;

/// Bounds the work on periodic texture.
const MAX_MATCHES_PER_NODE: usize = 4;
/// In samples: half of a patch.
const NODE_DISTANCE: f32 = 7.0;
/// Any two straight edges align, so expansion ends after two consecutive patches below this.
const MIN_CORNERNESS: f32 = 0.25;

#[derive(Clone, Copy)]
pub struct ExpandedMatch {
    pub alignment: Alignment,
    /// The index of the seed that it was expanded from.
    pub component: usize,
}

#[derive(Clone, Default)]
struct Node {
    match_indices: Vec<usize>,
    failed_targets: Vec<Vector2<f32>>,
}

/// The result of matching a node, with an index into `Expansion::matches`.
enum Outcome {
    Added(usize),
    Duplicate(usize),
    Rejected,
}

pub struct Expansion<'a> {
    aligner: PatchAligner<'a>,
    /// The distance between samples, in pixels of the image that shows the surface smaller.
    spacing: f32,
    grid_size: [usize; 2],
    nodes: Vec<Node>,
    pub matches: Vec<ExpandedMatch>,
}

impl<'a> Expansion<'a> {
    pub fn new(aligner: PatchAligner<'a>, spacing: f32) -> Self {
        let count_nodes = |side| (side as f32 / (NODE_DISTANCE * spacing)) as usize + 1;
        let grid_size = aligner.get_source_size().map(count_nodes);
        Self {
            aligner,
            spacing,
            grid_size,
            nodes: vec![Node::default(); grid_size[0] * grid_size[1]],
            matches: Vec::new(),
        }
    }

    /// Expands `seed` into a new `component`, unless an earlier one contains it. Returns the
    /// component that contains it, if any.
    pub fn expand_seed(
        &mut self,
        context: &Context,
        seed: &AffineMatch,
        component: usize,
    ) -> Result<Option<usize>> {
        let first = match self.match_node(seed, [0.0; 2], component) {
            Outcome::Added(index) => index,
            Outcome::Duplicate(index) => return Ok(Some(self.matches[index].component)),
            Outcome::Rejected => return Ok(None),
        };
        let mut queue = BinaryHeap::from([(0, first)]);
        while let Some((_, parent_index)) = queue.pop() {
            let parent = self.matches[parent_index].alignment;
            for offset in [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]] {
                if let Outcome::Added(index) = self.match_node(&parent.map, offset, component)
                    && let child = self.matches[index].alignment
                    && child.cornerness.max(parent.cornerness) >= MIN_CORNERNESS
                {
                    // Positive floats are ordered like their bits.
                    queue.push((child.correlation.to_bits(), index));
                }
            }
        }
        context.check_cancelled()?;
        Ok(Some(component))
    }

    /// Aligns the node at `offset` from the one nearest to `parent`, starting from `parent`.
    fn match_node(&mut self, parent: &AffineMatch, offset: [f32; 2], component: usize) -> Outcome {
        // Where the first image shows the surface larger, patches grow and nodes are skipped.
        let magnification = (1.0 / parent.scale()).max(1.0);
        let (stride, node_distance) = (magnification.round(), NODE_DISTANCE * self.spacing);
        let position = parent.source / (stride * node_distance) + Vector2::from(offset);
        let position = position.map(f32::round) * stride;
        if !(0..2).all(|axis| (0.0..self.grid_size[axis] as f32).contains(&position[axis])) {
            return Outcome::Rejected;
        }
        let node = &mut self.nodes[position.y as usize * self.grid_size[0] + position.x as usize];
        let predicted = parent.recentered(position * node_distance);
        let spacing = self.spacing * magnification;
        let target_spacing = spacing * parent.scale();
        let find_duplicate = |target: Vector2<f32>| {
            node.match_indices.iter().copied().find(|&index| {
                let distance = (self.matches[index].alignment.map.target - target).norm();
                distance < MAX_DISPLACEMENT * target_spacing
            })
        };
        if let Some(index) = find_duplicate(predicted.target) {
            return Outcome::Duplicate(index);
        }
        let is_near = |target: &Vector2<f32>| (target - predicted.target).norm() < target_spacing;
        if node.match_indices.len() >= MAX_MATCHES_PER_NODE
            || node.failed_targets.iter().any(is_near)
        {
            return Outcome::Rejected;
        }
        let Some(alignment) = self.aligner.align(&predicted, spacing) else {
            node.failed_targets.push(predicted.target);
            return Outcome::Rejected;
        };
        if let Some(index) = find_duplicate(alignment.map.target) {
            return Outcome::Duplicate(index);
        }
        node.match_indices.push(self.matches.len());
        self.matches.push(ExpandedMatch {
            alignment,
            component,
        });
        Outcome::Added(self.matches.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::patch_alignment::tests::{TRUE_MAP, evaluate_texture, make_pyramids};
    use super::*;

    #[test]
    fn expand_seed_covers_plane_and_assigns_later_seed_to_same_component() {
        let context = Context::new(None);
        let pyramids = make_pyramids(&context, evaluate_texture);
        let aligner = PatchAligner::new(context.level(), pyramids.each_ref(), 0.6);
        let mut expansion = Expansion::new(aligner, 1.0);
        let seeds = [TRUE_MAP, TRUE_MAP.recentered(Vector2::new(30.0, 40.0))];
        for (index, seed) in seeds.iter().enumerate() {
            assert_eq!(
                expansion.expand_seed(&context, seed, index).unwrap(),
                Some(0)
            );
        }
        assert!(expansion.matches.len() > 150);
        for ExpandedMatch { alignment, .. } in &expansion.matches {
            let expected = TRUE_MAP.recentered(alignment.map.source).target;
            assert!((alignment.map.target - expected).norm() < 1.0);
        }
    }
}
