//! Bindings for the recognition of textured objects.

use nalgebra::Matrix2;
use numpy::ndarray::Array2;
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::read_points;
use crate::python::call::run;
use crate::python::estimators::arrays::as_rows;
use crate::recognition::objects::{
    self, Affine, Keypoint, OpponentColorPyramid, Vector, View, ViewDetection,
};
use crate::recognition::outline::Point;
use crate::recognition::sidedness;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ViewTemplate>()?;
    module.add_function(wrap_pyfunction!(detect_views, module)?)?;
    module.add_function(wrap_pyfunction!(expand_matches, module)?)?;
    module.add_function(wrap_pyfunction!(filter_by_sidedness, module)?)
}

/// The bytes, width and channel count of an `(H, W, C)` image.
pub fn unpack_image<'a>(
    image: &'a PyReadonlyArray3<u8>,
    channel_counts: &[usize],
) -> PyResult<(&'a [u8], usize, usize)> {
    match *image.shape() {
        [height, width, channel_count]
            if height.min(width) >= 2 && channel_counts.contains(&channel_count) =>
        {
            Ok((image.as_slice()?, width, channel_count))
        }
        _ => Err(PyValueError::new_err(format!(
            "image must have shape (H, W, C) with H, W >= 2 and C in {channel_counts:?}; got {:?}",
            image.shape()
        ))),
    }
}

/// `points` as rows of `columns` coordinates.
pub fn points_to_rows<'py>(
    py: Python<'py>,
    points: &[Vector],
    columns: usize,
) -> Bound<'py, PyArray2<f64>> {
    let entry =
        |(row, column): (usize, usize)| f64::from(points[(row * columns + column) / 2][column % 2]);
    Array2::from_shape_fn((2 * points.len() / columns, columns), entry).into_pyarray(py)
}

fn parse_keypoint(&[x, y, a, b, c, d]: &[f32; 6]) -> Keypoint {
    Keypoint {
        point: Vector::new(x, y),
        frame: Matrix2::new(a, b, c, d),
    }
}

#[pyclass(frozen, module = "fastransac._core.recognition")]
struct ViewTemplate(objects::ViewTemplate);

#[pymethods]
impl ViewTemplate {
    #[new]
    fn new(
        py: Python<'_>,
        image: PyReadonlyArray3<u8>,
        contour: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let ((pixels, width, channel_count), contour) =
            (unpack_image(&image, &[2, 4])?, read_points(&contour)?);
        run(py, Some(1), None, |context| {
            objects::ViewTemplate::new(context, pixels, width, channel_count, &contour).map(Self)
        })
    }
}

type FloatMatrix<'py> = Bound<'py, PyArray2<f64>>;
/// View index, outline, matches, match spacing, patch positions and patch scores.
type DetectionTuple<'py> = (
    usize,
    FloatMatrix<'py>,
    FloatMatrix<'py>,
    f32,
    FloatMatrix<'py>,
    Bound<'py, PyArray1<f64>>,
);

/// Each view comes with its matches: rows of a point and a frame in the view, then in the scene.
#[pyfunction]
fn detect_views<'py>(
    py: Python<'py>,
    image: PyReadonlyArray3<u8>,
    views: Vec<(Bound<'py, ViewTemplate>, PyReadonlyArray2<f32>)>,
    min_score: f32,
    threads: Option<usize>,
) -> PyResult<Vec<DetectionTuple<'py>>> {
    let (pixels, width, channel_count) = unpack_image(&image, &[1, 3])?;
    let mut matched_views = Vec::new();
    for (template, matches) in &views {
        let pairs = as_rows::<f32, 12>(matches)?.as_flattened();
        let pairs = pairs.as_chunks::<6>().0.as_chunks::<2>().0;
        matched_views.push(View {
            template: &template.get().0,
            matches: pairs
                .iter()
                .map(|pair| pair.each_ref().map(parse_keypoint))
                .collect(),
        });
    }
    let detections = run(py, threads, None, |context| {
        objects::detect_views(
            context,
            &OpponentColorPyramid::new(context, pixels, width, channel_count)?,
            &matched_views,
        )
    })?;
    let to_python = |detection: ViewDetection| {
        let (positions, scores): (Vec<Vector>, Vec<f32>) =
            detection.patch_scores.into_iter().unzip();
        (
            detection.view,
            points_to_rows(py, &detection.outline, 2),
            points_to_rows(py, detection.matches.as_flattened(), 4),
            detection.spacing,
            points_to_rows(py, &positions, 2),
            PyArray1::from_iter(py, scores.into_iter().map(f64::from)),
        )
    };
    let accepted = detections
        .into_iter()
        .filter(|each| each.total_score() >= min_score);
    Ok(accepted.map(to_python).collect())
}

/// `base` is an affine map as a point and a frame; `matches` are rows `(x1, y1, x2, y2)`.
#[pyfunction]
fn expand_matches<'py>(
    py: Python<'py>,
    template: &ViewTemplate,
    image: PyReadonlyArray3<u8>,
    base: [f32; 6],
    matches: PyReadonlyArray2<f32>,
    threads: Option<usize>,
) -> PyResult<FloatMatrix<'py>> {
    let (pixels, width, channel_count) = unpack_image(&image, &[1, 3])?;
    let Keypoint {
        point: translation,
        frame: linear,
    } = parse_keypoint(&base);
    let pair = |&[x1, y1, x2, y2]: &[f32; 4]| [Vector::new(x1, y1), Vector::new(x2, y2)];
    let matches: Vec<_> = as_rows(&matches)?.iter().map(pair).collect();
    let expanded = run(py, threads, None, |context| {
        let scene = OpponentColorPyramid::new(context, pixels, width, channel_count)?;
        objects::expand_matches(
            context,
            &template.0,
            &scene,
            Affine {
                linear,
                translation,
            },
            &matches,
        )
    })?;
    Ok(points_to_rows(py, expanded.as_flattened(), 4))
}

#[pyfunction]
fn filter_by_sidedness(
    py: Python<'_>,
    x1: PyReadonlyArray2<f64>,
    x2: PyReadonlyArray2<f64>,
    max_violation_ratio: f32,
    margin: f32,
    seed: u64,
    threads: Option<usize>,
) -> PyResult<Vec<usize>> {
    let pairs = read_points(&x1)?.into_iter().zip(read_points(&x2)?);
    let matches: Vec<[Point; 2]> = pairs.map(Into::into).collect();
    run(py, threads, None, |context| {
        sidedness::filter_matches(context, &matches, max_violation_ratio, margin, seed)
    })
}
