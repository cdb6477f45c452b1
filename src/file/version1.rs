//! Files of version 1, which held a model beside text that only its writer could read.

use serde::Deserialize;

use super::{ModelFile, Value, arrays, corrupt, parse};
use crate::error::Result;
use crate::{Model, Parameters, Spec};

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
