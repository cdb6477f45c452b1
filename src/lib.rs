//! Hidden Markov models on SIMD lanes and all cores.
//!
//! A [`Spec`] says what a model is made of, [`fit`] finds its parameters, and a [`Model`] answers
//! questions about [`Data`]. Rows are time, NaN is a missing value, logs are natural, and row `i`
//! of a transition matrix is *from* state `i`.
//!
//! ```
#![doc = include_str!("tests/example.rs")]
//! ```

mod adjust;
mod chain;
mod data;
mod emission;
mod error;
mod estep;
pub mod file;
mod fit;
mod inference;
pub mod limits;
mod linear;
mod model;
mod numeric;
mod outside;
mod params;
#[cfg(test)]
mod reference;
mod runtime;
mod simd;
#[cfg(test)]
mod tests;

pub use adjust::Adjustments;
pub use chain::{RunLimits, Transitions};
pub use data::terms::Learned;
pub use data::{Column, Data, Excerpt};
pub use emission::{Covariance, Custom, CustomDomain, CustomParameter, Emission, Links};
pub use error::{Error, Remedy, Result};
pub use estep::{Expectation, Remote};
pub use file::{ModelFile, PathError};
pub use fit::{
    Algorithm, ColumnSummary, Fit, FitOptions, Intervals, Memory, Monitor, Restart, Shortlist,
    StandardErrors, Stop, Survey, Trainer, Uncertainty, fit,
};
pub use inference::{Counterpart, Forecast, Stream, StreamState, Streams};
pub use linear::Slopes;
pub use model::{Model, Part, Spec};
pub use ndarray;
pub use outside::Outside;
pub use params::Parameters;
pub use runtime::{Runtime, Watcher};
