//! k-means and vocabularies.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::checksummed_array::ChecksummedArray;
use crate::python::call;
use crate::python::matching::descriptors::DescriptorArray;
use crate::retrieval::{
    self, ByteScale, Centers, HammingEmbedding, Initialization, NO_WORD, Tree, TreeShape,
};
use crate::runtime::Random;

pub type FlatArray<'py, T> = Bound<'py, PyArray1<T>>;

pub fn zip_postings(
    words: &PyReadonlyArray1<u32>,
    signatures: &PyReadonlyArray1<u64>,
) -> PyResult<Vec<(u32, u64)>> {
    let words = words.as_slice()?.iter().copied();
    Ok(words.zip(signatures.as_slice()?.iter().copied()).collect())
}

/// `options` is `(k, iterations, seed)`; `initial_centers` replaces k-means++. The centers are
/// returned flattened.
#[pyfunction]
fn kmeans<'py>(
    py: Python<'py>,
    descriptors: DescriptorArray<'py>,
    metric: &str,
    options: (usize, usize, u64),
    initial_centers: Option<DescriptorArray<'py>>,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, FlatArray<'py, u32>)> {
    let (view, (k, iterations, seed)) = (descriptors.view(metric)?, options);
    let initial_centers = initial_centers
        .as_ref()
        .map(|initial_centers| initial_centers.view(metric))
        .transpose()?;
    let clusters = call::run(py, threads, progress.as_ref(), |context| {
        let centers = initial_centers
            .map(|initial_centers| initial_centers.to_descriptors())
            .transpose()?;
        let initialization = centers.as_ref().map_or(
            Initialization::KMeansPlusPlus(k, Random::new(seed, 0)),
            Initialization::Explicit,
        );
        retrieval::kmeans(context, &view.to_descriptors()?, initialization, iterations)
    })?;
    let centers = match clusters.centers {
        Centers::Bytes(values) => values.into_pyarray(py).into_any(),
        Centers::F32(values) => values.into_pyarray(py).into_any(),
        Centers::F64(values) => values.into_pyarray(py).into_any(),
    };
    Ok((centers, clusters.labels.into_pyarray(py)))
}

/// The lowest and the highest values by dimension, without the `trim_count` most extreme.
#[pyfunction]
fn find_trimmed_range(
    py: Python<'_>,
    descriptors: DescriptorArray<'_>,
    trim_count: usize,
    threads: Option<usize>,
) -> PyResult<[Vec<f64>; 2]> {
    let view = descriptors.view("l2")?;
    call::run(py, threads, None, |context| {
        retrieval::find_trimmed_range(context, &view.to_descriptors()?, trim_count)
    })
}

/// The bytes of the finite rows of all `sets`, flat.
#[pyfunction]
fn scale_to_bytes<'py>(
    py: Python<'py>,
    sets: Vec<DescriptorArray<'py>>,
    metric: &str,
    scale: (Vec<f64>, f64),
    threads: Option<usize>,
) -> PyResult<FlatArray<'py, u8>> {
    let views = sets.iter().map(|set| set.view(metric));
    let views = views.collect::<PyResult<Vec<_>>>()?;
    let (offsets, gain) = scale;
    let bytes = call::run(py, threads, None, |context| {
        let sets = context.map(views.len(), |set| views[set].to_descriptors())?;
        ByteScale { offsets, gain }.convert_finite_rows(context, &sets)
    })?;
    Ok(bytes.into_pyarray(py))
}

/// `shape` is `(branching, depth, rows_per_word)`. The centers and links are returned flattened.
#[pyfunction]
fn train_tree<'py>(
    py: Python<'py>,
    descriptors: DescriptorArray<'py>,
    metric: &str,
    shape: (usize, usize, usize),
    seed: u64,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(FlatArray<'py, u8>, FlatArray<'py, u32>)> {
    let (view, (branching, depth, rows_per_word)) = (descriptors.view(metric)?, shape);
    let shape = TreeShape {
        branching,
        depth,
        rows_per_word,
    };
    let tree = call::run(py, threads, progress.as_ref(), |context| {
        retrieval::train_tree(context, &view.to_descriptors()?, shape, seed)
    })?;
    Ok((
        tree.centers.into_pyarray(py),
        tree.links.into_flattened().into_pyarray(py),
    ))
}

#[pyclass(frozen)]
pub struct Vocabulary {
    pub core: retrieval::Vocabulary,
    pub metric: String,
}

#[pymethods]
impl Vocabulary {
    /// `arrays` is `[centers, links, projection]`.
    #[new]
    fn new(
        arrays: [PyRef<'_, ChecksummedArray>; 3],
        dimension: usize,
        metric: String,
        scale: Option<(Vec<f64>, f64)>,
        beam_width: usize,
    ) -> PyResult<Self> {
        let [centers, links, projection] = arrays.map(|array| array.0.clone());
        let tree = Tree::new(centers, links, dimension, metric == "hamming")?;
        let core = retrieval::Vocabulary {
            embedding: HammingEmbedding::new(projection, &tree)?,
            tree,
            scale: scale.map(|(offsets, gain)| ByteScale { offsets, gain }),
            beam_width,
        };
        Ok(Self { core, metric })
    }

    #[getter]
    fn value_count(&self) -> usize {
        self.core.value_count()
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.core.word_count()
    }

    /// `descriptors` in the representation that `reconstruct` returns, flat.
    fn convert_to_bytes<'py>(
        &self,
        py: Python<'py>,
        descriptors: DescriptorArray<'py>,
    ) -> PyResult<FlatArray<'py, u8>> {
        let view = descriptors.view(&self.metric)?;
        let rows = call::run(py, Some(1), None, |context| {
            self.core
                .convert_to_bytes(context.level(), &view.to_descriptors()?)
        })?;
        Ok(rows.into_pyarray(py))
    }

    /// The approximate descriptor of each posting, flat.
    fn reconstruct<'py>(
        &self,
        py: Python<'py>,
        words: PyReadonlyArray1<'py, u32>,
        signatures: PyReadonlyArray1<'py, u64>,
        residual_norm: f32,
    ) -> PyResult<FlatArray<'py, u8>> {
        let postings = zip_postings(&words, &signatures)?;
        let rows = call::run(py, Some(1), None, |context| {
            self.core
                .reconstruct(context.level(), &postings, residual_norm)
        })?;
        Ok(rows.into_pyarray(py))
    }

    /// Each row's word and, if `with_signatures`, its signature.
    fn assign<'py>(
        &self,
        py: Python<'py>,
        descriptors: DescriptorArray<'py>,
        with_signatures: bool,
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(FlatArray<'py, u32>, FlatArray<'py, u64>)> {
        let view = descriptors.view(&self.metric)?;
        let assignments = call::run(py, threads, progress.as_ref(), |context| {
            self.core
                .assign(context, &view.to_descriptors()?, 1, with_signatures)
        })?;
        Ok((
            PyArray1::from_iter(py, assignments.iter().map(|assignment| assignment.word)),
            PyArray1::from_iter(
                py,
                assignments
                    .iter()
                    .map(|assignment| assignment.signature.signs),
            ),
        ))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NO_WORD", NO_WORD)?;
    module.add("MAX_DIMENSION", retrieval::MAX_DIMENSION)?;
    module.add_class::<Vocabulary>()?;
    module.add_function(wrap_pyfunction!(kmeans, module)?)?;
    module.add_function(wrap_pyfunction!(find_trimmed_range, module)?)?;
    module.add_function(wrap_pyfunction!(scale_to_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(train_tree, module)?)
}
