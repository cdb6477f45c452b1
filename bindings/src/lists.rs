//! Reads Python lists into arrays, with one visit to each value.
//!
//! Values come in `parts`: lists or tuples, which hold `count` of them in all. A flat list is one
//! part. Types are matched exactly, since a subclass such as an enum is more than its number.

use numpy::{Element, IntoPyArray, PyArray1, PyArrayDescrMethods, PyReadonlyArray2};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use rustc_hash::FxHashMap;

use crate::convert::filled;

type Value<'py> = Bound<'py, PyAny>;
pub type Indices<'py> = Bound<'py, PyArray1<isize>>;

/// From here on, a float can stand for more than one integer.
const FIRST_INEXACT: u64 = 1 << f64::MANTISSA_DIGITS;

/// A long list is read as tuples of this many items. A tuple lends its items, whereas each of a
/// list's takes two calls of the interpreter to hold and release.
const STRETCH: usize = 512;

/// Visits the items of a list or a tuple until one is refused. Any other container is refused.
#[inline(always)]
fn each<'py>(items: &Value<'py>, mut visit: impl FnMut(&Value<'py>) -> Option<()>) -> Option<()> {
    let Ok(list) = items.cast::<PyList>() else {
        return each_lent(items.cast().ok()?, &mut visit);
    };
    let len = list.len();
    if len < STRETCH {
        for at in 0..len {
            visit(&list.get_item(at).ok()?)?;
        }
    } else {
        for at in (0..len).step_by(STRETCH) {
            each_lent(&list.get_slice(at, at + STRETCH).to_tuple(), &mut visit)?;
        }
    }
    Some(())
}

#[inline(always)]
fn each_lent<'py>(
    tuple: &Bound<'py, PyTuple>,
    visit: &mut impl FnMut(&Value<'py>) -> Option<()>,
) -> Option<()> {
    for item in tuple.iter_borrowed() {
        visit(&item)?;
    }
    Some(())
}

/// What `convert` makes of every value, unless it refuses one.
fn converted<'py, T: Element>(
    parts: &Value<'py>,
    count: usize,
    mut convert: impl FnMut(&Value<'py>) -> Option<T>,
) -> PyResult<Option<Value<'py>>> {
    let (is_whole, array) = filled(parts.py(), count, |out| {
        let mut slots = out.iter_mut();
        let walked = each(
            parts,
            #[inline(always)]
            |part| {
                each(
                    part,
                    #[inline(always)]
                    |value| {
                        *slots.next()? = convert(value)?;
                        Some(())
                    },
                )
            },
        );
        Ok(walked.is_some() && slots.len() == 0)
    })?;
    Ok(is_whole.then(|| array.into_any()))
}

/// Reads Python's numbers, and those that come from iterating over NumPy's default types.
struct Scalars<'py> {
    float64: Bound<'py, PyType>,
    int64: Bound<'py, PyType>,
}

impl<'py> Scalars<'py> {
    fn new(py: Python<'py>) -> Self {
        Self { float64: f64::get_dtype(py).typeobj(), int64: i64::get_dtype(py).typeobj() }
    }

    #[inline(always)]
    fn boolean(value: &Value) -> Option<bool> {
        value.cast_exact::<PyBool>().ok().map(|value| value.is_true())
    }

    #[inline(always)]
    fn integer(&self, value: &Value) -> Option<i64> {
        let is_integer = value.is_exact_instance_of::<PyInt>()
            || value.get_type_ptr() == self.int64.as_type_ptr();
        if is_integer { value.extract().ok() } else { None }
    }

    /// A float, NaN for None, or an integer that a float holds exactly.
    #[inline(always)]
    fn float(&self, value: &Value) -> Option<f64> {
        if let Ok(float) = value.cast_exact::<PyFloat>() {
            Some(float.value())
        } else if value.is_none() {
            Some(f64::NAN)
        } else if value.get_type_ptr() == self.float64.as_type_ptr() {
            value.extract().ok()
        } else {
            self.integer(value).filter(|whole| whole.unsigned_abs() < FIRST_INEXACT).map(|w| w as _)
        }
    }
}

