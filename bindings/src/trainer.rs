//! Fitting, in one call or in the steps that a cluster needs.

use hmmrs::ndarray::{Axis, stack};
use hmmrs::{Excerpt, Expectation, Fit, Monitor, Restart, Spec, Survey};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::batch::Batch;
use crate::call::{Call, exception};
use crate::convert::{Named, Options, from_json, pack, to_json, unpack, unpack_all};
use crate::model::{Model, Vector};

/// A finished fit. Each parameter has a first axis over the starts.
#[derive(IntoPyObject)]
pub struct Outcome<'py> {
    model: Model,
    best: usize,
    sorted: bool,
    free_parameters: usize,
    parameters: Named<'py>,
    log_likelihoods: Vec<f64>,
    histories: Vector<'py>,
    history_lengths: Vec<usize>,
    stops: Vec<String>,
    on_subsample: Vec<bool>,
}

impl<'py> Outcome<'py> {
    fn new(py: Python<'py>, fit: Fit) -> PyResult<Self> {
        let restarts = &fit.restarts;
        let stacked = |name: &String| {
            let arrays: Vec<_> =
                restarts.iter().map(|restart| restart.parameters[name].view()).collect();
            (name.clone(), stack(Axis(0), &arrays).unwrap_or_default().into_pyarray(py))
        };
        let stop = |restart: &Restart| Ok(to_json(&restart.stop)?.replace('"', ""));
        Ok(Self {
            parameters: fit.winner().parameters.keys().map(stacked).collect(),
            log_likelihoods: restarts.iter().map(|restart| restart.log_likelihood).collect(),
            histories: PyArray1::from_iter(
                py,
                restarts.iter().flat_map(|restart| restart.history.iter().copied()),
            ),
            history_lengths: restarts.iter().map(|restart| restart.history.len()).collect(),
            stops: restarts.iter().map(stop).collect::<PyResult<_>>()?,
            on_subsample: restarts.iter().map(|restart| restart.on_subsample).collect(),
            best: fit.best,
            sorted: fit.sorted,
            free_parameters: fit.free_parameters,
            model: Model(fit.model),
        })
    }
}

/// Checks and summarises one partition.
#[pyfunction]
pub fn survey(
    py: Python,
    spec: &str,
    options: Options,
    batch: Batch,
    call: Call,
) -> PyResult<Vec<u8>> {
    let (spec, options, data) = (from_json(spec)?, options.get()?, batch.data()?);
    pack(&call.run(py, |runtime| hmmrs::Trainer::survey(&spec, &options, &data, runtime))?)
}

/// The least variance that means anything in each column of surveyed data.
#[pyfunction]
pub fn floors(survey: &[u8]) -> PyResult<Vec<f64>> {
    Ok(unpack::<Survey>(survey)?.floors())
}

/// Copies windows of one partition, for [`Trainer::screen`].
#[pyfunction]
pub fn excerpt(batch: Batch, windows: Vec<(usize, usize)>) -> PyResult<Vec<u8>> {
    let windows: Vec<_> = windows.into_iter().map(|(start, end)| start..end).collect();
    pack(&batch.data()?.excerpt(&windows).map_err(exception)?)
}

#[pyfunction]
pub fn free_parameters(spec: &str, options: Options) -> PyResult<usize> {
    from_json::<Spec>(spec)?.free_parameters(&options.get()?).map_err(exception)
}

#[pyclass(frozen, module = "hmmrs._hmmrs")]
pub struct Trainer {
    trainer: hmmrs::Trainer,
    /// The values that are not missing in each column.
    #[pyo3(get)]
    counts: Vec<usize>,
    #[pyo3(get)]
    means: Vec<f64>,
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(
        py: Python,
        spec: &str,
        options: Options,
        surveys: Vec<PyBackedBytes>,
    ) -> PyResult<Self> {
        let (spec, options, survey) =
            (from_json(spec)?, options.get()?, Survey::joined(unpack_all(&surveys)?));
        let (counts, means) = (survey.counts(), survey.means());
        Ok(Self {
            trainer: py.detach(|| hmmrs::Trainer::new(spec, options, survey)).map_err(exception)?,
            counts,
            means,
        })
    }

    fn fit<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        monitor: Option<Py<PyAny>>,
    ) -> PyResult<Outcome<'py>> {
        let data = batch.data()?;
        let fit = call.run_with_callbacks(py, |runtime, raised| {
            let monitor = monitor.as_ref().map(|monitor| {
                |model: &hmmrs::Model| {
                    raised.attach(|py| monitor.call1(py, (Model(model.clone()),))?.extract(py))
                }
            });
            self.trainer.fit(&data, monitor.as_ref().map(|monitor| monitor as &Monitor), runtime)
        })?;
        Outcome::new(py, fit)
    }

    fn windows(&self) -> Option<Vec<(usize, usize)>> {
        Some(self.trainer.windows()?.into_iter().map(|window| (window.start, window.end)).collect())
    }

    fn screen(&self, py: Python, excerpts: Vec<PyBackedBytes>, call: Call) -> PyResult<Vec<u8>> {
        let excerpts = unpack_all(&excerpts)?;
        pack(&call.run(py, |runtime| self.trainer.screen(&Excerpt::joined(&excerpts)?, runtime))?)
    }

    /// One partition's answer to a request from [`Self::finish`].
    fn expect(&self, py: Python, request: &[u8], batch: Batch, call: Call) -> PyResult<Vec<u8>> {
        let ((candidates, statistics), data) = (unpack(request)?, batch.data()?);
        pack(&call.run(py, |runtime| self.trainer.expect(candidates, statistics, &data, runtime))?)
    }

    /// `ask(request)` gives every partition's answer, in order.
    fn finish<'py>(
        &self,
        py: Python<'py>,
        shortlist: &[u8],
        ask: Py<PyAny>,
        call: Call,
    ) -> PyResult<Outcome<'py>> {
        let shortlist = unpack(shortlist)?;
        let fit = call.run_with_callbacks(py, |runtime, raised| {
            let remote = |candidates: Vec<Vec<f64>>, statistics: bool| {
                let answers: Vec<Vec<Expectation>> = raised.attach(|py| {
                    unpack_all(&ask.call1(py, (pack(&(candidates, statistics))?,))?.extract::<Vec<
                        PyBackedBytes,
                    >>(
                        py
                    )?)
                })?;
                let total = answers.into_iter().reduce(|mut total, part| {
                    total.iter_mut().zip(&part).for_each(|(total, part)| total.merge(part));
                    total
                });
                Ok(total.unwrap_or_default())
            };
            self.trainer.finish(shortlist, &remote, runtime)
        })?;
        Outcome::new(py, fit)
    }
}
