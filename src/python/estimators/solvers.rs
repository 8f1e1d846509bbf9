//! The solvers, one problem at a time.

use numpy::ndarray::ArrayView2;
use numpy::{PyArray2, PyReadonlyArray2, PyUntypedArrayMethods, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::solvers::direct::{Points, Solution, poses, projective, shapes, transforms};

#[pyclass(frozen, from_py_object, rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(Clone, Copy)]
pub enum Solver {
    FourPointHomography,
    SevenPointFundamental,
    FivePointEssential,
    P3p,
    P5pf,
    Homography,
    GeometricHomography,
    Fundamental,
    Essential,
    Affine,
    Similarity,
    Rigid,
    Line,
    Plane,
    Sphere,
}

impl Solver {
    fn find_solutions(self, x1: Points, x2: Points) -> Vec<Solution> {
        let single = match self {
            Self::SevenPointFundamental => return projective::solve_fundamental_7point(x1, x2),
            Self::FivePointEssential => return poses::solve_essential_5point(x1, x2),
            Self::P3p => return poses::solve_p3p(x1, x2),
            Self::P5pf => return poses::solve_p5pf(x1, x2).unwrap_or_default(),
            Self::FourPointHomography => projective::solve_homography_4point(x1, x2),
            Self::Homography => projective::fit_homography(x1, x2),
            Self::GeometricHomography => projective::fit_geometric_homography(x1, x2),
            Self::Fundamental => projective::fit_fundamental(x1, x2),
            Self::Essential => projective::fit_essential(x1, x2),
            Self::Affine => transforms::fit_affine(x1, x2),
            Self::Similarity => transforms::fit_procrustes(x1, x2, true),
            Self::Rigid => transforms::fit_procrustes(x1, x2, false),
            Self::Line => shapes::fit_line(x1),
            Self::Plane => shapes::fit_plane(x1),
            Self::Sphere => shapes::fit_sphere(x1),
        };
        single.into_iter().collect()
    }
}

fn as_points<'a>(array: &'a PyReadonlyArray2<f64>) -> PyResult<Points<'a>> {
    match *array.shape() {
        [count, dimensions @ (2 | 3)] if count > 0 => Ok(Points {
            values: array.as_slice()?,
            dimensions,
        }),
        ref shape => Err(PyValueError::new_err(format!(
            "expected points of shape (N, 2) or (N, 3) with N > 0, got {shape:?}"
        ))),
    }
}

/// Every solution for one point set, or for two with one row per correspondence. The Python layer
/// checks the number of rows.
#[pyfunction]
#[pyo3(signature = (solver, first, second = None))]
pub fn solve<'py>(
    py: Python<'py>,
    solver: Solver,
    first: PyReadonlyArray2<f64>,
    second: Option<PyReadonlyArray2<f64>>,
) -> PyResult<Vec<Bound<'py, PyArray2<f64>>>> {
    let second = as_points(second.as_ref().unwrap_or(&first))?;
    let first = as_points(&first)?;
    let convert = |solution: &Solution| {
        let row_count = solution.entries.len() / solution.column_count;
        ArrayView2::from_shape((row_count, solution.column_count), &solution.entries)
            .expect("a solution has whole rows")
            .to_pyarray(py)
    };
    let solutions = py.detach(|| solver.find_solutions(first, second));
    Ok(solutions.iter().map(convert).collect())
}
