//! Camera projection, projective transformation and triangulation of points.

use std::ops::Range;

use numpy::{PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{PoseArrays, as_rows, to_pose_arrays};
use crate::geometry::{self, Distortion, FieldOfView, Pose};
use crate::linalg::{IDENTITY, dot, take};
use crate::models::Matrix;
use crate::python::call::run;
use crate::simd::Level;

/// The `count` points that `fill` writes, given each range of them, flattened.
fn fill_in_chunks<const D: usize>(
    py: Python<'_>,
    count: usize,
    threads: Option<usize>,
    fill: impl Fn(Level, Range<usize>, &mut [[f64; D]]) + Sync,
) -> PyResult<Bound<'_, PyArray1<f64>>> {
    const CHUNK: usize = 8192;
    let mut points = vec![[0.0; D]; count];
    run(py, threads, None, |context| {
        context.for_each(points.chunks_mut(CHUNK).enumerate(), |(chunk, points)| {
            let range = chunk * CHUNK..chunk * CHUNK + points.len();
            fill(context.level(), range, points);
            Ok(())
        })
    })?;
    Ok(PyArray1::from_vec(py, points.into_flattened()))
}

/// The points that `part` gives for each range of `0..count`, flattened.
fn map_in_chunks<const D: usize, Part: Iterator<Item = [f64; D]>>(
    py: Python<'_>,
    count: usize,
    threads: Option<usize>,
    part: impl Fn(Level, Range<usize>) -> Part + Sync,
) -> PyResult<Bound<'_, PyArray1<f64>>> {
    fill_in_chunks(py, count, threads, |level, range, points| {
        (points.iter_mut().zip(part(level, range))).for_each(|(out, point)| *out = point);
    })
}

#[pyclass(frozen)]
pub struct Camera(pub geometry::Camera);

#[pymethods]
impl Camera {
    #[new]
    fn new(
        focal: [f64; 2],
        center: [f64; 2],
        skew: f64,
        coefficients: Vec<f64>,
        model: &str,
    ) -> PyResult<Self> {
        let k: [f64; 14] = std::array::from_fn(|i| coefficients.get(i).copied().unwrap_or(0.0));
        let distortion = match model {
            "pinhole" => Distortion::from_opencv(&k),
            "fisheye" => Distortion::Fisheye(take(&k)),
            "thin_prism_fisheye" => Distortion::from_thin_prism(take(&k)),
            "rad_tan_thin_prism_fisheye" => Distortion::from_fisheye624(take(&k)),
            "division" => Distortion::Division(k[0]),
            "fov" => Distortion::FieldOfView(FieldOfView::new(k[0])),
            "eucm" => Distortion::EnhancedUnified {
                alpha: k[0],
                beta: k[1],
            },
            "equirectangular" => Distortion::Equirectangular,
            "rays" => Distortion::Rays(IDENTITY),
            _ => return Err(PyValueError::new_err(format!("unknown model {model:?}"))),
        };
        Ok(Self(geometry::Camera {
            focal,
            center,
            skew,
            distortion,
        }))
    }

    #[staticmethod]
    fn for_rays(rays: PyReadonlyArray2<f64>) -> PyResult<Self> {
        Ok(Self(geometry::Camera::new_for_rays(as_rows(&rays)?)))
    }

    fn project<'py>(
        &self,
        points: PyReadonlyArray2<'py, f64>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, points) = (points.py(), as_rows(&points)?);
        fill_in_chunks(py, points.len(), threads, |level, part, pixels| {
            self.0.project_into(level, &points[part], pixels)
        })
    }

    fn unproject<'py>(
        &self,
        pixels: PyReadonlyArray2<'py, f64>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, pixels) = (pixels.py(), as_rows(&pixels)?);
        fill_in_chunks(py, pixels.len(), threads, |level, part, rays| {
            self.0.unproject_into(level, &pixels[part], rays)
        })
    }

    fn undistort<'py>(
        &self,
        pixels: PyReadonlyArray2<'py, f64>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, pixels) = (pixels.py(), as_rows(&pixels)?);
        map_in_chunks(py, pixels.len(), threads, |level, part| {
            self.0.undistort_pixels(level, &pixels[part]).into_iter()
        })
    }
}

#[pyfunction]
pub fn triangulate<'py>(
    x1: PyReadonlyArray2<'py, f64>,
    x2: PyReadonlyArray2<'py, f64>,
    projections: [[[f64; 4]; 3]; 2],
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, x1, x2) = (x1.py(), as_rows(&x1)?, as_rows(&x2)?);
    let point = geometry::triangulate(projections);
    map_in_chunks(py, x1.len(), threads, |_, part| {
        part.map(|index| point(x1[index], x2[index]))
    })
}

/// In the first camera's frame, for the relative pose `(rotation, translation)`.
#[pyfunction]
pub fn triangulate_with_cameras<'py>(
    x1: PyReadonlyArray2<'py, f64>,
    x2: PyReadonlyArray2<'py, f64>,
    cameras: (PyRef<Camera>, PyRef<Camera>),
    rotation: [[f64; 3]; 3],
    translation: [f64; 3],
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, x1, x2) = (x1.py(), as_rows(&x1)?, as_rows(&x2)?);
    let (first, second, pose) = (
        &cameras.0.0,
        &cameras.1.0,
        &Pose {
            rotation,
            translation,
        },
    );
    map_in_chunks(py, x1.len(), threads, |_, part| {
        part.map(move |index| {
            let bearings = [
                first.compute_bearing(x1[index]),
                second.compute_bearing(x2[index]),
            ];
            geometry::triangulate_bearings(pose, bearings)
        })
    })
}

/// Points in the plane or in space, through a square homogeneous matrix.
#[pyfunction]
pub fn transform_points<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    points: PyReadonlyArray2<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    match points.shape()[1] {
        2 => apply_matrix::<2, 3>(points.py(), as_rows(&matrix)?, as_rows(&points)?),
        _ => apply_matrix::<3, 4>(points.py(), as_rows(&matrix)?, as_rows(&points)?),
    }
}

fn apply_matrix<'py, const D: usize, const H: usize>(
    py: Python<'py>,
    matrix: &[[f64; H]],
    points: &[[f64; D]],
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let matrix: [[f64; H]; H] = matrix.try_into()?;
    map_in_chunks(py, points.len(), Some(1), |_, part| {
        points[part].iter().map(move |&point| -> [f64; D] {
            let along = |axis: usize| dot(take(&matrix[axis]), point) + matrix[axis][D];
            let gain = 1.0 / along(D);
            std::array::from_fn(|axis| along(axis) * gain)
        })
    })
}

/// The pose of an essential matrix by the cheirality test, and which pairs of rays pass it.
#[pyfunction]
pub fn recover_pose<'py>(
    essential: [[f64; 3]; 3],
    rays1: PyReadonlyArray2<'py, f64>,
    rays2: PyReadonlyArray2<'py, f64>,
    max_depth: f64,
) -> PyResult<(PoseArrays, Bound<'py, PyArray1<bool>>)> {
    let (py, pairs) = (rays1.py(), as_rows(&rays1)?.iter().zip(as_rows(&rays2)?));
    let ray_pairs: Vec<_> = pairs.map(|(&ray1, &ray2)| [ray1, ray2]).collect();
    let (pose, mask) = py.detach(|| geometry::recover_pose(essential, &ray_pairs, max_depth));
    Ok((
        to_pose_arrays(py, &Matrix::from_pose(&pose))?,
        PyArray1::from_vec(py, mask),
    ))
}
