//! A model and its queries.

use std::collections::BTreeMap;

use hmmrs::{RunLimits, Spec};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayDyn, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::batch::Batch;
use crate::call::Call;
use crate::convert::{self, Given, Named, Options, Plain, filled, named, parameters};
use crate::error::exception;
use crate::forecast::Forecast;
use crate::stream::Stream;
use crate::uncertainty::Uncertainty;

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;
pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;
pub type Rows<'py, T = f64> = Bound<'py, PyArrayDyn<T>>;
type Paths<'py> = Bound<'py, PyAny>;

/// Rows by state.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Limits {
    min_duration: BTreeMap<usize, usize>,
    max_duration: BTreeMap<usize, usize>,
    min_gap: BTreeMap<usize, usize>,
}

#[pyclass(frozen, from_py_object, module = "hmmrs._hmmrs")]
#[derive(Clone)]
pub struct Model(pub hmmrs::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(spec: Bound<PyAny>, values: Given) -> PyResult<Self> {
        // The pickles of release 0.1.1 call this with the spec as JSON.
        let spec = match spec.is_instance_of::<PyString>() {
            true => spec.py().import("json")?.call_method1("loads", (&spec,))?,
            false => spec,
        };
        let Plain(spec) = spec.extract()?;
        hmmrs::Model::new(spec, &parameters(&values)).map(Self).map_err(exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Plain<&Spec>, Named<'py>) {
        (self.spec(), self.parameters(py))
    }

    fn spec(&self) -> Plain<&Spec> {
        Plain(self.0.spec())
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Named<'py> {
        named(py, self.0.parameters())
    }

    fn labelled(&self, weights: bool) -> PyResult<Self> {
        self.0.labelled(weights).map(Self).map_err(exception)
    }

    fn marked(&self, gaps: bool, ends: bool) -> PyResult<Self> {
        self.0.marked(gaps, ends).map(Self).map_err(exception)
    }

    #[getter]
    fn jumps(&self) -> bool {
        self.0.jumps()
    }

    #[getter]
    fn look_back(&self) -> usize {
        self.0.look_back()
    }

    fn reordered(&self, order: Vec<usize>) -> PyResult<Self> {
        self.0.reordered(&order).map(Self).map_err(exception)
    }

    fn reordered_values<'py>(
        &self,
        py: Python<'py>,
        values: Given,
        order: Vec<usize>,
    ) -> PyResult<Named<'py>> {
        Ok(named(py, self.0.reordered_values(parameters(&values), &order).map_err(exception)?))
    }

    fn start_probabilities<'py>(&self, py: Python<'py>, row: Vec<f64>) -> Vector<'py> {
        self.0.start_probabilities(&row).into_pyarray(py)
    }

    fn untracked_stays<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.0.untracked_stays().into_pyarray(py)
    }

    fn expected_durations<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(self.0.expected_durations().map_err(exception)?.into_pyarray(py))
    }

    fn stationary_distribution<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(py.detach(|| self.0.stationary_distribution()).map_err(exception)?.into_pyarray(py))
    }

    fn score(&self, py: Python, batch: Batch, call: Call) -> PyResult<f64> {
        let data = batch.data()?;
        call.run(py, |runtime| self.0.score(&data, runtime))
    }

    fn score_sequences<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
    ) -> PyResult<Vector<'py>> {
        let data = batch.data()?;
        Ok(call.run(py, |runtime| self.0.score_sequences(&data, runtime))?.into_pyarray(py))
    }

    fn score_rows<'py>(&self, py: Python<'py>, batch: Batch, call: Call) -> PyResult<Rows<'py>> {
        let data = batch.data()?;
        Ok(filled(py, data.rows(), |out| {
            call.run(py, |runtime| self.0.score_rows_into(&data, runtime, out))
        })?
        .1)
    }

    fn observed_rows(&self, py: Python, batch: Batch, call: Call) -> PyResult<usize> {
        let data = batch.data()?;
        call.run(py, |runtime| self.0.observed_rows(&data, runtime))
    }

    #[pyo3(signature = (batch, call, limits = None))]
    fn decode<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        limits: Option<Limits>,
    ) -> PyResult<(f64, Rows<'py, i64>)> {
        let data = batch.data()?;
        let limits = limits.map(|Limits { min_duration, max_duration, min_gap }| RunLimits {
            min_duration,
            max_duration,
            min_gap,
        });
        filled(py, data.rows(), |path| {
            call.run(py, |runtime| {
                self.0.decode_into(&data, limits.as_ref(), runtime, bytemuck::cast_slice_mut(path))
            })
        })
    }

    fn posteriors<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
    ) -> PyResult<(f64, Rows<'py>)> {
        let data = batch.data()?;
        filled(py, (data.rows(), self.0.states()), |out| {
            call.run(py, |runtime| self.0.posteriors_into(&data, runtime, out))
        })
    }

    fn filter<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        ahead: usize,
    ) -> PyResult<Rows<'py>> {
        let data = batch.data()?;
        let fill = |out: &mut [f64]| {
            call.run(py, |runtime| self.0.filter_into(&data, ahead, runtime, out))
        };
        Ok(filled(py, (data.rows(), self.0.states()), fill)?.1)
    }

    fn reach<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        states: Vec<usize>,
        steps: usize,
    ) -> PyResult<Vector<'py>> {
        let data = batch.data()?;
        Ok(call.run(py, |runtime| self.0.reach(&data, &states, steps, runtime))?.into_pyarray(py))
    }

    fn time_to<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        states: Option<Vec<usize>>,
        levels: Option<Vec<f64>>,
    ) -> PyResult<Matrix<'py>> {
        let (data, states, levels) = (batch.data()?, states.as_deref(), levels.as_deref());
        let times = call.run(py, |runtime| self.0.time_to(&data, states, levels, runtime))?;
        Ok(times.into_pyarray(py))
    }

    fn best_paths<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        count: usize,
    ) -> PyResult<(Vec<f64>, Paths<'py>)> {
        let data = batch.data()?;
        let (scores, paths) = call.run(py, |runtime| self.0.best_paths(&data, count, runtime))?;
        Ok((scores.to_vec(), convert::states(py, paths)?))
    }

    fn sample_paths<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
        count: usize,
        seed: u64,
    ) -> PyResult<Paths<'py>> {
        let data = batch.data()?;
        convert::states(
            py,
            call.run(py, |runtime| self.0.sample_paths(&data, count, seed, runtime))?,
        )
    }

    fn residuals<'py>(&self, py: Python<'py>, batch: Batch, call: Call) -> PyResult<Matrix<'py>> {
        let data = batch.data()?;
        Ok(call.run(py, |runtime| self.0.residuals(&data, runtime))?.into_pyarray(py))
    }

    fn transition_counts<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
    ) -> PyResult<Matrix<'py>> {
        let data = batch.data()?;
        Ok(call.run(py, |runtime| self.0.transition_counts(&data, runtime))?.into_pyarray(py))
    }

    fn transition_matrices<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let data = batch.data()?;
        Ok(call.run(py, |runtime| self.0.transition_matrices(&data, runtime))?.into_pyarray(py))
    }

    fn uncertainty(
        &self,
        py: Python,
        batch: Batch,
        call: Call,
        options: Options,
    ) -> PyResult<Uncertainty> {
        let (data, Options(options)) = (batch.data()?, options);
        call.run(py, |runtime| self.0.uncertainty(&data, &options, runtime)).map(Uncertainty)
    }

    fn forecast(
        &self,
        py: Python,
        batch: Batch,
        call: Call,
        steps: usize,
        future: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<Vec<Forecast>> {
        let (data, future) = (batch.data()?, future.as_ref().map(|future| future.as_array()));
        Ok(call
            .run(py, |runtime| self.0.forecast(&data, steps, future, runtime))?
            .into_iter()
            .map(Forecast)
            .collect())
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        rows: usize,
        future: Option<PyReadonlyArray2<f64>>,
        seed: u64,
    ) -> PyResult<(Matrix<'py>, Paths<'py>)> {
        let future = future.as_ref().map(|future| future.as_array());
        let (values, states) =
            Call::default().run(py, |runtime| self.0.sample(rows, future, seed, runtime))?;
        Ok((values.into_pyarray(py), convert::states(py, states)?))
    }

    fn stream(&self, lag: Option<usize>) -> Stream {
        Stream::new(self.0.stream(lag))
    }

    fn filtering_stream(&self) -> Stream {
        Stream::new(self.0.filtering_stream())
    }

    fn resume_version_1(&self, state: &[u8]) -> PyResult<Stream> {
        let stream = self.0.resume_version_1(convert::unpack(state)?);
        Ok(Stream::new(stream.map_err(exception)?))
    }
}

/// [`Model::jumps`] and [`Model::look_back`] for a model that has no values yet.
#[pyfunction]
pub fn gap_rules(spec: Plain<Spec>) -> PyResult<(bool, usize)> {
    spec.0.gap_rules().map_err(exception)
}
