//! A model with its labels, its columns and the record of its fit.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Document, FitRecord, Schema, Settings, Value, arrays, disk};
use crate::error::{Error, Result, ensure};
use crate::{Emission, Model};

/// A model with all that is known about it. `ModelFile::from(model)` knows only the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelFile {
    /// The model, bit for bit.
    #[serde(with = "arrays::model")]
    pub model: Model,
    /// What its states are called.
    pub states: States,
    /// Its columns and their symbols. Without them, columns go by position and symbols are codes.
    pub schema: Option<Schema>,
    /// How it was fitted, if it was.
    pub fit: Option<FitRecord>,
    /// The writer's own.
    pub settings: Settings,
}

/// The names of a model's states, and how they came to be numbered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct States {
    /// The label of each state.
    pub labels: Vec<Value>,
    /// Whether the labels were matched to the states only by sorting those.
    pub sorted: bool,
    /// If the states have been reordered since the fit: the number that each had in it.
    pub order: Option<Vec<usize>>,
}

impl From<Model> for ModelFile {
    fn from(model: Model) -> Self {
        let labels = (0..).take(model.states()).map(Value::Int).collect();
        let states = States { labels, sorted: false, order: None };
        Self { model, states, schema: None, fit: None, settings: Settings::new() }
    }
}

/// The number of codes that a family reads, if it reads symbols.
fn codes(family: &Emission) -> Option<usize> {
    match family {
        Emission::Categorical { symbols } => Some(*symbols),
        Emission::Mixture { family, .. } | Emission::Linked { law: family, .. } => codes(family),
        _ => None,
    }
}

impl ModelFile {
    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Document::Model(self.clone()).to_bytes()
    }

    /// Reads and checks a file that holds one model.
    pub fn read(source: impl Read) -> Result<Self> {
        match Document::read(source)? {
            Document::Model(file) => Ok(file),
            _ => Err(Error::File("this file is not of one model: read it as a Document".into())),
        }
    }

    /// Reads the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        disk::at_path(path.as_ref(), |path| Self::read(std::fs::File::open(path)?))
    }

    /// Writes the file at `path`, as [`Document::save`] does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Document::Model(self.clone()).save(path)
    }

    pub(super) fn check(&self) -> Result<()> {
        let (spec, States { labels, order, .. }) = (self.model.spec(), &self.states);
        ensure!(labels.len() == spec.states, "its labels do not match its states");
        let mut as_fitted = self.model.clone();
        if let Some(order) = order {
            let mut inverse: Vec<usize> = (0..order.len()).collect();
            inverse.sort_by_key(|&state| order[state]);
            ensure!(
                inverse.iter().map(|&state| order[state]).eq(0..spec.states),
                "its order does not list each state once"
            );
            as_fitted = as_fitted.reordered(&inverse)?;
        }
        self.fit.iter().try_for_each(|fit| fit.check(&as_fitted))?;
        let Some(schema) = &self.schema else { return Ok(()) };
        schema.check()?;
        let width = schema.encoded_width() + spec.customs().count() * spec.states;
        ensure!(width == spec.width, "its columns do not match its values");
        let mut expected = vec![None; spec.width];
        for part in &spec.emissions {
            part.columns.iter().for_each(|&column| expected[column] = codes(&part.family));
        }
        ensure!(
            schema.columns.iter().zip(expected).all(|(column, codes)| column.codes() == codes),
            "its symbols do not match its values"
        );
        Ok(())
    }
}
