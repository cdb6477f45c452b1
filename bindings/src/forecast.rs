//! A forecast, whose parts are worked out when they are asked for.

use numpy::{IntoPyArray, PyArray3};
use pyo3::prelude::*;

use crate::call::Call;
use crate::convert::{pack, unpack};
use crate::error::exception;
use crate::model::{Matrix, Model, Vector};

#[pyclass(frozen, module = "hmmrs._hmmrs")]
pub struct Forecast(pub hmmrs::Forecast);

#[pymethods]
impl Forecast {
    #[new]
    fn new(model: &Model, steps: usize, state: &[u8]) -> PyResult<Self> {
        hmmrs::Forecast::from_parts(&model.0, steps, unpack(state)?).map(Self).map_err(exception)
    }

    fn __getnewargs__(&self) -> PyResult<(Model, usize, Vec<u8>)> {
        let (model, steps, state) = self.0.parts();
        Ok((Model(model.clone()), steps, pack(&state)?))
    }

    fn states<'py>(&self, py: Python<'py>, call: Call) -> PyResult<Matrix<'py>> {
        Ok(call.run(py, |runtime| self.0.states(runtime))?.into_pyarray(py))
    }

    fn reached<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        states: Vec<usize>,
    ) -> PyResult<Vector<'py>> {
        Ok(call.run(py, |runtime| self.0.reached(&states, runtime))?.into_pyarray(py))
    }

    fn symbols<'py>(&self, py: Python<'py>, call: Call, part: usize) -> PyResult<Matrix<'py>> {
        Ok(call.run(py, |runtime| self.0.symbols(part, runtime))?.into_pyarray(py))
    }

    fn mean<'py>(&self, py: Python<'py>, call: Call) -> PyResult<Matrix<'py>> {
        Ok(call.run(py, |runtime| self.0.mean(runtime))?.into_pyarray(py))
    }

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        levels: Vec<f64>,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        Ok(call.run(py, |runtime| self.0.quantiles(&levels, runtime))?.into_pyarray(py))
    }
}
