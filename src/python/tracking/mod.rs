//! Bindings for tracking and template matching.

use numpy::{
    IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
};
use pyo3::prelude::*;

use super::call::run;
use super::images::Image;
use crate::image;
use crate::tracking::lucas_kanade::{self, Track};
use crate::tracking::template::{self, Channels, Method};
use crate::tracking::{boundaries, filter::Tap, pyramid};

type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

fn to_channels<'a>(image: &'a Image) -> PyResult<Channels<'a>> {
    let (samples, [count, height, width]) = image.samples()?;
    Ok(Channels {
        samples,
        count,
        width,
        height,
    })
}

#[pyfunction]
fn match_template(
    py: Python<'_>,
    image: Image,
    template: Image,
    mask: Option<PyReadonlyArray2<bool>>,
    normalized: bool,
    mut scores: PyReadwriteArray2<f32>,
    threads: Option<usize>,
) -> PyResult<()> {
    let (image, template, scores) = (
        to_channels(&image)?,
        to_channels(&template)?,
        scores.as_slice_mut()?,
    );
    let method = if normalized { Method::Ncc } else { Method::Ssd };
    let mask = mask.as_ref().map(|mask| mask.as_slice()).transpose()?;
    run(py, threads, None, |context| match mask {
        Some(mask) => {
            template::match_masked_template(context, &image, &template, mask, method, scores)
        }
        None => template::match_template(context, &image, &template, method, scores),
    })
}

#[pyclass(frozen)]
struct Pyramid(image::Pyramid);

#[pymethods]
impl Pyramid {
    #[new]
    fn new(
        py: Python<'_>,
        image: Image,
        levels: Option<usize>,
        kernels: Vec<Vec<Tap>>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let pixels = image.pixels()?;
        run(py, threads, None, |context| {
            pyramid::build(context, pixels, levels, &kernels)
        })
        .map(Self)
    }

    /// Tracks `points` from this image into `other`. Returns each [`Track`]'s
    /// `target` as `(N, 2)`, and its `uncertainty`, `coarse_residual` and `sharpness` as the rows
    /// of `(6, N)`.
    fn track_points<'py>(
        &self,
        other: &Self,
        points: PyReadonlyArray2<'py, f64>,
        guesses: PyReadonlyArray2<f64>,
        search_radii: PyReadonlyArray1<f64>,
        window_size: usize,
        threads: Option<usize>,
    ) -> PyResult<(Matrix<'py, f64>, Matrix<'py, f32>)> {
        let py = points.py();
        let levels = self.0.layers.len().min(other.0.layers.len());
        let layers = [&self.0.layers[..levels], &other.0.layers[..levels]];
        let guesses = guesses.as_slice()?.as_chunks().0;
        let points = points.as_slice()?.as_chunks().0;
        let mut tracks: Vec<Track> = (points.iter().zip(guesses).zip(search_radii.as_slice()?))
            .map(|((&point, &guess), &radius)| Track::new(point, guess, radius as f32))
            .collect();
        run(py, threads, None, |context| {
            lucas_kanade::track_points(context, layers, &mut tracks, window_size)
        })?;
        let targets: Vec<f64> = tracks.iter().flat_map(|track| track.target).collect();
        let mut statistics: Vec<f32> = tracks.iter().map(|track| track.uncertainty).collect();
        statistics.extend(tracks.iter().map(|track| track.coarse_residual));
        for direction in 0..4 {
            statistics.extend(tracks.iter().map(|track| track.sharpness[direction]));
        }
        Ok((
            targets.into_pyarray(py).reshape([tracks.len(), 2])?,
            statistics.into_pyarray(py).reshape([6, tracks.len()])?,
        ))
    }

    /// Corrects the `targets` of `points` in `other`, in place; a rejected one becomes NaN.
    fn resolve_boundaries(
        &self,
        other: &Self,
        points: PyReadonlyArray2<f64>,
        mut targets: PyReadwriteArray2<f64>,
        uncertainties: PyReadonlyArray1<f32>,
        window_size: usize,
        threads: Option<usize>,
    ) -> PyResult<()> {
        let layers = [&self.0.layers[..1], &other.0.layers[..1]];
        let (sources, uncertainties) =
            (points.as_slice()?.as_chunks().0, uncertainties.as_slice()?);
        let targets = targets.as_slice_mut()?.as_chunks_mut().0;
        run(points.py(), threads, None, |context| {
            boundaries::resolve_boundaries(
                context,
                layers,
                sources,
                targets,
                uncertainties,
                window_size,
            )
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(match_template, module)?)?;
    module.add_class::<Pyramid>()
}
