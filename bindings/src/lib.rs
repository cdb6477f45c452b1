//! The `hmmrs._hmmrs` extension module: conversion and error mapping, and nothing else.

mod batch;
mod call;
mod convert;
mod forecast;
mod model;
mod stream;
mod trainer;

#[pyo3::pymodule]
mod _hmmrs {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::{instruction_sets, threads},
        forecast::Forecast,
        model::{Model, load},
        stream::Stream,
        trainer::{Trainer, excerpt, floors, free_parameters, survey},
    };

    #[pymodule_export]
    const MAX_STATES: usize = hmmrs::limits::MAX_STATES;

    #[pymodule_export]
    const MAX_FEATURES: usize = hmmrs::limits::MAX_FEATURES;

    #[pymodule_export]
    const MAX_DURATION: usize = hmmrs::limits::MAX_DURATION;

    #[pymodule_export]
    const FRACTIONAL_SYMBOL: &str = hmmrs::FRACTIONAL_SYMBOL;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
