//! A model for each group of some data.

use serde::{Deserialize, Serialize};

use super::{ModelFile, Value};
use crate::error::{Result, ensure};

/// Models that were fitted apart, each to one group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FleetFile {
    /// Each group that was fitted, with its model.
    pub models: Vec<(Value, ModelFile)>,
    /// Each that was not, with the reason.
    pub errors: Vec<(Value, String)>,
}

impl FleetFile {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(!self.models.is_empty(), "it has no models");
        self.models.iter().try_for_each(|(_, model)| model.check())
    }
}
