//! Many live sequences of one model, eight at a time in the lanes.
//!
//! A call is taken in *rounds*, each of which has at most one row of any stream. Its rows are
//! scored a block at a time, and filtered by the same step as a single stream's.

mod paths;
mod records;
mod scoring;

use ndarray::ArrayView2;

use self::paths::Paths;
use self::records::Records;
use self::scoring::Scoring;
use super::batch::BLOCK;
use super::decoding::Decoding;
use super::step::Filtering;
use super::{Stream, StreamState, check_shapes};
use crate::error::{Error, Result, ensure};
use crate::inference::survivors::Survivors;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;

/// Live sequences that are numbered from zero. Each has the answers that a [`Stream`] would give.
pub struct Streams {
    model: Model,
    /// The state of one that has had no row.
    blank: StreamState,
    records: Records,
    /// Unless they only filter.
    paths: Option<Paths>,
    filtering: Filtering,
    scoring: Scoring,
    /// By stream: its rows so far in the call that is being sorted into rounds.
    turns: Vec<usize>,
    /// For each row of a call: its log-densities, and then the logs of any edges that vary.
    logs: Vec<f64>,
}

impl Stream {
    /// A collection, empty as yet, of streams with this one's model and settings.
    pub fn many(&self) -> Streams {
        let (model, StreamState { lag, filters_only, .. }) = (&self.model, &self.state);
        Streams {
            model: model.clone(),
            blank: StreamState::new(*lag, *filters_only),
            records: Records::new(model),
            paths: (!filters_only)
                .then(|| Paths::new(Decoding::new(model, *lag), model.chain.graph.substates())),
            filtering: Filtering::new(&model.chain, LANES),
            scoring: Scoring::default(),
            turns: Vec::new(),
            logs: Vec::new(),
        }
    }
}

impl Streams {
    /// The model that they run.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The number of streams.
    pub fn count(&self) -> usize {
        self.turns.len()
    }

    fn resize(&mut self, count: usize) {
        self.records.resize(count);
        self.turns.resize(count, 0);
        self.paths.iter_mut().for_each(|paths| paths.resize(count));
    }

    fn check(&self, stream: usize) -> Result<()> {
        ensure!(stream < self.count(), "there is no stream {stream}");
        Ok(())
    }

    /// A copy of one stream's [`Stream::state`].
    pub fn state(&self, stream: usize) -> Result<StreamState> {
        self.check(stream)?;
        let survivors = self.paths.as_ref().map(|paths| paths.get(stream)).unwrap_or_default();
        Ok(self.records.read(stream, StreamState { survivors, ..self.blank.clone() }))
    }

    /// A copy of one stream, which goes its own way.
    pub fn stream(&self, stream: usize) -> Result<Stream> {
        self.model.resume(self.state(stream)?)
    }

    /// Adds a stream in the [`Stream::state`] of one with the same model and settings.
    pub fn push(&mut self, state: StreamState) -> Result<()> {
        state.check(&self.model)?;
        ensure!(
            (state.lag, state.filters_only) == (self.blank.lag, self.blank.filters_only)
                && self.records.fit(&state),
            "this stream has other settings"
        );
        let stream = self.count();
        self.resize(stream + 1);
        self.records.write(stream, &state);
        if let Some(paths) = &mut self.paths {
            paths.set(stream, state.survivors);
        }
        Ok(())
    }

    /// Forgets a stream's rows, so that its next one begins a sequence.
    pub fn clear(&mut self, stream: usize) -> Result<()> {
        self.check(stream)?;
        self.records.write(stream, &self.blank);
        self.paths.iter_mut().for_each(|paths| paths.set(stream, Survivors::default()));
        Ok(())
    }

    /// One stream's [`Stream::rows`], [`Stream::log_likelihood`] and [`Stream::last_score`].
    pub fn totals(&self, stream: usize) -> Result<(usize, f64, f64)> {
        self.check(stream).map(|()| self.records.totals(stream))
    }

    /// One stream's [`Stream::decided`], or its [`Stream::flush`].
    pub fn decided(&mut self, stream: usize, flush: bool) -> Result<Vec<u32>> {
        self.check(stream)?;
        Ok(self.paths.as_mut().map_or_else(Vec::new, |paths| paths.take(stream, flush)))
    }

