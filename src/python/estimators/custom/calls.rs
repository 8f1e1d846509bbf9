//! Calls into the user's class, cached so that nothing is fitted or evaluated twice.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::intern;
use pyo3::prelude::*;

use super::indices::{ModelId, Selection};
use crate::error::{Error, Result};

/// The overhead of a call is about that of this many residuals.
pub const RESIDUALS_PER_CALL: usize = 1024;
/// The cache's capacity: a few MB of minimal samples' models, and 32 MB of residuals.
const MAX_CACHED_MODELS: usize = 4096;
const MAX_CACHED_RESIDUALS: usize = 1 << 22;

fn compute_hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
struct Cache {
    /// By model: the minimal sample that recomputes it; empty for a model that is never evicted.
    samples: Vec<Vec<u32>>,
    models: HashMap<ModelId, Py<PyAny>>,
    /// By the hash of the inliers.
    refits: HashMap<u64, Option<ModelId>>,
    /// By model and by the hash of the selection.
    residuals: HashMap<(ModelId, u64), Arc<[f64]>>,
    residual_count: usize,
    exception: Option<PyErr>,
}

impl Cache {
    fn insert_sample(&mut self, sample: Vec<u32>) -> PyResult<ModelId> {
        let id = ModelId(self.samples.len().try_into()?);
        if self.samples.len().is_multiple_of(MAX_CACHED_MODELS) {
            (self.models).retain(|id, _| self.samples[id.0 as usize].is_empty());
        }
        self.samples.push(sample);
        Ok(id)
    }

    fn insert_model(&mut self, model: Py<PyAny>, sample: Vec<u32>) -> PyResult<ModelId> {
        let id = self.insert_sample(sample)?;
        self.models.insert(id, model);
        Ok(id)
    }
}

pub struct ModelCalls<'a> {
    /// Has `fit_model(indices)` and `compute_residuals(model, indices, target_indices)`.
    adapter: &'a Py<PyAny>,
    point_count: usize,
    /// For a small input: every data point, and that selection's hash.
    full_selection: Option<(Selection, u64)>,
    cache: Mutex<Cache>,
}

fn to_index_array<'py>(py: Python<'py>, indices: &[u32]) -> Bound<'py, PyArray1<isize>> {
    PyArray1::from_iter(py, indices.iter().map(|&index| index as isize))
}

impl<'a> ModelCalls<'a> {
    pub fn new(adapter: &'a Py<PyAny>, is_usable: &[bool], working_set_size: usize) -> Self {
        // Up to this count, one call for all data points costs less than several for subsets.
        let max_small_count = 2 * working_set_size.max(RESIDUALS_PER_CALL);
        // The user's code sees a usable data point in place of each unusable one.
        let select_all = |substitute: usize| {
            let get_index = |index: usize| if is_usable[index] { index } else { substitute } as u32;
            let selection = Selection {
                indices: (0..is_usable.len()).map(get_index).collect(),
                target_indices: None,
            };
            let hash = compute_hash(&selection);
            (selection, hash)
        };
        Self {
            adapter,
            point_count: is_usable.len(),
            full_selection: (is_usable.iter().position(|&flag| flag))
                .filter(|_| is_usable.len() <= max_small_count)
                .map(select_all),
            cache: Mutex::default(),
        }
    }

    pub fn insert_model(&self, model: Py<PyAny>) -> PyResult<ModelId> {
        self.cache.lock().unwrap().insert_model(model, Vec::new())
    }

    /// The user's exception, if one stopped the engine.
    pub fn take_exception(&self) -> Option<PyErr> {
        self.cache.lock().unwrap().exception.take()
    }

    pub fn get_model(&self, py: Python, id: ModelId) -> PyResult<Option<Py<PyAny>>> {
        self.get_or_recompute_model(py, &mut self.cache.lock().unwrap(), id)
    }

    /// An exception stops the engine, and is stored for [`Self::take_exception`].
    fn run_attached<T>(&self, task: impl FnOnce(Python, &mut Cache) -> PyResult<T>) -> Result<T> {
        let cache = &mut self.cache.lock().unwrap();
        Python::attach(|py| task(py, cache)).map_err(|error| {
            cache.exception = Some(error);
            Error::Interrupted
        })
    }

