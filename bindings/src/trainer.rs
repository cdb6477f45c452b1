//! Fitting, in one call or in the steps that a cluster needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use hmmrs::file::FitRecord;
use hmmrs::{Adjustments, Excerpt, Expectation, Monitor, Spec, Survey};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::batch::Batch;
use crate::call::Call;
use crate::convert::{Options, Plain, pack, unpack, unpack_all};
use crate::error::exception;
use crate::model::Model;
use crate::record::Record;

/// A finished fit.
#[pyclass(frozen, get_all, module = "hmmrs._hmmrs")]
pub struct Fit {
    pub model: Model,
    pub record: Record,
    /// Whether the states were sorted.
    pub sorted: bool,
}

/// Checks and summarises one partition.
#[pyfunction]
pub fn summarize(
    py: Python,
    spec: Plain<Spec>,
    options: Options,
    batch: Batch,
    call: Call,
) -> PyResult<Vec<u8>> {
    let data = batch.data()?;
    pack(&call.run(py, |runtime| hmmrs::Trainer::survey(&spec.0, &options.0, &data, runtime))?)
}

/// The least variance that means anything in each column of summarised data.
#[pyfunction]
pub fn floors(summary: &[u8]) -> PyResult<Vec<f64>> {
    Ok(unpack::<Survey>(summary)?.floors())
}

/// Copies windows of one partition, for [`Trainer::screen`].
#[pyfunction]
pub fn subsample(batch: Batch, windows: Vec<(usize, usize)>) -> PyResult<Vec<u8>> {
    let windows: Vec<_> = windows.into_iter().map(|(start, end)| start..end).collect();
    pack(&batch.data()?.excerpt(&windows).map_err(exception)?)
}

#[pyfunction]
pub fn free_parameters(spec: Plain<Spec>, options: Options) -> PyResult<usize> {
    spec.0.free_parameters(&options.0).map_err(exception)
}

#[pyclass(frozen, module = "hmmrs._hmmrs")]
pub struct Trainer {
    trainer: hmmrs::Trainer,
    adjustments: Adjustments,
    columns: Vec<hmmrs::ColumnSummary>,
    means: Vec<f64>,
}

impl Trainer {
    fn finished(&self, fit: hmmrs::Fit) -> PyResult<Fit> {
        Ok(Fit {
            model: Model(self.adjustments.apply(&fit.model).map_err(exception)?),
            sorted: fit.sorted,
            record: Record(Arc::new(FitRecord::new(fit, self.means.clone()))),
        })
    }
}

#[pymethods]
impl Trainer {
    /// `rare` has the codes seen once in each emission with a rare symbol, and `trials` lists the
    /// emissions that learn their number of trials.
    #[new]
    #[pyo3(signature = (spec, options, summaries, *, rare = BTreeMap::new(), trials = Vec::new()))]
    fn new(
        py: Python,
        spec: Plain<Spec>,
        options: Options,
        summaries: Vec<PyBackedBytes>,
        rare: BTreeMap<usize, Vec<usize>>,
        trials: Vec<usize>,
    ) -> PyResult<Self> {
        let (spec, options, survey) = (spec.0, options.0, Survey::joined(unpack_all(&summaries)?));
        let set_up = || {
            let mut adjustments = Adjustments::default();
            for (emission, seen_once) in rare {
                adjustments.learn_rare(&spec, emission, seen_once, &options)?;
            }
            for emission in trials {
                adjustments.learn_trials(&spec, emission, &survey)?;
            }
            let (columns, means) = (survey.columns(&spec), survey.means());
            let trainer = hmmrs::Trainer::new(spec, options, survey)?;
            Ok(Self { trainer, adjustments, columns, means })
        };
        py.detach(set_up).map_err(exception)
    }

    #[getter]
    fn columns(&self) -> Plain<&[hmmrs::ColumnSummary]> {
        Plain(&self.columns)
    }

    fn fit(
        &self,
        py: Python,
        batch: Batch,
        call: Call,
        monitor: Option<Py<PyAny>>,
    ) -> PyResult<Fit> {
        let data = batch.data()?;
        let fit = call.run_with_callbacks(py, |runtime, raised| {
            let monitor = monitor.as_ref().map(|monitor| {
                |model: &hmmrs::Model| {
                    let model = Model(self.adjustments.apply(model)?);
                    raised.attach(|py| monitor.call1(py, (model,))?.extract(py))
                }
            });
            self.trainer.fit(&data, monitor.as_ref().map(|monitor| monitor as &Monitor), runtime)
        })?;
        self.finished(fit)
    }

    fn refit(
        &self,
        py: Python,
        batch: Batch,
        call: Call,
        earlier: Record,
        turn: usize,
    ) -> PyResult<Fit> {
        let (data, optima) = (batch.data()?, earlier.0.optima());
        self.finished(call.run(py, |runtime| self.trainer.refit(&data, (&optima, turn), runtime))?)
    }

    fn windows(&self) -> Option<Vec<(usize, usize)>> {
        Some(self.trainer.windows()?.into_iter().map(|window| (window.start, window.end)).collect())
    }

    fn screen(&self, py: Python, subsamples: Vec<PyBackedBytes>, call: Call) -> PyResult<Vec<u8>> {
        let subsamples = unpack_all(&subsamples)?;
        pack(
            &call
                .run(py, |runtime| self.trainer.screen(&Excerpt::joined(&subsamples)?, runtime))?,
        )
    }

    /// One partition's answer to a request from [`Self::finish`].
    fn expect(&self, py: Python, request: &[u8], batch: Batch, call: Call) -> PyResult<Vec<u8>> {
        let ((candidates, statistics), data) = (unpack(request)?, batch.data()?);
        pack(&call.run(py, |runtime| self.trainer.expect(candidates, statistics, &data, runtime))?)
    }

    /// `ask(request)` gives every partition's answer, in order.
    fn finish(&self, py: Python, shortlist: &[u8], ask: Py<PyAny>, call: Call) -> PyResult<Fit> {
        let shortlist = unpack(shortlist)?;
        let fit = call.run_with_callbacks(py, |runtime, raised| {
            let remote = |candidates: Vec<Vec<f64>>, statistics: bool| {
                let answers: Vec<Vec<Expectation>> = raised.attach(|py| {
                    let answers = ask.call1(py, (pack(&(candidates, statistics))?,))?;
                    unpack_all(&answers.extract::<Vec<PyBackedBytes>>(py)?)
                })?;
                let total = answers.into_iter().reduce(|mut total, part| {
                    total.iter_mut().zip(&part).for_each(|(total, part)| total.merge(part));
                    total
                });
                Ok(total.unwrap_or_default())
            };
            self.trainer.finish(shortlist, &remote, runtime)
        })?;
        self.finished(fit)
    }
}
