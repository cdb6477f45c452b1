//! Runs engine work with the GIL released, watching for Ctrl-C, and maps its errors.

use std::sync::{LazyLock, OnceLock};

use hmmrs::{Error, PathError, Runtime};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

/// Forces an instruction set, for testing and for measuring.
static FORCED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("HMMRS_SIMD").ok());

/// The threads to use, and a function that is told the EM steps so far and may raise to stop.
#[derive(FromPyObject, Default)]
pub struct Call(Option<usize>, Option<Py<PyAny>>);

/// The first exception that Python code raised during a call.
#[derive(Default)]
pub struct Raised(OnceLock<PyErr>);

impl Raised {
    /// Runs Python code from within the engine. An exception stops the call and is raised by it.
    /// So does the interpreter's exit, which a daemon thread can outlive.
    pub fn attach<T>(&self, work: impl FnOnce(Python) -> PyResult<T>) -> hmmrs::Result<T> {
        Python::try_attach(work).ok_or(Error::Interrupted)?.map_err(|error| {
            self.0.get_or_init(|| error);
            Error::Interrupted
        })
    }
}

pub fn runtime<'a>() -> hmmrs::Result<Runtime<'a>> {
    FORCED.iter().try_fold(Runtime::default(), |runtime, name| runtime.with_instruction_set(name))
}

impl Call {
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Runtime) -> hmmrs::Result<T> + Send,
    ) -> PyResult<T> {
        self.run_with_callbacks(py, |runtime, _| work(runtime))
    }

    pub fn run_with_callbacks<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Runtime, &Raised) -> hmmrs::Result<T> + Send,
    ) -> PyResult<T> {
        let raised = Raised::default();
        let watch = |steps: usize| {
            let report = |py: Python| {
                self.1.iter().try_for_each(|report| report.call1(py, (steps,)).map(drop))
            };
            raised.attach(|py| py.check_signals().and_then(|()| report(py))).is_ok()
        };
        let result =
            py.detach(|| work(&runtime()?.with_threads(self.0).with_watcher(&watch), &raised));
        match raised.0.into_inner() {
            Some(error) => Err(error),
            None => result.map_err(exception),
        }
    }
}

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Io(error) => os_error(&error).unwrap_or_else(|| error.into()),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        Error::Value { sequence, row, .. } | Error::Impossible { sequence, row } => {
            Python::attach(|py| {
                let error = PyValueError::new_err(message);
                error.value(py).setattr("place", (sequence, row)).err().unwrap_or(error)
            })
        }
        _ => PyValueError::new_err(message),
    }
}

/// What `open` would raise. Python picks the subclass by the number, which Windows takes fourth.
fn os_error(error: &std::io::Error) -> Option<PyErr> {
    let PathError { path, cause } = error.get_ref()?.downcast_ref()?;
    let number = cause.raw_os_error()?;
    let text = cause.to_string().replace(&format!(" (os error {number})"), "");
    Some(PyOSError::new_err((number, text, path.clone().into_os_string(), number)))
}

/// The instruction sets that this processor can run, best last.
#[pyfunction]
pub fn instruction_sets() -> Vec<&'static str> {
    Runtime::instruction_sets()
}

/// The number of threads that a call uses by default.
#[pyfunction]
pub fn threads() -> usize {
    Runtime::default().threads()
}
