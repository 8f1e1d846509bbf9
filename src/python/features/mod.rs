//! Bindings for features.

mod warp;

use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArrayDyn, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call;
use super::images::Image;
use crate::features::corners::{self, Measure};
use crate::features::descriptors::{Descriptor, Descriptors};
use crate::features::select::DetectionArea;
use crate::features::{self, Method, Options, Region};
use crate::image::{self, ByteImage, Pixels};

fn make_detection_area<'a>(
    image: Pixels,
    mask: &'a Option<PyReadonlyArray2<u8>>,
) -> PyResult<DetectionArea<'a>> {
    let Pixels { width, height, .. } = image;
    let mask = mask.as_ref().map(|mask| mask.as_slice()).transpose()?;
    Ok(DetectionArea {
        width,
        height,
        mask,
    })
}

fn make_choice_error(argument: &str, value: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {argument} {value:?}"))
}

/// One row of `N` values per region.
fn collect_rows<const N: usize>(
    regions: &[Region],
    field: impl Fn(&Region) -> [f32; N],
) -> Array2<f64> {
    let rows = regions.iter().map(|region| field(region).map(f64::from));
    Array2::from(rows.collect::<Vec<_>>())
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Takes the gray image, optionally followed by its red, green and blue channels.
/// Returns points, descriptors, frames and responses.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn extract<'py>(
    py: Python<'py>,
    images: Vec<Image<'py>>,
    method: &str,
    descriptor: &str,
    max_features: usize,
    scale_exponent: f32,
    is_upright: bool,
    mask: Option<PyReadonlyArray2<'py, u8>>,
    threads: Option<usize>,
) -> PyResult<(Matrix<'py>, Bound<'py, PyAny>, Matrix<'py>, Matrix<'py>)> {
    let images: Vec<Pixels> = images.iter().map(Image::pixels).collect::<PyResult<_>>()?;
    let (image, channels) = (images[0], images[1..].try_into().ok());
    let options = Options {
        method: match method {
            "sift" => Method::Sift,
            "orb" => Method::Orb,
            "harris" => Method::Harris,
            "hessian_affine" => Method::HessianAffine,
            "mser" => Method::Mser,
            "edge_regions" => Method::EdgeRegions,
            "intensity_regions" => Method::IntensityRegions,
            _ => return Err(make_choice_error("method", method)),
        },
        descriptor: match descriptor {
            "sift" => Descriptor::Sift,
            "orb" => Descriptor::Orb,
            "differential" => Descriptor::Differential,
            "color_moments" => Descriptor::ColorMoments,
            _ => return Err(make_choice_error("descriptor", descriptor)),
        },
        max_features,
        scale_exponent,
        is_upright,
        mask: make_detection_area(image, &mask)?.mask,
        channels,
    };
    let (descriptors, [points, frames, responses]) = call::run(py, threads, None, |context| {
        let result = features::extract(context, image, &options)?;
        let arrays = [
            collect_rows(&result.regions, |region| region.center),
            collect_rows(&result.regions, |region| region.frame),
            collect_rows(&result.regions, |region| [region.response]),
        ];
        Ok((result.descriptors, arrays))
    })?;
    let descriptors = match descriptors {
        Descriptors::Floats { values, length } => PyArray1::from_vec(py, values)
            .reshape([points.nrows(), length])?
            .into_any(),
        Descriptors::Bits { bytes, length } => PyArray1::from_vec(py, bytes)
            .reshape([points.nrows(), length])?
            .into_any(),
    };
    Ok((
        points.into_pyarray(py),
        descriptors,
        frames.into_pyarray(py),
        responses.into_pyarray(py),
    ))
}

/// Returns points and responses.
#[pyfunction]
fn find_corners<'py>(
    py: Python<'py>,
    image: Image<'py>,
    measure: &str,
    max_corners: usize,
    min_distance: f32,
    mask: Option<PyReadonlyArray2<'py, u8>>,
    threads: Option<usize>,
) -> PyResult<(Matrix<'py>, Matrix<'py>)> {
    let image = image.pixels()?;
    let area = make_detection_area(image, &mask)?;
    let measure = match measure {
        "harris" => Measure::Harris,
        "min_eigenvalue" => Measure::MinEigenvalue,
        _ => return Err(make_choice_error("measure", measure)),
    };
    let result = call::run(py, threads, None, |context| {
        corners::detect_strongest(context, image, &area, measure, max_corners, min_distance)
    })?;
    Ok((
        collect_rows(&result, |corner| corner.center).into_pyarray(py),
        collect_rows(&result, |corner| [corner.response]).into_pyarray(py),
    ))
}

/// Gaussian blur of a non-empty image; `sigma` is in pixels.
#[pyfunction]
fn blur<'py>(
    py: Python<'py>,
    image: Image<'py>,
    sigma: f32,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let pixels = image.pixels()?;
    let values = call::run(py, threads, None, |context| {
        let plane = image::blur(context, &pixels.to_plane(context)?, sigma)?;
        let rows: Vec<_> = (0..plane.height)
            .map(|y| &plane.row(y)[..plane.width])
            .collect();
        Ok(rows.concat())
    })?;
    PyArray1::from_vec(py, values).reshape([pixels.height, pixels.width])
}

/// Fills `output` from a gray or RGB `image`, whose sides are `factor` times as long.
#[pyfunction]
fn reduce_to_gray(
    py: Python<'_>,
    image: PyReadonlyArrayDyn<'_, u8>,
    factor: usize,
    mut output: PyReadwriteArray2<'_, u8>,
    threads: Option<usize>,
) -> PyResult<()> {
    let source = ByteImage {
        bytes: image.as_slice()?,
        width: image.shape().get(1).copied().unwrap_or(0),
        is_color: image.ndim() == 3,
    };
    let output = output.as_slice_mut()?;
    call::run(py, threads, None, |context| {
        image::reduce_to_gray(context, source, factor, output)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(reduce_to_gray, module)?)?;
    module.add_function(wrap_pyfunction!(extract, module)?)?;
    module.add_function(wrap_pyfunction!(blur, module)?)?;
    module.add_function(wrap_pyfunction!(warp::warp_image, module)?)?;
    module.add_function(wrap_pyfunction!(find_corners, module)?)
}
