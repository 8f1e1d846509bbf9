//! Segments of an index, and searching them.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::checksummed_array::ChecksummedArray;
use super::vocabulary::{FlatArray, Vocabulary, zip_postings};
use crate::python::call;
use crate::python::matching::descriptors::DescriptorArray;
use crate::retrieval::{
    self, Hit, IndexSearcher, JoinOptions, NewImages, Query, SearchResult, SegmentArrays,
    SegmentList, SegmentView,
};

#[pyclass(frozen)]
struct Segment(retrieval::Segment);

#[pymethods]
impl Segment {
    #[new]
    fn new(arrays: &Bound<'_, PyDict>) -> PyResult<Self> {
        let array = |name: &str| -> PyResult<_> {
            Ok(arrays
                .as_any()
                .get_item(name)?
                .cast::<ChecksummedArray>()?
                .get()
                .0
                .clone())
        };
        Ok(Self(retrieval::Segment {
            words: array("words")?,
            starts: array("starts")?,
            images: array("images")?,
            signatures: array("signatures")?,
            points: array("points")?,
            weights: array("weights")?,
            names: array("names")?,
            name_starts: array("name_starts")?,
            name_order: array("name_order")?,
            extents: arrays
                .contains("extents")?
                .then(|| array("extents"))
                .transpose()?,
            derived_extents: Default::default(),
            lists_by_word: Default::default(),
        }))
    }

    fn find_image(&self, name: &[u8]) -> PyResult<Option<usize>> {
        Ok(self.0.find_image(name)?)
    }

    /// The postings of the images `start..end`: where each image's start, and their words,
    /// signatures and flat points.
    #[expect(clippy::type_complexity)]
    fn read_images<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        end: usize,
    ) -> PyResult<(
        Vec<usize>,
        FlatArray<'py, u32>,
        FlatArray<'py, u64>,
        FlatArray<'py, f32>,
    )> {
        let postings = call::run(py, Some(1), None, |context| {
            self.0.read_images(context, start..end)
        })?;
        Ok((
            postings.starts,
            postings.words.into_pyarray(py),
            postings.signatures.into_pyarray(py),
            postings.points.into_flattened().into_pyarray(py),
        ))
    }

    fn get_names(&self) -> PyResult<Vec<&[u8]>> {
        (0..self.0.image_count())
            .map(|image| Ok(self.0.get_name(image)?))
            .collect()
    }
}

/// Each segment, with a byte for each image that says whether it was removed.
type SegmentViews<'py> = Vec<(Bound<'py, Segment>, Bound<'py, PyBytes>)>;

fn to_core_views<'a>(views: &'a SegmentViews<'_>) -> Vec<SegmentView<'a>> {
    let to_view = |(segment, removed): &'a (Bound<Segment>, Bound<PyBytes>)| SegmentView {
        segment: &segment.get().0,
        removed: removed.as_bytes(),
    };
    views.iter().map(to_view).collect()
}

fn to_array_dict(py: Python<'_>, arrays: SegmentArrays) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("words", arrays.words.into_pyarray(py))?;
    dict.set_item("starts", arrays.starts.into_pyarray(py))?;
    dict.set_item("images", arrays.images.into_pyarray(py))?;
    dict.set_item("signatures", arrays.signatures.into_pyarray(py))?;
    dict.set_item("points", arrays.points.into_flattened().into_pyarray(py))?;
    dict.set_item("weights", arrays.weights.into_pyarray(py))?;
    dict.set_item("names", arrays.names.into_pyarray(py))?;
    dict.set_item("name_starts", arrays.name_starts.into_pyarray(py))?;
    dict.set_item("name_order", arrays.name_order.into_pyarray(py))?;
    let extents = arrays.extents.into_flattened().into_flattened();
    dict.set_item("extents", extents.into_pyarray(py))?;
    Ok(dict)
}

/// `geometry` is the flat points, and each image's size.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn build_segment<'py>(
    py: Python<'py>,
    word_count: usize,
    names: Vec<Vec<u8>>,
    counts: Vec<usize>,
    words: PyReadonlyArray1<'py, u32>,
    signatures: PyReadonlyArray1<'py, u64>,
    geometry: (PyReadonlyArray1<'py, f32>, Vec<[f32; 2]>),
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyDict>> {
    let (points, sizes) = geometry;
    let new_images = NewImages {
        names: &names,
        counts: &counts,
        words: words.as_slice()?,
        signatures: signatures.as_slice()?,
        points: points.as_slice()?.as_chunks().0,
        sizes: &sizes,
    };
    to_array_dict(
        py,
        call::run(py, threads, None, |context| {
            SegmentArrays::build(context, word_count, &new_images)
        })?,
    )
}

#[pyfunction]
fn merge_segments<'py>(
    py: Python<'py>,
    word_count: usize,
    views: SegmentViews<'py>,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyDict>> {
    let views = to_core_views(&views);
    to_array_dict(
        py,
        call::run(py, threads, None, |context| {
            SegmentArrays::merge(context, word_count, &views)
        })?,
    )
}

