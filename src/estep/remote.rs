//! The E-step on partitions that are elsewhere.

use super::{EStep, Expectation, LocalEStep};
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::runtime::Runtime;

/// Gives the expectation over all partitions for each set of values, with statistics if asked.
pub type Remote<'a> = dyn Fn(Vec<Vec<f64>>, bool) -> Result<Vec<Expectation>> + 'a;

pub(crate) struct Cluster<'a>(pub &'a Remote<'a>);

impl EStep for Cluster<'_> {
    fn expect(&self, models: &[&Model], statistics: bool, _: &Runtime) -> Result<Vec<Expectation>> {
        if models.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.0(models.iter().map(|model| model.flat()).collect(), statistics)?;
        let fits = |(found, model): (&Expectation, &&Model)| {
            !statistics || found.statistics.len() == model.statistics_len()
        };
        ensure!(
            found.len() == models.len() && found.iter().zip(models).all(fits),
            "these expectations are for other models"
        );
        Ok(found)
    }

    fn local(&self) -> Option<&dyn LocalEStep> {
        None
    }
}
