//! Runs engine work with the GIL released, watching for Ctrl-C, and maps its errors.

use std::sync::{LazyLock, OnceLock};

use hmmrs::{Error, Runtime};
use pyo3::prelude::*;

use crate::custom::Outside;
use crate::error::exception;

/// Forces an instruction set, for testing and for measuring.
static FORCED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("HMMRS_SIMD").ok());

/// How one call runs.
#[derive(FromPyObject, Default)]
pub struct Call {
    threads: Option<usize>,
    /// A function that is told the EM steps so far, and may raise to stop.
    report: Option<Py<PyAny>>,
    /// What works out the densities and updates of custom families.
    outside: Option<Py<PyAny>>,
}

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
                self.report.iter().try_for_each(|report| report.call1(py, (steps,)).map(drop))
            };
            raised.attach(|py| py.check_signals().and_then(|()| report(py))).is_ok()
        };
        let outside = self.outside.as_ref().map(|object| Outside { object, raised: &raised });
        let result = py.detach(|| {
            let runtime = runtime()?.with_threads(self.threads).with_watcher(&watch);
            work(&runtime.with_outside(outside.as_ref().map(|outside| outside as _)), &raised)
        });
        match raised.0.into_inner() {
            Some(error) => Err(error),
            None => result.map_err(exception),
        }
    }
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
