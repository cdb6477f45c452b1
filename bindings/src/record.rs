//! The record of a fit, whose arrays are converted only when they are asked for.

use std::sync::Arc;

use hmmrs::Stop;
use hmmrs::file::{FitRecord, Start};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::convert::{Named, Plain, named};
use crate::error::invalid;
use crate::model::Vector;

#[pyclass(frozen, from_py_object, module = "hmmrs._hmmrs")]
#[derive(Clone)]
pub struct Record(pub Arc<FitRecord>);

/// The fields of `hmmrs.Restart`.
#[derive(IntoPyObject)]
struct Restart<'py> {
    score: f64,
    stop_reason: Plain<Stop>,
    history: Vector<'py>,
    parameters: Named<'py>,
    on_subsample: bool,
}

impl Record {
    fn winner(&self) -> PyResult<&Start> {
        self.0.starts.get(self.0.best).ok_or_else(|| invalid("the record has no best start"))
    }
}

#[pymethods]
impl Record {
    #[new]
    fn new(fields: Plain<FitRecord>) -> Self {
        Self(Arc::new(fields.0))
    }

    fn __getnewargs__(&self) -> (Plain<&FitRecord>,) {
        (Plain(&self.0),)
    }

    fn rescored(&self, log_likelihood: f64) -> Self {
        Self(Arc::new(FitRecord { log_likelihood, ..FitRecord::clone(&self.0) }))
    }

    fn restarts<'py>(&self, py: Python<'py>) -> Vec<Restart<'py>> {
        let convert = |start: &Start| Restart {
            score: start.log_likelihood,
            stop_reason: Plain(start.stop),
            history: PyArray1::from_slice(py, &start.history),
            parameters: named(py, start.parameters.clone()),
            on_subsample: start.on_subsample,
        };
        self.0.starts.iter().map(convert).collect()
    }

    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.0.log_likelihood
    }

    fn strengths<'py>(&self, py: Python<'py>) -> Named<'py> {
        named(py, self.0.strengths.clone())
    }

    #[getter]
    fn free_parameters(&self) -> usize {
        self.0.free_parameters
    }

    #[getter]
    fn column_means(&self) -> &[f64] {
        &self.0.column_means
    }

    /// The number that its statistics have for each state, if it has any.
    #[getter]
    fn memory_order(&self) -> Option<&[usize]> {
        self.0.memory.as_ref().map(hmmrs::Memory::order)
    }

    #[getter]
    fn column_sds(&self) -> Option<Vec<f64>> {
        self.0.memory.as_ref().map(hmmrs::Memory::column_sds)
    }

    #[getter]
    fn floors(&self) -> Option<Vec<f64>> {
        self.0.memory.as_ref().map(hmmrs::Memory::floors)
    }

    #[getter]
    fn rows_seen(&self) -> f64 {
        self.0.memory.as_ref().map_or(0.0, hmmrs::Memory::rows)
    }

    #[getter]
    fn has_spare_state(&self) -> bool {
        self.0.memory.as_ref().is_some_and(hmmrs::Memory::has_spare_state)
    }

    #[getter]
    fn best(&self) -> usize {
        self.0.best
    }

    #[getter]
    fn stop(&self) -> PyResult<Plain<Stop>> {
        Ok(Plain(self.winner()?.stop))
    }

    #[getter]
    fn history<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_slice(py, &self.winner()?.history))
    }
}
