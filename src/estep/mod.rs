//! The E-step: the expected counts and moments of some data under each of several models.
//!
//! A fit sees only [`EStep`]. Behind it is a sweep over the rows, a pass over compressed symbols,
//! a sweep over the caller's densities, or a cluster that adds up the E-steps of its partitions.

mod best_path;
mod compressed;
mod custom;
mod remote;
pub(crate) mod sweep;
mod swept;

pub(crate) use best_path::AlongBestPath;
use custom::Replacements;
pub(crate) use custom::outside;
pub(crate) use remote::Cluster;
pub use remote::Remote;
use serde::{Deserialize, Serialize};
pub(crate) use swept::Swept;

use crate::data::Data;
use crate::data::profile::Profile;
use crate::error::Result;
use crate::model::{Model, Structure};
use crate::numeric::add_to;
use crate::runtime::Runtime;

/// What one pass over some data says about one model. Those of separate data add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expectation {
    pub(crate) log_likelihood: f64,
    /// For [`Structure::statistics`] to name. It is empty if only the likelihood was asked for.
    pub(crate) statistics: Vec<f64>,
}

impl Expectation {
    /// In place of a log-likelihood: the caller's update has broken down, so its run is worthless.
    pub(crate) const BROKEN: f64 = f64::INFINITY;

    /// Adds the expectation of other data under the same model.
    pub fn merge(&mut self, other: &Self) {
        self.log_likelihood += other.log_likelihood;
        add_to(&mut self.statistics, &other.statistics);
    }
}

pub(crate) trait EStep {
    /// The expectation under each of any number of models of one structure.
    fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>>;

    /// Itself, if the data is in this process.
    fn local(&self) -> Option<&dyn LocalEStep>;
}

/// An E-step on data in memory, which threads can share.
pub(crate) trait LocalEStep: EStep + Sync {
    fn data(&self) -> &Data<'_>;

    /// What makes [`Self::data`] fit for a question to this model, through [`Data::replaced`]. It is
    /// `None` if the model's values give the caller's families no densities.
    fn replacements(&self, _model: &Model, _runtime: &Runtime) -> Result<Option<Replacements>> {
        Ok(Some(Vec::new()))
    }

    /// Rough nanoseconds of one model's E-step.
    fn cost(&self, model: &Model) -> f64;

    /// How many models it works on at once.
    fn batch_len(&self, model: &Model) -> usize;

    /// The nanoseconds that threads could share by taking whole models. It is zero where one
    /// model's pass is large enough to share out more evenly.
    fn spreading_cost(&self, model: &Model, models: usize) -> f64 {
        let pass = self.cost(model);
        let is_shared = pass > 2e6 && self.data().rows() > 32_768 && self.batch_len(model) == 1;
        if is_shared { 0.0 } else { pass * models as f64 }
    }
}

impl dyn LocalEStep + '_ {
    /// Asks a question of the data as this model reads it.
    pub fn ask<T>(
        &self,
        model: &Model,
        runtime: &Runtime,
        question: impl FnOnce(&Data) -> Result<T>,
    ) -> Result<T> {
        question(&self.data().replaced(&self.replacements(model, runtime)?.unwrap_or_default()))
    }
}

/// The quickest way to take many E-steps on some data. `surveyed` has the profile of each column,
/// and the number of rows, of some data that includes it.
pub(crate) fn prepare<'a>(
    structure: &Structure,
    data: &'a Data<'a>,
    surveyed: (&[Profile], usize),
    runtime: &Runtime,
) -> Result<Box<dyn LocalEStep + 'a>> {
    if structure.fitted_customs().next().is_some() {
        return Ok(Box::new(custom::WithCustom::new(structure, data, false, runtime)?));
    }
    Ok(match compressed::Compressed::new(structure, data, surveyed, runtime)? {
        Some(compressed) => Box::new(compressed::OnCompressed { compressed, rows: Swept(data) }),
        None => Box::new(Swept(data)),
    })
}

/// The same for the E-steps of Viterbi training.
pub(crate) fn prepare_best_path<'a>(
    structure: &Structure,
    data: &'a Data<'a>,
    runtime: &Runtime,
) -> Result<Box<dyn LocalEStep + 'a>> {
    Ok(match structure.fitted_customs().next() {
        Some(_) => Box::new(custom::WithCustom::new(structure, data, true, runtime)?),
        None => Box::new(AlongBestPath(data)),
    })
}
