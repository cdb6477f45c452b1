//! Densities from Python: the calls that a fit makes for them, and the questions that serve them.

use hmmrs::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::intern;
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::call::{Call, Raised};
use crate::convert::filled;
use crate::model::{Matrix, Model, Rows};

/// An object with the methods of [`hmmrs::Outside`].
pub struct Outside<'a> {
    pub object: &'a Py<PyAny>,
    pub raised: &'a Raised,
}

fn values(found: Bound<PyAny>) -> PyResult<Vec<f64>> {
    Ok(found.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec())
}

impl hmmrs::Outside for Outside<'_> {
    fn start(
        &self,
        part: usize,
        rows: Array2<f64>,
        weights: Array2<f64>,
    ) -> hmmrs::Result<Option<Vec<f64>>> {
        self.raised.attach(|py| {
            let arguments = (part, rows.into_pyarray(py), weights.into_pyarray(py));
            let found = self.object.bind(py).call_method1(intern!(py, "start"), arguments)?;
            (!found.is_none()).then(|| values(found)).transpose()
        })
    }

    fn keep(&self, part: usize, rows: Array2<f64>) -> hmmrs::Result<usize> {
        self.raised.attach(|py| {
            let arguments = (part, rows.into_pyarray(py));
            self.object.bind(py).call_method1(intern!(py, "keep"), arguments)?.extract()
        })
    }

    fn log_densities(&self, rows: usize, values: &[f64]) -> hmmrs::Result<Option<Array2<f64>>> {
        self.raised.attach(|py| {
            let arguments = (rows, PyArray1::from_slice(py, values));
            let found =
                self.object.bind(py).call_method1(intern!(py, "log_densities"), arguments)?;
            let logs: Option<PyReadonlyArray2<f64>> = found.extract()?;
            Ok(logs.map(|logs| logs.as_array().to_owned()))
        })
    }

    fn update(&self, rows: usize, old: &[f64], weights: Array2<f64>) -> hmmrs::Result<Vec<f64>> {
        self.raised.attach(|py| {
            let arguments = (rows, PyArray1::from_slice(py, old), weights.into_pyarray(py));
            values(self.object.bind(py).call_method1(intern!(py, "update"), arguments)?)
        })
    }
}

#[pyfunction]
pub fn log_densities<'py>(
    model: &Bound<'py, Model>,
    batch: Batch,
    call: Call,
) -> PyResult<Rows<'py>> {
    let (py, Model(model), data) = (model.py(), model.get(), batch.data()?);
    let fill =
        |out: &mut [f64]| call.run(py, |runtime| model.log_densities_into(&data, runtime, out));
    Ok(filled(py, (data.rows(), model.states()), fill)?.1)
}

/// The log-likelihood, the posteriors and the expected transitions.
#[pyfunction]
pub fn expect<'py>(
    model: &Bound<'py, Model>,
    batch: Batch,
    call: Call,
) -> PyResult<(f64, Rows<'py>, Matrix<'py>)> {
    let (py, Model(model), data) = (model.py(), model.get(), batch.data()?);
    let fill = |out: &mut [f64]| call.run(py, |runtime| model.expect_into(&data, runtime, out));
    let ((score, counts), posteriors) = filled(py, (data.rows(), model.states()), fill)?;
    Ok((score, posteriors, counts.into_pyarray(py)))
}

/// The expected transitions into each row, and then zeros for one row more.
#[pyfunction]
pub fn moves<'py>(model: &Bound<'py, Model>, batch: Batch, call: Call) -> PyResult<Rows<'py>> {
    let (py, Model(model), data) = (model.py(), model.get(), batch.data()?);
    let states = model.states();
    let fill = |out: &mut [f64]| {
        let (first, rest) = out.split_at_mut(states * states);
        first.fill(0.0);
        call.run(py, |runtime| model.moves_into(&data, runtime, rest))
    };
    Ok(filled(py, (data.rows() + 1, states, states), fill)?.1)
}
