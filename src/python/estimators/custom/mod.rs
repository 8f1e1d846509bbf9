//! A model written in Python, on the same engine.
//!
//! To the engine, a model's parameters are its id, and a data point holds the caller's index. Calls
//! into Python dominate the time, so every file here serves to make fewer of them.

mod density;
mod frames;
mod indices;

mod random;

mod calls;

mod refits;

mod redundant_samples;

mod estimator;

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::as_point_sets;
use super::result::Estimate;
use super::settings::Settings;
use crate::estimation;
use crate::python::call::run;
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::PointSet;
use crate::ransac::{
    DataKind, Method, ModelProperties, Options, PointSetLayout, Tuning, config, run_pipeline,
};
use calls::ModelCalls;
use estimator::CustomEstimator;
use indices::{EncodedIndex, ModelId};

/// A subsample finds a majority's model and measures its noise. At 80% of inliers, this one has twice
/// `CONFIG.normality_sample_size`; with fewer, chance often starts a long search for a finer scale.
const MAJORITY_WORKING_SET_SIZE: usize = 640;

/// What the Python layer has measured of the model's residuals; see [`ModelProperties`].
#[derive(FromPyObject)]
pub struct Calibration<'py> {
    sample_size: usize,
    residual_dimensions: usize,
    alpha0: f64,
    residual_unit: f64,
    initial_threshold: f64,
    grid_step: f64,
    /// Whether the first of `models` is near most data points.
    has_majority: bool,
    is_usable: PyReadonlyArray1<'py, bool>,
    /// The two normalized point sets of a model of correspondences, or the one of a shape; otherwise
    /// none.
    point_sets: Vec<PyReadonlyArray2<'py, f64>>,
    /// The models of a few samples, of which the first is of dense data points.
    models: Vec<Py<PyAny>>,
    /// Except for correspondences: each data point's values, if they are few enough to rank by density.
    positions: Option<PyReadonlyArray2<'py, f64>>,
}

impl Calibration<'_> {
    fn select_working_set_size(&self) -> usize {
        let refit_size = CONFIG.final_points_per_unknown * self.sample_size;
        match self.has_majority {
            true => MAJORITY_WORKING_SET_SIZE.max(2 * refit_size),
            false => CONFIG.working_set_size,
        }
    }

    fn make_properties(&self, point_sets: &[PointSet]) -> ModelProperties {
        let dimensions = [0, 1].map(|set| point_sets.get(set).map(|set| set.dimensions));
        let make_layout = |first_column, dimensions: usize| {
            let min_affine_rank = dimensions.min(1).min(self.sample_size - 1);
            PointSetLayout::new(first_column, dimensions, min_affine_rank)
        };
        let source = make_layout(0, dimensions[0].unwrap_or(0));
        let target_column = source.dimensions + EncodedIndex::WIDTH;
        ModelProperties {
            data_kind: match dimensions {
                [Some(2), Some(2)] => DataKind::Matches2d,
                [Some(3), Some(2)] => DataKind::Matches2d3d,
                [_, Some(_)] => DataKind::Matches3d,
                [_, None] => DataKind::Points,
            },
            sample_size: self.sample_size,
            mean_solutions: 1.0,
            grid_step: self.grid_step,
            aspect_ratio: 1.0,
            min_noise: config::MIN_NOISE,
            parameter_count: EncodedIndex::WIDTH,
            degrees_of_freedom: self.sample_size * self.residual_dimensions,
            residual_dimensions: self.residual_dimensions,
            alpha0: self.alpha0,
            source,
            target: dimensions[1].map(|dimensions| make_layout(target_column, dimensions)),
            residual_unit: self.residual_unit,
            tuning: Tuning {
                initial_threshold: self.initial_threshold,
                working_set_size: self.select_working_set_size(),
                ..config::get_custom_tuning()
            },
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<random::Generator>()?;
    module.add_function(wrap_pyfunction!(frames::measure_columns, module)?)?;
    module.add_function(wrap_pyfunction!(fit_custom, module)?)
}

/// Returns the estimate, and the user's model if the status is "ok".
#[pyfunction]
fn fit_custom<'py>(
    py: Python<'py>,
    adapter: Py<PyAny>,
    calibration: Calibration<'py>,
    initial: Option<Py<PyAny>>,
    settings: Settings<'py>,
) -> PyResult<(Estimate, Option<Py<PyAny>>)> {
    let point_sets = as_point_sets(&calibration.point_sets)?;
    let is_usable = calibration.is_usable.as_slice()?;
    let calls = ModelCalls::new(&adapter, is_usable, calibration.select_working_set_size());
    let initial = initial.map(|model| calls.insert_model(model)).transpose()?;
    let calibration_models: Vec<ModelId> = (calibration.models.iter())
        .map(|model| calls.insert_model(model.clone_ref(py)))
        .collect::<PyResult<_>>()?;
    let initial = initial.map(ModelId::to_parameters);
    let options = Options {
        initial: initial.as_ref().map(|parameters| &parameters[..]),
        ..settings.to_options()?
    };
    let default_threshold = calibration.initial_threshold * calibration.residual_unit;
    let estimator = CustomEstimator {
        calls,
        properties: calibration.make_properties(&point_sets),
        is_usable,
        point_sets,
        positions: as_point_sets(calibration.positions.as_slice())?.pop(),
        has_majority: calibration.has_majority,
        calibration_models: calibration_models.into(),
        refit_history: Default::default(),
        sample_count: Default::default(),
        initial_threshold: options.threshold.unwrap_or(default_threshold),
        majority: (options.method == Method::Auto).then(Default::default),
        working_table: Default::default(),
    };
    let fit = run(py, Some(1), settings.report.as_ref(), |context| {
        run_pipeline(context, &estimator, &options)
    });
    let fit = estimator.calls.take_exception().map_or(fit, Err)?;
    let model = match fit.model.is_empty() {
        true => None,
        false => (estimator.calls).get_model(py, ModelId::from_parameters(&fit.model))?,
    };
    Ok((
        Estimate::new(py, estimation::Estimate::from_fit(fit))?,
        model,
    ))
}
