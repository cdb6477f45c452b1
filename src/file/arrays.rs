//! How parameters, and a model with them, are stored.

use ndarray::ArrayD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Parameters;

/// Spelled out so that the format does not follow another crate's.
#[derive(Serialize, Deserialize)]
struct Array {
    name: String,
    shape: Vec<usize>,
    values: Vec<f64>,
}

pub(super) fn serialize<S: Serializer>(arrays: &Parameters, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(arrays.iter().map(|(name, array)| Array {
        name: name.clone(),
        shape: array.shape().to_vec(),
        values: array.iter().copied().collect(),
    }))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Parameters, D::Error> {
    let restore = |Array { name, shape, values }| {
        Ok((name, ArrayD::from_shape_vec(shape, values).map_err(D::Error::custom)?))
    };
    Vec::deserialize(from)?.into_iter().map(restore).collect()
}

/// A model as its spec and its parameters, which are checked as they are read.
pub(super) mod model {
    use super::*;
    use crate::{Model, Spec};

    #[derive(Serialize, Deserialize)]
    struct Stored {
        spec: Spec,
        #[serde(with = "super")]
        parameters: Parameters,
    }

    pub fn serialize<S: Serializer>(model: &Model, to: S) -> Result<S::Ok, S::Error> {
        Stored { spec: model.spec().clone(), parameters: model.parameters() }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Model, D::Error> {
        let Stored { spec, parameters } = Stored::deserialize(from)?;
        Model::new(spec, &parameters).map_err(D::Error::custom)
    }
}
