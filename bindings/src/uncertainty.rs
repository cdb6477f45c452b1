//! Standard errors and intervals.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use crate::call::Call;
use crate::convert::{Named, named};
use crate::error::exception;

#[pyclass(frozen, module = "hmmrs._hmmrs")]
pub struct Uncertainty(pub hmmrs::Uncertainty);

#[pymethods]
impl Uncertainty {
    fn standard_errors<'py>(&self, py: Python<'py>) -> (Named<'py>, Vec<String>) {
        let found = self.0.standard_errors();
        (named(py, found.errors), found.reasons)
    }

    fn intervals<'py>(&self, py: Python<'py>, level: f64) -> PyResult<Named<'py>> {
        Ok(named(py, self.0.intervals(level).map_err(exception)?))
    }

    fn intervals_at<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        level: f64,
        at: PyReadonlyArray2<f64>,
        order: Vec<usize>,
    ) -> PyResult<Named<'py>> {
        let at = (at.as_array(), &order[..]);
        Ok(named(py, call.run(py, |runtime| self.0.intervals_at(level, at, runtime))?))
    }
}
