//! The engine's errors as Python's, with their kind and fields as attributes.

use hmmrs::{Error, PathError, Remedy};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Io(error) => os_error(&error).unwrap_or_else(|| error.into()),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        error => Python::attach(|py| {
            let raised = PyValueError::new_err(message);
            describe(raised.value(py), error).err().unwrap_or(raised)
        }),
    }
}

fn describe(raised: &Bound<PyAny>, error: Error) -> PyResult<()> {
    let kind = match error {
        Error::Value { sequence, row, column, value, remedy } => {
            raised.setattr("sequence", sequence)?;
            raised.setattr("row", row)?;
            raised.setattr("column", column)?;
            raised.setattr("value", value)?;
            match remedy {
                Remedy::FractionalSymbol => "fractional_symbol",
                Remedy::UnknownSymbol { .. } => "unknown_symbol",
                _ => "outside_support",
            }
        }
        Error::Impossible { sequence, row } => {
            raised.setattr("sequence", sequence)?;
            raised.setattr("row", row)?;
            "impossible"
        }
        Error::MissingValues { parameters } => {
            raised.setattr("parameters", parameters)?;
            "missing_values"
        }
        Error::Parameter { name, .. } => {
            raised.setattr("parameters", [name])?;
            "parameter"
        }
        Error::File(_) => "file",
        _ => "invalid",
    };
    raised.setattr("kind", kind)
}

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// What `open` would raise. Python picks the subclass by the number, which Windows takes fourth.
fn os_error(error: &std::io::Error) -> Option<PyErr> {
    let PathError { path, cause } = error.get_ref()?.downcast_ref()?;
    let number = cause.raw_os_error()?;
    let text = cause.to_string().replace(&format!(" (os error {number})"), "");
    Some(PyOSError::new_err((number, text, path.clone().into_os_string(), number)))
}
