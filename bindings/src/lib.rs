//! The `hmmrs._hmmrs` extension module: conversion and error mapping, and nothing else.

mod arrays;
mod batch;
mod call;
mod convert;
mod custom;
mod error;
mod file;
mod forecast;
mod lists;
mod model;
mod online;
mod record;
mod stream;
mod streams;
mod trainer;
mod uncertainty;

#[pyo3::pymodule]
mod _hmmrs {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::joined,
        call::{instruction_sets, threads},
        custom::{expect, log_densities, moves},
        file::{from_bytes, load, save, to_bytes},
        forecast::Forecast,
        lists::{codes, floats, lengths, numbers, row_codes},
        model::{Model, gap_rules},
        online::{divergences, learn},
        record::Record,
        stream::Stream,
        streams::{Places, Streams},
        trainer::{Fit, Trainer, floors, free_parameters, subsample, summarize},
        uncertainty::Uncertainty,
    };

    #[pymodule_export]
    const MAX_STATES: usize = hmmrs::limits::MAX_STATES;

    #[pymodule_export]
    const MAX_FEATURES: usize = hmmrs::limits::MAX_FEATURES;

    #[pymodule_export]
    const MAX_DURATION: usize = hmmrs::limits::MAX_DURATION;

    #[pymodule_export]
    const MAX_TRIALS: u32 = u32::MAX;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
