//! A live sequence.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use hmmrs::ndarray::{ArrayView1, Axis};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::call::{Call, runtime};
use crate::convert::filled;
use crate::error::exception;
use crate::forecast::Forecast;
use crate::model::{Matrix, Rows, Vector};
use crate::streams::Streams;

/// Threads that share one take turns, a whole call at a time.
#[pyclass(frozen, module = "hmmrs._hmmrs")]
pub struct Stream {
    live: Mutex<Live>,
    /// The thread that is in `extend`, where a signal handler may run and ask for the stream.
    extending: Mutex<Option<ThreadId>>,
}

struct Live {
    stream: hmmrs::Stream,
    probabilities: Vec<f64>,
}

impl Stream {
    pub fn new(stream: hmmrs::Stream) -> Self {
        let live = Live { probabilities: vec![0.0; stream.model().states()], stream };
        Self { live: Mutex::new(live), extending: Mutex::new(None) }
    }

    pub fn state(&self, py: Python) -> PyResult<hmmrs::StreamState> {
        Ok(self.lock(py)?.stream.state().clone())
    }

    fn extending(&self) -> MutexGuard<'_, Option<ThreadId>> {
        self.extending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, Live>> {
        if let Ok(live) = self.live.try_lock() {
            return Ok(live);
        }
        if *self.extending() == Some(thread::current().id()) {
            return Err(PyRuntimeError::new_err(
                "this thread is in the middle of extend on this stream: use it once that returns",
            ));
        }
        Ok(self.live.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }

    /// One row is too little work to release the GIL for.
    fn take_row<'py>(&self, py: Python<'py>, row: &[f64]) -> PyResult<Vector<'py>> {
        let rows = ArrayView1::from(row).insert_axis(Axis(0));
        let Live { stream, probabilities } = &mut *self.lock(py)?;
        runtime()
            .and_then(|runtime| stream.extend_into(rows, &runtime, probabilities))
            .map_err(exception)?;
        Ok(PyArray1::from_slice(py, probabilities))
    }
}

pub fn indices(py: Python, states: Vec<u32>) -> Bound<PyArray1<i64>> {
    PyArray1::from_iter(py, states.into_iter().map(i64::from))
}

#[pymethods]
impl Stream {
    fn update_value<'py>(&self, py: Python<'py>, value: f64) -> PyResult<Vector<'py>> {
        self.take_row(py, &[value])
    }

    fn update_row<'py>(&self, py: Python<'py>, row: Vec<f64>) -> PyResult<Vector<'py>> {
        self.take_row(py, &row)
    }

    fn extend<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray2<f64>,
        call: Call,
    ) -> PyResult<Rows<'py>> {
        let rows = rows.as_array();
        let Live { stream, probabilities } = &mut *self.lock(py)?;
        *self.extending() = Some(thread::current().id());
        let result = filled(py, (rows.nrows(), probabilities.len()), |out| {
            call.run(py, |runtime| stream.extend_into(rows, runtime, out))
        });
        *self.extending() = None;
        Ok(result?.1)
    }

    fn step_through<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray2<f64>,
        call: Call,
    ) -> PyResult<(Matrix<'py>, Vector<'py>)> {
        let (rows, stream) = (rows.as_array(), &mut self.lock(py)?.stream);
        let (filtered, scores) = call.run(py, |runtime| stream.step_through(rows, runtime))?;
        Ok((filtered.into_pyarray(py), scores.into_pyarray(py)))
    }

    fn decided<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        Ok(indices(py, self.lock(py)?.stream.decided()))
    }

    fn flush<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        Ok(indices(py, self.lock(py)?.stream.flush()))
    }

    fn forecast(
        &self,
        py: Python,
        steps: usize,
        future: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<Forecast> {
        let future = future.as_ref().map(|future| future.as_array());
        self.lock(py)?.stream.forecast(steps, future).map(Forecast).map_err(exception)
    }

    fn time_to<'py>(
        &self,
        py: Python<'py>,
        states: Option<Vec<usize>>,
        levels: Option<Vec<f64>>,
    ) -> PyResult<Vector<'py>> {
        let stream = &mut self.lock(py)?.stream;
        let times = runtime()
            .and_then(|runtime| stream.time_to(states.as_deref(), levels.as_deref(), &runtime));
        Ok(PyArray1::from_vec(py, times.map_err(exception)?))
    }

    fn many(&self, py: Python) -> PyResult<Streams> {
        Ok(Streams(self.lock(py)?.stream.many()))
    }

    #[getter]
    fn decodes(&self, py: Python) -> PyResult<bool> {
        Ok(self.lock(py)?.stream.decodes())
    }

    #[getter]
    fn log_likelihood(&self, py: Python) -> PyResult<f64> {
        Ok(self.lock(py)?.stream.log_likelihood())
    }

    #[getter]
    fn last_score(&self, py: Python) -> PyResult<f64> {
        Ok(self.lock(py)?.stream.last_score())
    }

    #[getter]
    fn rows(&self, py: Python) -> PyResult<usize> {
        Ok(self.lock(py)?.stream.rows())
    }
}
