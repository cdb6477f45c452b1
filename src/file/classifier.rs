//! A model for each class of sequence.

use serde::{Deserialize, Serialize};

use super::{ModelFile, Settings, Value};
use crate::error::{Result, ensure};

/// A classifier, which gives a sequence the class with the highest prior times likelihood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassifierFile {
    /// The classes. Their models all read the same columns.
    pub classes: Vec<Class>,
    /// The writer's own.
    pub settings: Settings,
}

/// One class of sequence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Class {
    /// What it is called.
    pub label: Value,
    /// Its share of the training sequences.
    pub prior: f64,
    /// The model of its sequences.
    pub model: ModelFile,
}

impl ClassifierFile {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(!self.classes.is_empty(), "it has no classes");
        let first = &self.classes[0].model;
        for Class { prior, model, .. } in &self.classes {
            model.check()?;
            ensure!(*prior > 0.0 && *prior <= 1.0, "the prior of a class is {prior}");
            ensure!(model.schema == first.schema, "its classes read different columns");
        }
        Ok(())
    }
}
