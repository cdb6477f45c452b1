//! Filtering and decoding one sequence as its rows arrive.
//!
//! A long batch is swept as a sequence of its own. That is wrong at first, but most chains forget.
//! So the stream runs the head of the batch row by row beside a *twin*, which starts afresh as the
//! sweep does. From where the two agree, as the two sides of a cut must, the sweep's answers are
//! the stream's. If they never do, the whole batch goes row by row.

mod batch;
mod decoding;
mod filtering;
mod many;
mod step;

use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use self::batch::{Batch, Block};
use self::decoding::Decoding;
pub use self::many::Streams;
use self::step::Filtering;
use super::Forecast;
use super::passage::{Passage, Question};
use super::snapshots::plain;
use super::survivors::Survivors;
use crate::chain::Graph;
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::Lanes;

/// All that a [`Stream`] has learned from its rows, for storing. The names and the order of its
/// fields, and of those within them, are part of the file format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamState {
    lag: Option<usize>,
    rows: usize,
    log_likelihood: f64,
    last_score: f64,
    /// By node: the filtered probability, as the bits of extended-range numbers.
    filtered: Vec<f64>,
    /// The rows that the next one's lags and transitions refer to.
    recent: Vec<f64>,
    survivors: Survivors,
    /// Whether it keeps no paths, and so decides no state.
    #[serde(default)]
    filters_only: bool,
}

impl StreamState {
    fn new(lag: Option<usize>, filters_only: bool) -> Self {
        Self { lag, filters_only, last_score: f64::NAN, ..Self::default() }
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Checks that it could be of this model. It may be from a file.
    fn check(&self, model: &Model) -> Result<()> {
        let (graph, width) = (&model.chain.graph, model.spec().width);
        let fits = self.filtered.len() == if self.rows == 0 { 0 } else { 2 * graph.nodes() }
            && self.recent.len().is_multiple_of(width)
            && self.recent.len() / width <= self.rows;
        ensure!(fits && self.survivors.fits(graph), "this stream was made by another model");
        Ok(())
    }

    fn filtered_parts(&self) -> impl Iterator<Item = (f64, f64)> {
        self.filtered.as_chunks::<2>().0.iter().map(|&parts| parts.into())
    }

    /// The same in a larger graph, with its substates at these `places`, if it has so many.
    pub(crate) fn spread(&self, places: &[usize], graph: &Graph) -> Option<Self> {
        let own = self.filtered.as_chunks::<2>().0;
        (own.len() == places.len() + graph.silent_states).then_some(())?;
        let mut filtered = vec![[0.0; 2]; graph.nodes()];
        places.iter().zip(own).for_each(|(&place, &parts)| filtered[place] = parts);
        let survivors = self.survivors.spread(places, graph.substates())?;
        Some(Self { filtered: filtered.into_flattened(), survivors, ..self.clone() })
    }
}

/// A live sequence, at constant cost a row. A refused row leaves it as it was.
pub struct Stream {
    model: Model,
    state: StreamState,
    filtering: Filtering,
    decoding: Decoding,
    block: Block,
    /// Room for the next [`StreamState::recent`].
    spare: Vec<f64>,
    /// What the last call of [`Self::time_to`] worked out of the model.
    passage: Option<Passage>,
}

impl Model {
    /// Starts a live sequence. With a `lag`, a state is decided at most that many rows late, by the
    /// path that is best by then, or by the fewest allowed moves back to it. Without one, decided
    /// states are exactly those of [`Self::decode`].
    pub fn stream(&self, lag: Option<usize>) -> Stream {
        Stream {
            model: self.clone(),
            state: StreamState::new(lag, false),
            filtering: Filtering::new(&self.chain, 1),
            decoding: Decoding::new(self, lag),
            block: Block::default(),
            spare: Vec::new(),
            passage: None,
        }
    }

    /// Starts a live sequence that decides no state, and so runs in constant memory.
    pub fn filtering_stream(&self) -> Stream {
        Stream { state: StreamState::new(None, true), ..self.stream(None) }
    }

    /// Takes up a stream of this model from its [`Stream::state`].
    pub fn resume(&self, state: StreamState) -> Result<Stream> {
        state.check(self)?;
        let blank = self.stream(state.lag);
        Ok(Stream { state, ..blank })
    }
}

fn check_shapes(model: &Model, rows: ArrayView2<f64>, out: &[f64]) -> Result<()> {
    let (width, (count, found)) = (model.spec().width, rows.dim());
    ensure!(found == width, "a row has {found} values but the model reads {width}");
    ensure!(out.len() == count * model.states(), "the output needs a value for each row and state");
    Ok(())
}

impl Stream {
    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Whether it decides states, rather than only filtering.
    pub fn decodes(&self) -> bool {
        !self.state.filters_only
    }

