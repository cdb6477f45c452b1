//! Fitting by expectation maximisation, from many starts.

mod accelerate;
mod constraints;
mod drive;
mod features;
mod finish;
mod mutants;
mod offspring;
mod options;
mod outline;
mod race;
mod regressors;
mod relocate;
mod rescue;
mod run;
mod schedule;
mod search;
mod spikes;
mod starts;
mod survey;
mod trainer;
mod uncertainty;

pub use drive::{Monitor, Remote};
pub use options::{Fit, FitOptions, Restart, Stop};
pub use search::Shortlist;
pub use survey::Survey;
pub use trainer::Trainer;
pub use uncertainty::StandardErrors;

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
