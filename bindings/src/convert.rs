//! Parameters, options and opaque messages, to and from Python.

use std::collections::BTreeMap;

use hmmrs::ndarray::{Array, ArrayD, Dimension};
use hmmrs::{FitOptions, Parameters};
use numpy::{Element, IntoPyArray, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::invalid;

pub type Given<'py> = BTreeMap<String, PyReadonlyArrayDyn<'py, f64>>;
pub type Named<'py> = BTreeMap<String, Bound<'py, PyArrayDyn<f64>>>;

pub fn parameters(given: &Given) -> Parameters {
    given.iter().map(|(name, array)| (name.clone(), array.as_array().to_owned())).collect()
}

pub fn named(py: Python, parameters: Parameters) -> Named {
    parameters.into_iter().map(|(name, array)| (name, array.into_pyarray(py))).collect()
}

/// States as NumPy's own index type, without a copy.
pub fn states<D: Dimension>(py: Python, states: Array<u64, D>) -> PyResult<Bound<PyAny>> {
    states.into_pyarray(py).call_method1("view", (i64::get_dtype(py),))
}

/// A new array that `fill` writes. NumPy allocates it, and so raises if it does not fit.
pub fn filled<'py, T: Element, R>(
    py: Python<'py>,
    shape: impl IntoPyObject<'py>,
    fill: impl FnOnce(&mut [T]) -> PyResult<R>,
) -> PyResult<(R, Bound<'py, PyArrayDyn<T>>)> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = EMPTY
        .import(py, "numpy", "empty")?
        .call1((shape, T::get_dtype(py)))?
        .cast_into::<PyArrayDyn<T>>()?;
    let result = fill(array.try_readwrite()?.as_slice_mut()?)?;
    Ok((result, array))
}

/// One of the engine's types as dicts, lists and scalars, with the names of its fields as keys.
pub struct Plain<T>(pub T);

impl<'py, T: DeserializeOwned> FromPyObject<'_, 'py> for Plain<T> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        pythonize::depythonize(&value).map(Self).map_err(invalid)
    }
}

impl<'py, T: Serialize> IntoPyObject<'py> for Plain<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        pythonize::pythonize(py, &self.0).map_err(invalid)
    }
}

/// A value that only the engine reads, for sending between processes.
pub fn pack(value: &impl Serialize) -> PyResult<Vec<u8>> {
    rmp_serde::to_vec(value).map_err(invalid)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    rmp_serde::from_slice(bytes).map_err(invalid)
}

pub fn unpack_all<T: DeserializeOwned>(messages: &[impl AsRef<[u8]>]) -> PyResult<Vec<T>> {
    messages.iter().map(|bytes| unpack(bytes.as_ref())).collect()
}

/// A dict with the fields of [`FitOptions`]. Those that hold arrays are dicts of NumPy arrays.
pub struct Options(pub FitOptions);

impl<'py> FromPyObject<'_, 'py> for Options {
    type Error = PyErr;

    fn extract(options: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let rest = options.cast::<PyDict>()?.copy()?;
        Ok(Self(FitOptions {
            given: take_arrays(&rest, "given")?.unwrap_or_default(),
            resume: take_arrays(&rest, "resume")?,
            pseudocounts: take_arrays(&rest, "pseudocounts")?.unwrap_or_default(),
            strengths: take_arrays(&rest, "strengths")?.unwrap_or_default(),
            masks: take_arrays(&rest, "masks")?.unwrap_or_default(),
            ties: take_arrays(&rest, "ties")?.unwrap_or_default(),
            lower: take_arrays(&rest, "lower")?.unwrap_or_default(),
            upper: take_arrays(&rest, "upper")?.unwrap_or_default(),
            ..pythonize::depythonize(&rest).map_err(invalid)?
        }))
    }
}

/// Removes a dict of arrays from `fields`, and returns a copy of it.
fn take_arrays<T: Element + Clone + 'static>(
    fields: &Bound<PyDict>,
    key: &str,
) -> PyResult<Option<BTreeMap<String, ArrayD<T>>>> {
    let Some(arrays) = fields.get_item(key)? else { return Ok(None) };
    fields.del_item(key)?;
    let arrays: Option<BTreeMap<String, PyReadonlyArrayDyn<T>>> = arrays.extract()?;
    let copy = |(name, array): (String, PyReadonlyArrayDyn<T>)| (name, array.as_array().to_owned());
    Ok(arrays.map(|arrays| arrays.into_iter().map(copy).collect()))
}
