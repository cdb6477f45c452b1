//! The file format: a checked header around one MessagePack map. `docs/files.md` describes it.
//!
//! The types here are the schema, so the name of each field is part of the format. A new field
//! needs a default. Any other change needs a new version, and a migration like that in `version1`.

mod arrays;
mod classifier;
mod discretizer;
mod disk;
mod fleet;
mod header;
mod model;
mod record;
mod schema;
mod stream;
mod time;
mod value;
mod version1;

use std::io::{self, Read};
use std::path::Path;

pub use classifier::{Class, ClassifierFile};
pub use discretizer::{Bins, DiscretizerFile};
pub use disk::PathError;
pub use fleet::FleetFile;
pub use model::{ModelFile, States};
pub use record::{FitRecord, Start};
pub use schema::{Field, Schema, Unknown};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use stream::{Feed, NamedStream, StreamFile, StreamsFile};
pub use time::{Span, Time};
pub use value::{Settings, Value};

use crate::error::{Error, Result};

/// Deep enough for any model, and shallow enough for any stack.
const MAX_DEPTH: usize = 64;

/// Whatever a file holds. [`ModelFile`] reads and writes the usual kind directly.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a program holds one at a time")]
pub enum Document {
    /// One model.
    Model(ModelFile),
    /// A model part of the way through a live sequence.
    Stream(StreamFile),
    /// A model for each class of sequence.
    Classifier(ClassifierFile),
    /// The bins that turn readings into symbols.
    Discretizer(DiscretizerFile),
    /// Many live sequences of one model.
    Streams(StreamsFile),
    /// A model for each group.
    Fleet(FleetFile),
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::File(format!("the model file is corrupt: {cause}"))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(body);
    reader.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut reader).map_err(corrupt)
}

impl Document {
    /// The bytes of the file. It is an error if the parts do not agree.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.check()?;
        Ok(header::wrap(&rmp_serde::to_vec_named(self).map_err(io::Error::other)?))
    }

    /// Reads and checks a file of any version up to this one.
    pub fn read(source: impl Read) -> Result<Self> {
        let document = match header::unwrap(source)? {
            (1, body) => Self::Model(version1::migrate(&body)?),
            (_, body) => parse(&body)?,
        };
        document.check().map_err(corrupt)?;
        Ok(document)
    }

    /// Reads the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        disk::at_path(path.as_ref(), |path| Self::read(std::fs::File::open(path)?))
    }

    /// Writes beside `path` and then renames, so that the path always holds a whole file. A link is
    /// followed. A pipe or a device is refused, as the rename would remove it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        disk::at_path(path.as_ref(), |path| disk::replace(path, &self.to_bytes()?))
    }

    fn check(&self) -> Result<()> {
        match self {
            Self::Model(file) => file.check(),
            Self::Stream(file) => file.check(),
            Self::Classifier(file) => file.check(),
            Self::Discretizer(file) => file.check(),
            Self::Streams(file) => file.check(),
            Self::Fleet(file) => file.check(),
        }
    }
}