    /// The log-likelihood of all rows so far.
    pub fn log_likelihood(&self) -> f64 {
        self.state.log_likelihood
    }

    /// The log-likelihood of the last row given the earlier ones. It is NaN if nothing was
    /// observed.
    pub fn last_score(&self) -> f64 {
        self.state.last_score
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.state.rows
    }

    /// What [`Model::resume`] needs to carry on.
    pub fn state(&self) -> &StreamState {
        &self.state
    }

    /// Takes the states that have become final since the last call.
    pub fn decided(&mut self) -> Vec<u32> {
        self.decoding.take(&mut self.state.survivors, false)
    }

    /// Takes the states of all remaining rows, by the path that is best now.
    pub fn flush(&mut self) -> Vec<u32> {
        self.decoding.take(&mut self.state.survivors, true)
    }

    /// The forecast from the last row. `future` is as for [`Model::sample`].
    pub fn forecast(&self, steps: usize, future: Option<ArrayView2<f64>>) -> Result<Forecast> {
        ensure!(self.state.rows > 0, "a stream needs at least one row before it can forecast");
        let last = self.state.filtered_parts().take(self.model.chain.graph.substates()).map(plain);
        Ok(Forecast::blank(&self.model, steps, future)?.after(last.collect(), &self.state.recent))
    }

    /// [`Model::time_to`] at the last row.
    pub fn time_to(
        &mut self,
        states: Option<&[usize]>,
        levels: Option<&[f64]>,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        let Self { model, state, passage, .. } = self;
        ensure!(state.rows > 0, "a stream needs at least one row before it can forecast");
        let last_row = &state.recent[state.recent.len().saturating_sub(model.spec().width)..];
        let question = Question::new(model, states, levels)?
            .at(model, |column| last_row.get(column).copied().unwrap_or(f64::NAN));
        let known = match passage.take().filter(|known| known.question == question) {
            Some(known) => known,
            None => Passage::new(model, question, runtime)?,
        };
        let last = state.filtered_parts().take(model.chain.graph.substates()).map(plain);
        let filtered: Vec<_> = last.map(Lanes::splat).collect();
        let mut out = vec![Lanes::ZERO; known.question.width()];
        passage.insert(known).write(runtime.level(), &filtered, &mut out);
        Ok(out.iter().map(|lanes| lanes.0[0]).collect())
    }

    /// Adds rows, and gives the filtered probabilities of the states at each.
    pub fn extend(&mut self, rows: ArrayView2<f64>, runtime: &Runtime) -> Result<Array2<f64>> {
        super::matrix(rows.nrows(), self.model.states(), |out| self.extend_into(rows, runtime, out))
    }

    /// Adds rows one at a time, and gives their probabilities and each one's [`Self::last_score`].
    /// Unlike a long batch's, their last bits do not depend on later rows. A refused row leaves
    /// those before it added.
    pub fn step_through(
        &mut self,
        rows: ArrayView2<f64>,
        runtime: &Runtime,
    ) -> Result<(Array2<f64>, Vec<f64>)> {
        let (states, mut scores) = (self.model.states(), Vec::with_capacity(rows.nrows()));
        let filtered = super::matrix(rows.nrows(), states, |out| {
            for (row, out) in rows.axis_chunks_iter(Axis(0), 1).zip(out.chunks_exact_mut(states)) {
                runtime.check()?;
                self.extend_into(row, runtime, out)?;
                scores.push(self.last_score());
            }
            Ok(())
        })?;
        Ok((filtered, scores))
    }

    /// [`Self::extend`] into the caller's row-major memory.
    pub fn extend_into(
        &mut self,
        rows: ArrayView2<f64>,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        check_shapes(&self.model, rows, out)?;
        let count = rows.nrows();
        if count == 0 {
            return Ok(());
        }
        let Self { model, state, filtering, decoding, block, spare, .. } = self;
        let (seen, recent, rows) = (state.rows, &state.recent[..], rows.view());
        let goes_on = seen > 0;
        let batch = Batch { model, runtime, seen, recent, rows, goes_on, is_stoppable: true };
        block.clear();
        filtering.set_parts(runtime.level(), state.filtered_parts());
        // Only filtering can refuse a row, so it sees them all before anything changes.
        let scores = filtering.extend(&batch, block, out)?;
        if !state.filters_only {
            decoding.extend(&batch, block, &mut state.survivors)?;
        }
        batch.copy_with_context(count..count, spare);
        std::mem::swap(&mut state.recent, spare);
        state.rows += count;
        state.log_likelihood += scores.total;
        state.last_score = scores.last;
        state.filtered.clear();
        state.filtered.extend(filtering.parts(0).flat_map(<[f64; 2]>::from));
        Ok(())
    }
}