/// The name and the score; and, for a detailed hit, a flat row of feature, x, y and score for each
/// correspondence, with the stored image's area.
type PyHit<'py> = (Vec<u8>, f32, Option<(FlatArray<'py, f64>, f32)>);

fn to_python_hit(py: Python<'_>, hit: Hit) -> PyHit<'_> {
    let details = hit.details.map(|(correspondences, area)| {
        let rows = correspondences.iter().flat_map(|correspondence| {
            let [x, y] = correspondence.point.map(f64::from);
            [
                correspondence.feature.into(),
                x,
                y,
                correspondence.score.into(),
            ]
        });
        (rows.collect::<Vec<_>>().into_pyarray(py), area)
    });
    (hit.name, hit.score, details)
}

/// The fields of `SearchResult`.
type PySearchResult<'py> = (Vec<PyHit<'py>>, FlatArray<'py, bool>, f32);

/// Descriptors, their responses, their flat points, and the names to exclude.
type PyQuery<'py> = (
    DescriptorArray<'py>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f32>,
    Vec<Vec<u8>>,
);

/// `counts` is the maximum number of hits, and the number of hits that get correspondences.
#[pyfunction]
fn search<'py>(
    py: Python<'py>,
    vocabulary: &Vocabulary,
    views: SegmentViews<'py>,
    queries: Vec<PyQuery<'py>>,
    counts: (std::num::NonZeroUsize, usize),
    threads: Option<usize>,
) -> PyResult<Vec<PySearchResult<'py>>> {
    let views = to_core_views(&views);
    let inputs = queries.iter().map(|(array, responses, points, excluded)| {
        let (responses, points) = (responses.as_slice()?, points.as_slice()?.as_chunks().0);
        Ok((array.view(&vocabulary.metric)?, responses, points, excluded))
    });
    let inputs = inputs.collect::<PyResult<Vec<_>>>()?;
    let results = call::run(py, threads, None, |context| {
        let searcher = IndexSearcher::new(&vocabulary.core, &views);
        context.map(inputs.len(), |index| {
            let (view, responses, points, excluded) = inputs[index];
            let query = Query {
                descriptors: &view.to_descriptors()?,
                responses,
                points,
                max_hits: counts.0.get(),
                detailed_count: counts.1,
                excluded,
            };
            searcher.search(&context.serial_if(inputs.len() > 1), &query)
        })
    })?;
    let convert = |result: SearchResult| {
        let hits = result.hits.into_iter().map(|hit| to_python_hit(py, hit));
        (
            hits.collect(),
            result.is_masked.into_pyarray(py),
            result.residual_norm,
        )
    };
    Ok(results.into_iter().map(convert).collect())
}

/// A flat row of feature, image, x, y and distance for each match. `limits` has the fields of
/// `JoinOptions`.
#[pyfunction]
fn match_postings<'py>(
    py: Python<'py>,
    views: SegmentViews<'py>,
    words: PyReadonlyArray1<'py, u32>,
    signatures: PyReadonlyArray1<'py, u64>,
    limits: (usize, u32, usize),
) -> PyResult<FlatArray<'py, f64>> {
    let (views, features) = (to_core_views(&views), zip_postings(&words, &signatures)?);
    let options = JoinOptions {
        image_limit: limits.0,
        max_distance: limits.1,
        max_images_per_feature: limits.2,
    };
    let matches = call::run(py, Some(1), None, |context| {
        retrieval::match_postings(context, &SegmentList::new(&views), &features, &options)
    })?;
    let rows = matches.iter().flat_map(|m| {
        let [x, y] = m.point.map(f64::from);
        [m.feature as f64, m.image as f64, x, y, m.distance.into()]
    });
    Ok(rows.collect::<Vec<_>>().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_SEGMENT_IMAGES", retrieval::MAX_SEGMENT_IMAGES)?;
    module.add_class::<Segment>()?;
    module.add_function(wrap_pyfunction!(build_segment, module)?)?;
    module.add_function(wrap_pyfunction!(merge_segments, module)?)?;
    module.add_function(wrap_pyfunction!(match_postings, module)?)?;
    module.add_function(wrap_pyfunction!(search, module)?)
}
