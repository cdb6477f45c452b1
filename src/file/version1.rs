//! Files of version 1, which held a model beside text that only its writer could read, and the
//! streams of that time.

use serde::Deserialize;

use super::{ModelFile, Value, arrays, corrupt, parse};
use crate::chain::LifeTable;
use crate::error::Result;
use crate::{Model, Parameters, Spec, Stream, StreamState};

#[derive(Deserialize)]
struct Body {
    spec: Spec,
    #[serde(with = "arrays")]
    parameters: Parameters,
    notes: String,
    /// Those that the notes refer to.
    #[serde(with = "arrays")]
    arrays: Parameters,
}

/// The model, with any notes and their arrays kept as the setting `version_1` for that writer.
pub(super) fn migrate(body: &[u8]) -> Result<ModelFile> {
    let Body { spec, parameters, notes, arrays } = parse(body)?;
    let mut file = ModelFile::from(Model::new(spec, &parameters).map_err(corrupt)?);
    if !notes.is_empty() {
        let arrays = arrays.into_iter().map(|(name, array)| {
            let shape = array.shape().iter().map(|&len| Value::Int(len as i64)).collect();
            let bytes = array.iter().flat_map(|value| value.to_le_bytes()).collect();
            (name, Value::List(vec![Value::List(shape), Value::Bytes(bytes)]))
        });
        let kept = vec![Value::Text(notes), Value::Map(arrays.collect())];
        file.settings.insert("version_1".into(), Value::List(kept));
    }
    Ok(file)
}

impl Model {
    /// [`Self::resume`] for a stream of version 1, which may lack the oldest ages of a bounded
    /// distribution of sojourns.
    pub fn resume_version_1(&self, state: StreamState) -> Result<Stream> {
        let Some(chain) = &self.chain.life_tables else { return self.resume(state) };
        let tracked = |table: &LifeTable| {
            let limits = std::iter::successors(Some(16), |ages| Some(ages + ages / 8));
            let mut limits = limits.take_while(|&ages| ages < table.substates.len());
            let ages = limits.find(|&ages| table.surviving[ages] < 1e-13);
            table.substates.clone().take(ages.unwrap_or(usize::MAX))
        };
        let places: Vec<usize> = chain.tables.iter().flat_map(tracked).collect();
        let spread = state.spread(&places, &self.chain.graph);
        self.resume(spread.unwrap_or(state))
    }
}
