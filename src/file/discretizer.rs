//! The bins that turn readings into symbols.

use serde::{Deserialize, Serialize};

use super::{Schema, Settings, Value};
use crate::error::{Result, ensure};

/// The bins of each column of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiscretizerFile {
    /// The columns that are read.
    pub schema: Schema,
    /// The bins of each.
    pub bins: Vec<Bins>,
    /// Part of the way through a live sequence: the bin of each column's last reading, if any.
    pub last: Option<Vec<Option<usize>>>,
    /// The writer's own.
    pub settings: Settings,
}

/// One column's bins. A reading on an edge is in the bin above, and the end bins are open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bins {
    /// The rising edges between the bins.
    pub edges: Vec<f64>,
    /// The label of each bin.
    pub labels: Vec<Value>,
    /// How far a reading must pass an edge to leave the bin of the one before it.
    pub hysteresis: f64,
}

impl DiscretizerFile {
    pub(super) fn check(&self) -> Result<()> {
        self.schema.check()?;
        ensure!(
            !self.bins.is_empty() && self.bins.len() == self.schema.columns.len(),
            "its bins do not match its columns"
        );
        for Bins { edges, labels, hysteresis } in &self.bins {
            ensure!(
                edges.iter().all(|edge| edge.is_finite()) && edges.is_sorted(),
                "its edges are not finite and rising"
            );
            ensure!(labels.len() == edges.len() + 1, "its labels do not match its edges");
            ensure!((0.0..f64::INFINITY).contains(hysteresis), "its hysteresis is {hysteresis}");
        }
        let Some(last) = &self.last else { return Ok(()) };
        let exists = |(bin, bins): (&Option<usize>, &Bins)| bin.unwrap_or(0) < bins.labels.len();
        ensure!(
            last.len() == self.bins.len() && last.iter().zip(&self.bins).all(exists),
            "its last readings are not among its bins"
        );
        Ok(())
    }
}