    /// Adds each row to the stream that has its place in `streams`, and writes the filtered
    /// probabilities of its states. The next numbers after the last stream's begin new ones.
    ///
    /// If any row is refused, all are. The error counts the rows of this call.
    pub fn update(
        &mut self,
        streams: &[usize],
        rows: ArrayView2<f64>,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        check_shapes(&self.model, rows, out)?;
        ensure!(streams.len() == rows.nrows(), "each row needs the number of its stream");
        let (before, Some(&highest)) = (self.count(), streams.iter().max()) else { return Ok(()) };
        ensure!(highest < before + streams.len(), "new streams must take the next numbers");
        self.resize(before.max(highest + 1));
        self.records.begin();
        // Only filtering can refuse a row, so it sees them all before decoding changes anything.
        if let Err(error) = self.filter(streams, rows, runtime, out) {
            self.records.roll_back();
            self.resize(before);
            return Err(error);
        }
        self.paths.iter_mut().try_for_each(|paths| paths.extend(streams, &self.logs, runtime))
    }

    /// The rows of each round.
    fn rounds(&mut self, streams: &[usize]) -> Vec<Vec<usize>> {
        let (mut first, mut later) = (Vec::with_capacity(streams.len()), Vec::<Vec<usize>>::new());
        for (row, &stream) in streams.iter().enumerate() {
            match self.turns[stream] {
                0 => first.push(row),
                turn if turn > later.len() => later.push(vec![row]),
                turn => later[turn - 1].push(row),
            }
            self.turns[stream] += 1;
        }
        first.iter().for_each(|&row| self.turns[streams[row]] = 0);
        std::iter::once(first).chain(later).collect()
    }

    /// The number of [`Self::logs`] of one row.
    fn logs_len(&self) -> usize {
        let chain = &self.model.chain;
        if self.blank.filters_only { 0 } else { chain.graph.states + chain.varying_edges() }
    }

    fn filter(
        &mut self,
        streams: &[usize],
        rows: ArrayView2<f64>,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        let rows = rows.as_standard_layout();
        let values = rows.as_slice().unwrap_or_default();
        self.logs.resize(streams.len() * self.logs_len(), 0.0);
        for (turn, round) in self.rounds(streams).iter().enumerate() {
            for block in round.chunks(BLOCK + 1) {
                runtime.check()?;
                if turn == 0 {
                    self.records.remember(block.iter().map(|&row| streams[row]));
                }
                let arrivals = Arrivals { rows: block, streams, values };
                self.scoring.load(&self.model, runtime.level(), arrivals, &self.records)?;
                self.filter_block(arrivals, runtime.level(), out)?;
            }
        }
        Ok(())
    }

    fn filter_block(&mut self, arrivals: Arrivals, level: Level, out: &mut [f64]) -> Result<()> {
        let (logs_len, Self { model, records, filtering, scoring, logs, .. }) =
            (self.logs_len(), self);
        let (chain, states, width) = (&*model.chain, model.states(), model.spec().width);
        for (first, rows) in (0..).step_by(LANES).zip(arrivals.rows.chunks(LANES)) {
            // Spare lanes repeat the last row.
            let members = per_lane(|lane| first + lane.min(rows.len() - 1));
            let streams = members.map(|member| arrivals.streams[arrivals.rows[member]]);
            let starting = records.gather(streams, filtering);
            filtering.read(chain, &scoring.block, members.map(|member| scoring.place(member)));
            let scores = filtering.step(level, chain, starting);
            for (lane, &row) in rows.iter().enumerate() {
                let score = scores.0[lane];
                if score == f64::NEG_INFINITY {
                    return Err(Error::Impossible { sequence: 0, row });
                }
                let last = if scoring.is_observed(first + lane) { score } else { f64::NAN };
                let values = &arrivals.values[row * width..][..width];
                records.advance(streams[lane], (score, last), filtering.parts(lane), values);
                filtering.write(lane, &mut out[row * states..][..states]);
                if logs_len > 0 {
                    let own = &mut logs[row * logs_len..][..logs_len];
                    scoring.block.write_best_logs(chain, scoring.place(first + lane), own);
                }
            }
        }
        Ok(())
    }
}

/// Some rows of a call, each of a different stream.
#[derive(Clone, Copy)]
struct Arrivals<'a> {
    rows: &'a [usize],
    /// The stream and the values of every row of the call.
    streams: &'a [usize],
    values: &'a [f64],
}
