//! Hypothesize and verify, with greedy selection of objects that explain disjoint segments.

use super::classifier::Classifier;
use super::edge_map::EdgeMap;
use super::hypotheses::generate_pose_hypotheses;
use super::polyhedron::Polyhedron;
use super::refinement::refine_pose;
use super::scene::Scene;
use super::verification::{VerificationResult, verify_pose};
use crate::error::Result;
use crate::geometry::Pose;
use crate::runtime::Context;

/// Candidates below this are pruned: discounting occluded edges cannot raise them to 0.
const MIN_CANDIDATE_LOG_ODDS: f64 = -6.0;

pub struct Detection {
    pub model: usize,
    pub camera_from_model: Pose,
    pub verification: VerificationResult,
}

/// Every refined and verified pose hypothesis, before classification.
pub fn generate_candidates(
    context: &Context,
    scene: &Scene,
    models: &[Polyhedron],
) -> Result<Vec<Detection>> {
    let edge_map = EdgeMap::new(&scene.segments, scene.bounds);
    let is_assigned = vec![false; scene.segments.len()];
    let candidates = context.map(scene.groups.junction_count(), |junction| {
        let corners = scene.groups.list_corners(junction);
        let mut candidates = Vec::new();
        for (index, model) in models.iter().enumerate() {
            context.check_cancelled()?;
            for initial in generate_pose_hypotheses(&edge_map, scene.focal_length, model, &corners)
            {
                if let Some(pose) = refine_pose(scene, model, initial)?
                    && let Some(verification) = verify_pose(scene, model, &pose, &[], &is_assigned)
                {
                    candidates.push(Detection {
                        model: index,
                        camera_from_model: pose,
                        verification,
                    });
                }
            }
        }
        Ok(candidates)
    })?;
    Ok(candidates.into_iter().flatten().collect())
}

/// The objects with positive log-odds and a coverage of at least `min_coverage`, best first. Each
/// accepted object claims its segments and occludes the remaining candidates, which are reverified.
pub fn locate_polyhedra(
    context: &Context,
    scene: &Scene,
    models: &[Polyhedron],
    classifier: &Classifier,
    min_coverage: f64,
) -> Result<Vec<Detection>> {
    let log_odds = |each: &Detection| classifier.compute_log_odds(&each.verification.features);
    let is_acceptable =
        |each: &Detection| log_odds(each) > 0.0 && each.verification.coverage >= min_coverage;
    let mut candidates = generate_candidates(context, scene, models)?;
    let mut detections: Vec<Detection> = Vec::new();
    loop {
        candidates.retain(|candidate| log_odds(candidate) > MIN_CANDIDATE_LOG_ODDS);
        candidates.sort_by(|a, b| log_odds(b).total_cmp(&log_odds(a)));
        let Some(best) = candidates.iter().position(is_acceptable) else {
            return Ok(detections);
        };
        detections.push(candidates.remove(best));
        let to_pose = |each: &Detection| (each.model, each.camera_from_model);
        let poses: Vec<_> = candidates.iter().map(to_pose).collect();
        candidates = verify_poses(context, scene, models, &poses, &detections)?;
    }
}

/// Verifies `poses`, given as model indices and poses, against the segments that the `accepted`
/// objects do not explain, and with those objects as occluders. Omits the poses that fail.
pub fn verify_poses(
    context: &Context,
    scene: &Scene,
    models: &[Polyhedron],
    poses: &[(usize, Pose)],
    accepted: &[Detection],
) -> Result<Vec<Detection>> {
    let mut is_assigned = vec![false; scene.segments.len()];
    let mut occluders = Vec::new();
    for detection in accepted {
        for &segment in &detection.verification.segments {
            is_assigned[segment] = true;
        }
        occluders.push((&models[detection.model], detection.camera_from_model));
    }
    let verified = context.map(poses.len(), |index| {
        let (model, pose) = poses[index];
        let verification = verify_pose(scene, &models[model], &pose, &occluders, &is_assigned);
        Ok(verification.map(|verification| Detection {
            model,
            camera_from_model: pose,
            verification,
        }))
    })?;
    Ok(verified.into_iter().flatten().collect())
}
