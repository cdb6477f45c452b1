//! Learning from one more batch, and matching the states of two models.

use std::sync::Arc;

use hmmrs::file::FitRecord;
use hmmrs::{ColumnSummary, Counterpart};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::call::{Call, runtime};
use crate::convert::{Options, Plain};
use crate::error::exception;
use crate::model::{Matrix, Model};
use crate::record::Record;
use crate::trainer::Fit;

/// `record` is that of the fit which gave `model`. Also returns what each column of the batch held.
#[pyfunction]
pub fn learn(
    py: Python,
    model: &Model,
    record: Record,
    forget: f64,
    options: Options,
    batch: Batch,
    call: Call,
) -> PyResult<(Fit, Plain<Vec<ColumnSummary>>)> {
    let (data, FitRecord { memory, column_means, .. }) = (batch.data()?, &*record.0);
    let (fit, columns) = call
        .run(py, |runtime| model.0.learn((memory.as_ref(), forget), &data, &options.0, runtime))?;
    let model = Model(fit.model.clone());
    let record = Record(Arc::new(FitRecord::new(fit, column_means.clone())));
    Ok((Fit { model, record, sorted: false }, Plain(columns)))
}

#[pyfunction]
pub fn divergences<'py>(
    py: Python<'py>,
    model: &Model,
    other: &Model,
    columns: Plain<Vec<Counterpart>>,
) -> PyResult<Matrix<'py>> {
    let found = py.detach(|| model.0.divergences(&other.0, &columns.0, &runtime()?));
    Ok(found.map_err(exception)?.into_pyarray(py))
}