/// The length of each item, if all are plain lists or tuples.
#[pyfunction]
pub fn lengths<'py>(items: &Value<'py>) -> Option<Indices<'py>> {
    let mut lengths = Vec::with_capacity(items.len().ok()?);
    each(
        items,
        #[inline(always)]
        |item| {
            let length = match item.cast_exact::<PyList>() {
                Ok(list) => list.len(),
                Err(_) => item.cast_exact::<PyTuple>().ok()?.len(),
            };
            lengths.push(length as isize);
            Some(())
        },
    )?;
    Some(lengths.into_pyarray(items.py()))
}

/// The values as booleans, integers or floats: the first of those that loses nothing, if any.
#[pyfunction]
pub fn numbers<'py>(parts: &Value<'py>, count: usize) -> PyResult<Option<Value<'py>>> {
    let scalars = Scalars::new(parts.py());
    if let Some(booleans) = converted(parts, count, Scalars::boolean)? {
        return Ok(Some(booleans));
    }
    let integer =
        |value: &Value| scalars.integer(value).or_else(|| Scalars::boolean(value).map(i64::from));
    if let Some(integers) = converted(parts, count, integer)? {
        return Ok(Some(integers));
    }
    converted(parts, count, |value| scalars.float(value))
}

/// The values as floats, if each is a plain number, a boolean or None.
#[pyfunction]
pub fn floats<'py>(parts: &Value<'py>, count: usize) -> PyResult<Option<Value<'py>>> {
    let scalars = Scalars::new(parts.py());
    converted(parts, count, |value| {
        scalars.float(value).or_else(|| Scalars::boolean(value).map(f64::from))
    })
}

/// Numbers values in order of first appearance, and tells them apart as a dict does.
struct Codebook<'py> {
    by_value: Bound<'py, PyDict>,
    /// The keys of `by_value`, which keeps them alive. A value that repeats is often one object,
    /// which is then found without a call of the interpreter.
    by_address: FxHashMap<usize, isize>,
    /// Those that are text, which is hashed and compared several times faster here.
    by_text: FxHashMap<Box<str>, isize>,
}

impl<'py> Codebook<'py> {
    fn new(py: Python<'py>) -> Self {
        Self {
            by_value: PyDict::new(py),
            by_address: Default::default(),
            by_text: Default::default(),
        }
    }

    #[inline(always)]
    fn code(&mut self, value: &Value) -> PyResult<isize> {
        if let Some(&code) = self.by_address.get(&value.as_ptr().addr()) {
            return Ok(code);
        }
        let Some(text) = value.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok())
        else {
            return self.look_up(value);
        };
        if let Some(&code) = self.by_text.get(text) {
            return Ok(code);
        }
        let code = self.look_up(value)?;
        self.by_text.insert(text.into(), code);
        Ok(code)
    }

    fn look_up(&mut self, value: &Value) -> PyResult<isize> {
        if let Some(code) = self.by_value.get_item(value)? {
            return code.extract();
        }
        let code = self.by_address.len() as isize;
        self.by_value.set_item(value, code)?;
        self.by_address.insert(value.as_ptr().addr(), code);
        Ok(code)
    }
}

/// A code for each value, and the distinct values. One that cannot be hashed is a `TypeError`.
#[pyfunction]
pub fn codes<'py>(parts: &Value<'py>, count: usize) -> PyResult<(Value<'py>, Bound<'py, PyList>)> {
    let (mut book, mut raised) = (Codebook::new(parts.py()), None);
    let codes =
        converted(parts, count, |value| book.code(value).map_err(|e| raised = Some(e)).ok())?;
    let changed = || PyRuntimeError::new_err("a list changed size while it was being read");
    Ok((codes.ok_or_else(|| raised.unwrap_or_else(changed))?, book.by_value.keys()))
}

/// A code for each row of bytes, as of text of a fixed width, and the row where each first occurs.
#[pyfunction]
pub fn row_codes<'py>(
    py: Python<'py>,
    rows: PyReadonlyArray2<u8>,
) -> PyResult<(Indices<'py>, Indices<'py>)> {
    let (width, bytes) = (rows.as_array().ncols().max(1), rows.as_slice()?);
    let (mut known, mut firsts) = (FxHashMap::default(), Vec::new());
    let code = |(at, row)| {
        *known.entry(row).or_insert_with(|| {
            firsts.push(at as isize);
            firsts.len() as isize - 1
        })
    };
    let codes: Vec<_> = bytes.chunks_exact(width).enumerate().map(code).collect();
    Ok((codes.into_pyarray(py), firsts.into_pyarray(py)))
}
