//! Bindings for locating polyhedra.

use numpy::{PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::{points_to_array, read_points};
use crate::error::Result;
use crate::geometry::Pose;
use crate::image::{Pixels, Samples};
use crate::linalg::{Mat3, Vec3};
use crate::python::call::run;
use crate::recognition::outline::Point;
use crate::recognition::wireframe::{
    self, Classifier, Detection, Edge, FEATURE_COUNT, Polyhedron, Profile, Scene, Segment,
};
use crate::runtime::Context;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(detect_segments, module)?)?;
    module.add_function(wrap_pyfunction!(generate_pose_candidates, module)?)?;
    module.add_function(wrap_pyfunction!(reverify_pose_candidates, module)?)?;
    module.add_function(wrap_pyfunction!(locate_polyhedra, module)?)
}

const PROFILES: [Profile; 3] = [Profile::Step, Profile::WeakStep, Profile::Ridge];

/// Returns four rows per segment: its two endpoints, its two intensities, and its profile index
/// (repeated).
#[pyfunction]
fn detect_segments<'py>(
    py: Python<'py>,
    image: PyReadonlyArray2<u8>,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let pixels = Pixels {
        samples: Samples::Bytes(image.as_slice()?),
        width: image.shape()[1],
        height: image.shape()[0],
    };
    let segments = run(py, threads, None, |context| {
        wireframe::detect_segments(context, &pixels.to_plane(context)?)
    })?;
    let rows = |segment: &Segment| {
        let profile = Point::repeat(f64::from(segment.profile as u8));
        [
            segment.ends[0],
            segment.ends[1],
            segment.intensities.into(),
            profile,
        ]
    };
    Ok(points_to_array(
        py,
        &segments.iter().flat_map(rows).collect::<Vec<_>>(),
    ))
}

/// Edges as (ends, normals, concave), corners, and faces.
type ModelTuple = (
    Vec<([Vec3; 2], [Vec3; 2], bool)>,
    Vec<[Vec3; 3]>,
    Vec<Vec<Vec3>>,
);
/// Segments in the layout of [`detect_segments`], the focal length, and the image's bounds.
type SceneTuple<'py> = (PyReadonlyArray2<'py, f64>, f64, [[f64; 2]; 2]);
/// Model index, rotation, translation, coverage, RMS error, and the visible parts of the edges.
type DetectionTuple = (usize, Mat3, Vec3, f64, f64, Vec<[Vec3; 2]>);
/// Model index, rotation, translation, coverage, and the classifier's features.
type CandidateTuple = (usize, Mat3, Vec3, f64, [f64; FEATURE_COUNT]);

/// Converts the arguments, and calls `search` without the GIL.
fn run_search(
    py: Python<'_>,
    (segments, focal_length, bounds): SceneTuple,
    models: Vec<ModelTuple>,
    threads: Option<usize>,
    search: impl Fn(&Context, &Scene, &[Polyhedron]) -> Result<Vec<Detection>> + Send + Sync,
) -> PyResult<Vec<Detection>> {
    let to_segment = |&[start, end, intensities, profile]: &[Point; 4]| Segment {
        intensities: intensities.into(),
        profile: PROFILES[profile.x as usize % PROFILES.len()],
        ..Segment::new(start, end)
    };
    let rows = read_points(&segments)?;
    let segments: Vec<_> = rows.as_chunks().0.iter().map(to_segment).collect();
    let to_polyhedron = |(edges, corners, faces): ModelTuple| {
        let to_edge = |(ends, normals, is_concave)| Edge {
            ends,
            normals,
            is_concave,
        };
        Polyhedron::new(edges.into_iter().map(to_edge).collect(), corners, faces)
    };
    run(py, threads, None, |context| {
        let models: Vec<_> = models.into_iter().map(to_polyhedron).collect();
        let scene = Scene::new(&segments, focal_length, bounds.map(Point::from));
        search(context, &scene, &models)
    })
}

/// `classifier`, as weights and a bias, replaces the trained one; the training script passes it.
#[pyfunction]
#[pyo3(signature = (scene, models, min_coverage, threads, classifier=None))]
fn locate_polyhedra(
    py: Python<'_>,
    scene: SceneTuple,
    models: Vec<ModelTuple>,
    min_coverage: f64,
    threads: Option<usize>,
    classifier: Option<([f64; FEATURE_COUNT], f64)>,
) -> PyResult<Vec<DetectionTuple>> {
    let classifier = classifier.map_or(Classifier::TRAINED, |(weights, bias)| Classifier {
        weights,
        bias,
    });
    let detections = run_search(py, scene, models, threads, |context, scene, models| {
        wireframe::locate_polyhedra(context, scene, models, &classifier, min_coverage)
    })?;
    let to_python = |detection: Detection| {
        let (pose, result) = (detection.camera_from_model, detection.verification);
        (
            detection.model,
            pose.rotation,
            pose.translation,
            result.coverage,
            result.error,
            result.visible_parts,
        )
    };
    Ok(detections.into_iter().map(to_python).collect())
}

fn to_candidate_tuple(candidate: Detection) -> CandidateTuple {
    let (pose, result) = (candidate.camera_from_model, candidate.verification);
    (
        candidate.model,
        pose.rotation,
        pose.translation,
        result.coverage,
        result.features.to_array(),
    )
}

/// The classifier's training samples: the candidates before any object is accepted.
#[pyfunction]
fn generate_pose_candidates(
    py: Python<'_>,
    scene: SceneTuple,
    models: Vec<ModelTuple>,
    threads: Option<usize>,
) -> PyResult<Vec<CandidateTuple>> {
    let candidates = run_search(py, scene, models, threads, wireframe::generate_candidates)?;
    Ok(candidates.into_iter().map(to_candidate_tuple).collect())
}

/// The classifier's training samples: the `candidates` that remain once `accepted` are accepted.
#[pyfunction]
fn reverify_pose_candidates(
    py: Python<'_>,
    scene: SceneTuple,
    models: Vec<ModelTuple>,
    candidates: Vec<CandidateTuple>,
    accepted: Vec<CandidateTuple>,
    threads: Option<usize>,
) -> PyResult<Vec<CandidateTuple>> {
    let to_pose = |(model, rotation, translation, ..): CandidateTuple| {
        if model < models.len() {
            Ok((
                model,
                Pose {
                    rotation,
                    translation,
                },
            ))
        } else {
            Err(PyIndexError::new_err(format!("no model has index {model}")))
        }
    };
    let candidates: Vec<_> = candidates
        .into_iter()
        .map(to_pose)
        .collect::<PyResult<_>>()?;
    let accepted: Vec<_> = accepted.into_iter().map(to_pose).collect::<PyResult<_>>()?;
    let remaining = run_search(py, scene, models, threads, |context, scene, models| {
        let accepted = wireframe::verify_poses(context, scene, models, &accepted, &[])?;
        wireframe::verify_poses(context, scene, models, &candidates, &accepted)
    })?;
    Ok(remaining.into_iter().map(to_candidate_tuple).collect())
}
