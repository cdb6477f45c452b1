//! A model part of the way through a live sequence.

use serde::{Deserialize, Serialize};

use super::{ModelFile, Value};
use crate::error::{Result, ensure};
use crate::{Stream, StreamState, Streams};

/// A stream, with the model that it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamFile {
    /// The model.
    pub model: ModelFile,
    /// The [`Stream::state`].
    pub state: StreamState,
    /// How rows reach it, if they have times or labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<Feed>,
}

/// What lies between the rows that a user passes and those that a stream reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    /// Whether the stream runs on the model [marked](crate::Model::marked) for gaps.
    pub gaps: bool,
    /// Whether it runs on the model [labelled](crate::Model::labelled) with weights.
    pub labels: bool,
    /// The last time stamp, if there is one.
    pub last: Value,
    /// The rows that were passed, which leaves out the blank ones put into gaps.
    pub passed: usize,
    /// The stream's rows whose decided states have been taken.
    pub taken: usize,
    /// The first row and the length of each run of blank rows that is not yet taken.
    pub blanks: Vec<(usize, usize)>,
}

impl StreamFile {
    /// The stream, ready for its next row. That has the columns which any [`Self::feed`] adds.
    pub fn resume(&self) -> Result<Stream> {
        let mut model = self.model.model.clone();
        if self.feed.as_ref().is_some_and(|feed| feed.gaps) {
            model = model.marked(true, false)?;
        }
        if self.feed.as_ref().is_some_and(|feed| feed.labels) {
            model = model.labelled(true)?;
        }
        model.resume(self.state.clone())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.model.check()?;
        let rows = self.resume()?.rows();
        self.feed.iter().try_for_each(|feed| feed.check(rows))
    }
}

impl Feed {
    fn check(&self, rows: usize) -> Result<()> {
        let ends = self.blanks.iter().map(|&(first, count)| first.saturating_add(count));
        ensure!(
            ends.chain([self.passed, self.taken]).all(|end| end <= rows),
            "its gaps do not match its rows"
        );
        Ok(())
    }
}

/// Many streams of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamsFile {
    /// One that has had no row, with the model and the settings of them all.
    pub blank: StreamFile,
    /// The streams, in order.
    pub streams: Vec<NamedStream>,
}

/// One stream among many.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedStream {
    /// What it is called.
    pub id: Value,
    /// As in a [`StreamFile`].
    pub state: StreamState,
    /// As in a [`StreamFile`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<Feed>,
}

impl StreamsFile {
    /// The streams, numbered in their order here.
    pub fn resume(&self) -> Result<Streams> {
        let mut streams = self.blank.resume()?.many();
        self.streams.iter().try_for_each(|each| streams.push(each.state.clone()))?;
        Ok(streams)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.blank.check()?;
        for NamedStream { state, feed, .. } in &self.streams {
            ensure!(feed.is_some() == self.blank.feed.is_some(), "only some streams have times");
            feed.iter().try_for_each(|feed| feed.check(state.rows()))?;
        }
        self.resume().map(drop)
    }
}
