//! Fitting by expectation maximisation, from many starts.
//!
//! A [`Problem`](problem::Problem) is the model with what is known of it and of the data. `init`
//! makes starting values for it, `em` climbs from them, and `search` decides which deserve the work.

mod clusters;
mod constraints;
mod designs;
mod em;
mod information;
mod init;
mod online;
mod options;
mod problem;
mod regressors;
mod search;
mod survey;
mod trainer;
mod uncertainty;
mod variational;

pub use em::Monitor;
pub use online::Memory;
pub use options::{Algorithm, Fit, FitOptions, Restart, Stop};
pub use search::Shortlist;
pub use survey::{ColumnSummary, Survey};
pub use trainer::Trainer;
pub use uncertainty::{Intervals, StandardErrors, Uncertainty};

use crate::data::Data;
use crate::error::Result;
use crate::model::Spec;
use crate::runtime::Runtime;

/// Fits a model to data in memory.
///
/// A `monitor` values each accepted model, higher being better. It stops each run when its patience
/// is out, takes it back to its best step, and picks among the starts.
pub fn fit(
    spec: Spec,
    data: &Data,
    options: FitOptions,
    monitor: Option<&Monitor>,
    runtime: &Runtime,
) -> Result<Fit> {
    let survey = Trainer::survey(&spec, &options, data, runtime)?;
    Trainer::new(spec, options, survey)?.fit(data, monitor, runtime)
}