    fn fit_model(&self, py: Python, indices: &[u32]) -> PyResult<Option<Py<PyAny>>> {
        let model = (self.adapter).call_method1(
            py,
            intern!(py, "fit_model"),
            (to_index_array(py, indices),),
        )?;
        Ok((!model.is_none(py)).then_some(model))
    }

    fn get_or_recompute_model(
        &self,
        py: Python,
        cache: &mut Cache,
        id: ModelId,
    ) -> PyResult<Option<Py<PyAny>>> {
        if !cache.models.contains_key(&id)
            && let Some(model) = self.fit_model(py, &cache.samples[id.0 as usize])?
        {
            cache.models.insert(id, model);
        }
        Ok(cache.models.get(&id).map(|model| model.clone_ref(py)))
    }

    pub fn solve_sample(&self, sample: Vec<u32>) -> Result<Option<ModelId>> {
        self.run_attached(|py, cache| {
            let model = self.fit_model(py, &sample)?;
            model
                .map(|model| cache.insert_model(model, sample))
                .transpose()
        })
    }

    /// The id of the sample's model, which is fitted only if it is evaluated.
    pub fn defer_sample(&self, sample: Vec<u32>) -> Result<ModelId> {
        self.run_attached(|_, cache| cache.insert_sample(sample))
    }

    pub fn refit_inliers(&self, inliers: &[u32]) -> Result<Option<ModelId>> {
        self.run_attached(|py, cache| {
            let hash = compute_hash(&inliers);
            if !cache.refits.contains_key(&hash) {
                let model = self.fit_model(py, inliers)?;
                let id = model
                    .map(|model| cache.insert_model(model, Vec::new()))
                    .transpose()?;
                cache.refits.insert(hash, id);
            }
            Ok(cache.refits[&hash])
        })
    }

    pub fn is_minimal_model(&self, id: ModelId) -> bool {
        !self.cache.lock().unwrap().samples[id.0 as usize].is_empty()
    }

    pub fn is_input_small(&self) -> bool {
        self.full_selection.is_some()
    }

    /// In the caller's unit, from a call for these data points alone.
    pub fn compute_subset_residuals(
        &self,
        id: ModelId,
        selection: &Selection,
    ) -> Result<Arc<[f64]>> {
        self.get_or_compute_residuals(id, selection, compute_hash(selection))
    }

    /// Likewise, for a model that will be evaluated again.
    pub fn compute_residuals(&self, id: ModelId, selection: &Selection) -> Result<Arc<[f64]>> {
        match &self.full_selection {
            _ if selection.indices.is_empty() => Ok(Arc::default()),
            Some((full_selection, hash)) if selection.target_indices.is_none() => {
                let residuals = self.get_or_compute_residuals(id, full_selection, *hash)?;
                Ok((selection
                    .indices
                    .iter()
                    .map(|&index| residuals[index as usize]))
                .collect())
            }
            _ => self.compute_subset_residuals(id, selection),
        }
    }

    fn get_or_compute_residuals(
        &self,
        id: ModelId,
        selection: &Selection,
        hash: u64,
    ) -> Result<Arc<[f64]>> {
        if let Some(cached) = self.cache.lock().unwrap().residuals.get(&(id, hash)) {
            return Ok(cached.clone());
        }
        self.run_attached(|py, cache| {
            if cache.residual_count > MAX_CACHED_RESIDUALS {
                (cache.residuals, cache.residual_count) = Default::default();
            }
            let is_every_point = (selection.indices.iter().copied()).eq(0..self.point_count as u32);
            let arguments = (
                self.get_or_recompute_model(py, cache, id)?,
                (!is_every_point).then(|| to_index_array(py, &selection.indices)),
                (selection.target_indices.as_ref()).map(|indices| to_index_array(py, indices)),
            );
            let values = (self.adapter.bind(py))
                .call_method1(intern!(py, "compute_residuals"), arguments)?;
            let values: PyReadonlyArray1<f64> = values.extract()?;
            // `min` turns NaN into infinity.
            let get_magnitude = |value: &f64| value.abs().min(f64::INFINITY);
            let residuals: Arc<[f64]> = values.as_slice()?.iter().map(get_magnitude).collect();
            cache.residuals.insert((id, hash), residuals.clone());
            cache.residual_count += residuals.len();
            Ok(residuals)
        })
    }
}
