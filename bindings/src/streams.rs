//! Many live sequences, and the index of their ids.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::convert::filled;
use crate::error::exception;
use crate::model::Rows;
use crate::stream::{Stream, indices};

#[pyclass(module = "hmmrs._hmmrs")]
pub struct Streams(pub hmmrs::Streams);

#[pymethods]
impl Streams {
    fn update<'py>(
        &mut self,
        py: Python<'py>,
        streams: PyReadonlyArray1<isize>,
        rows: PyReadonlyArray2<f64>,
        call: Call,
    ) -> PyResult<Rows<'py>> {
        let (streams, rows) = (bytemuck::cast_slice(streams.as_slice()?), rows.as_array());
        let result = filled(py, (rows.nrows(), self.0.model().states()), |out| {
            call.run(py, |runtime| self.0.update(streams, rows, runtime, out))
        });
        Ok(result?.1)
    }

    fn stream(&self, stream: usize) -> PyResult<Stream> {
        self.0.stream(stream).map(Stream::new).map_err(exception)
    }

    fn clear(&mut self, stream: usize) -> PyResult<()> {
        self.0.clear(stream).map_err(exception)
    }

    fn decided<'py>(
        &mut self,
        py: Python<'py>,
        stream: usize,
        flush: bool,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        Ok(indices(py, self.0.decided(stream, flush).map_err(exception)?))
    }

    fn totals(&self, stream: usize) -> PyResult<(usize, f64, f64)> {
        self.0.totals(stream).map_err(exception)
    }
}

/// A dict from whole numbers to places, which looks up an array at once.
#[pyclass(module = "hmmrs._hmmrs")]
#[derive(Default)]
pub struct Places(FxHashMap<i64, isize>);

#[pymethods]
impl Places {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// An id that it lacks has -1.
    fn find<'py>(
        &self,
        py: Python<'py>,
        ids: PyReadonlyArray1<i64>,
    ) -> Bound<'py, PyArray1<isize>> {
        let place = |id| self.0.get(id).copied().unwrap_or(-1);
        PyArray1::from_iter(py, ids.as_array().iter().map(place))
    }

    fn insert(&mut self, id: i64, place: isize) {
        self.0.insert(id, place);
    }

    fn remove(&mut self, id: i64) {
        self.0.remove(&id);
    }
}
