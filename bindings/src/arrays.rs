//! Joins a list of NumPy arrays, at less cost for each than `numpy.concatenate` has.

use numpy::{
    Element, IntoPyArray, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::convert::filled;
use crate::error::invalid;
use crate::lists::Indices;

type Array<'py> = Bound<'py, PyUntypedArray>;

/// Beyond this many values in an array, the copying outweighs what NumPy spends to begin it.
const SHORT: usize = 128;

/// The arrays end to end and the length of each, if all are plain arrays that differ only in that.
#[pyfunction]
pub fn joined<'py>(
    py: Python<'py>,
    items: Vec<Bound<'py, PyAny>>,
) -> PyResult<Option<(Bound<'py, PyAny>, Indices<'py>)>> {
    let arrays: Option<Vec<Array>> =
        items.into_iter().map(|item| item.cast_into_exact().ok()).collect();
    let Some(arrays) = arrays else { return Ok(None) };
    let Some(first) = arrays.first().filter(|first| first.ndim() > 0) else { return Ok(None) };
    let (dtype, mut shape) = (first.dtype(), first.shape().to_vec());
    let length = |array: &Array| {
        let (&rows, rest) = array.shape().split_first()?;
        (rest.iter().eq(&shape[1..]) && array.dtype().is_equiv_to(&dtype)).then_some(rows as isize)
    };
    let Some(lengths) = arrays.iter().map(length).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    shape[0] = lengths.iter().fold(0usize, |rows, &more| rows.saturating_add(more as usize));
    let is_quick =
        |array: &Array| array.len() <= SHORT && array.is_c_contiguous() && array.is_aligned();
    let whole = match arrays.iter().all(is_quick) {
        true if first.is_instance_of::<PyArrayDyn<f64>>() => copied::<f64>(py, &arrays, shape)?,
        true if first.is_instance_of::<PyArrayDyn<i64>>() => copied::<i64>(py, &arrays, shape)?,
        _ => py.import("numpy")?.call_method1("concatenate", (arrays,))?,
    };
    Ok(Some((whole, lengths.into_pyarray(py))))
}

fn copied<'py, T: Element + Copy>(
    py: Python<'py>,
    arrays: &[Array<'py>],
    shape: Vec<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let copy = |mut out: &mut [T]| {
        arrays.iter().try_for_each(|array| {
            // Copying a short array twice is quicker than registering a borrow of it.
            let values = array.cast::<PyArrayDyn<T>>()?.to_vec()?;
            let own = out.split_off_mut(..values.len());
            own.ok_or_else(|| invalid("an array changed size"))?.copy_from_slice(&values);
            Ok(())
        })
    };
    Ok(filled(py, shape, copy)?.1.into_any())
}
