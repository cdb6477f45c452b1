//! A model part of the way through a live sequence.

use serde::{Deserialize, Serialize};

use super::ModelFile;
use crate::error::Result;
use crate::{Stream, StreamState};

/// A stream, with the model that it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamFile {
    /// The model.
    pub model: ModelFile,
    /// The [`Stream::state`].
    pub state: StreamState,
}

impl StreamFile {
    /// The stream, ready for its next row.
    pub fn resume(&self) -> Result<Stream> {
        self.model.model.resume(self.state.clone())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.model.check()?;
        self.resume().map(drop)
    }
}
