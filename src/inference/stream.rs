//! Filtering and decoding one sequence as its rows arrive.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::Forecast;
use super::survivors::Survivors;
use crate::chain::Weights;
use crate::chain::kernel::{ChainLanes, Choice, Kernel, with_kernel};
use crate::data::Data;
use crate::data::rows::Loaded;
use crate::error::{Error, Result, ensure, invalid};
use crate::estep::sweep::{rescale, weigh};
use crate::limits::check_room;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::elementary::ln_all;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::semiring::{Extended, Semiring};

const BLOCK: usize = 31 * LANES;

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
}

/// A live sequence, at constant cost a row. A refused row leaves it as it was.
pub struct Stream {
    model: Model,
    state: StreamState,
    chain_lanes: ChainLanes<Extended>,
    log_start: Vec<f64>,
    log_transitions: Vec<f64>,
    /// The recent rows and then the new ones.
    table: Vec<f64>,
    loaded: Loaded,
    logs: Panel,
    transitions: Panel,
    /// The filtered nodes, the predicted substates, a row's densities and its transitions.
    vectors: [Vec<Extended>; 4],
}

impl Model {
    /// Starts a live sequence. With a `lag`, a state is decided at most that many rows late, by the
    /// path that is best by then. Without one, decided states are exactly those of
    /// [`Self::decode`].
    pub fn stream(&self, lag: Option<usize>) -> Stream {
        let (chain, graph) = (&*self.chain, &self.chain.graph);
        let chain_lanes =
            ChainLanes::new(Level::new(), [chain; LANES], &Choice::new::<Extended>(chain, true, 1));
        let sizes = [graph.nodes(), graph.substates(), graph.states, chain.varying_edges()];
        Stream {
            model: self.clone(),
            state: StreamState { lag, last_score: f64::NAN, ..StreamState::default() },
            chain_lanes,
            log_start: ln_all(&chain.start),
            log_transitions: if chain.is_varying() {
                vec![0.0; graph.edge_count()]
            } else {
                ln_all(&chain.weights_at(&[]))
            },
            table: Vec::new(),
            loaded: Loaded::default(),
            logs: Panel::default(),
            transitions: Panel::default(),
            vectors: sizes.map(|len| vec![Extended::ZERO; len]),
        }
    }

    /// Takes up a stream of this model from its [`Stream::state`].
    pub fn resume(&self, state: StreamState) -> Result<Stream> {
        let graph = &self.chain.graph;
        let filtered = if state.rows == 0 { 0 } else { 2 * graph.nodes() };
        let fits = state.filtered.len() == filtered
            && state.recent.len().is_multiple_of(self.spec().width)
            && state.recent.len() / self.spec().width <= state.rows;
        ensure!(fits && state.survivors.fits(graph), "this stream was made by another model");
        Ok(Stream { state, ..self.stream(None) })
    }
}

impl Stream {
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
        std::mem::take(&mut self.state.survivors.decided)
    }

    /// Takes the states of all remaining rows, by the path that is best now.
    pub fn flush(&mut self) -> Vec<u32> {
        self.state.survivors.force(&self.model.chain.graph, 0);
        self.decided()
    }

    /// The forecast from the last row. `future` is as for [`Model::sample`].
    pub fn forecast(&self, steps: usize, future: Option<ArrayView2<f64>>) -> Result<Forecast> {
        ensure!(self.state.rows > 0, "a stream needs at least one row before it can forecast");
        let substates =
            self.state.filtered.as_chunks().0.iter().take(self.model.chain.graph.substates());
        let last = substates
            .map(|&[mantissa, exponent]| Extended::from_parts((mantissa, exponent)).plain_lane(0));
        Ok(Forecast::blank(&self.model, steps, future)?.after(last.collect(), &self.state.recent))
    }

    /// Adds rows, and gives the filtered probabilities of the states at each.
    pub fn extend(&mut self, rows: ArrayView2<f64>, runtime: &Runtime) -> Result<Array2<f64>> {
        super::matrix(rows.nrows(), self.model.states(), |out| self.extend_into(rows, runtime, out))
    }

    /// [`Self::extend`] into the caller's row-major memory.
    pub fn extend_into(
        &mut self,
        rows: ArrayView2<f64>,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        let (width, count) = (self.model.spec().width, rows.nrows());
        ensure!(
            rows.ncols() == width,
            "a row has {} values but the model reads {width}",
            rows.ncols()
        );
        ensure!(
            out.len() == count * self.model.states(),
            "the output needs a value for each row and state"
        );
        if count == 0 {
            return Ok(());
        }
        check_room(count, width)?;
        let mut table = std::mem::take(&mut self.table);
        self.state.recent.clone_into(&mut table);
        table.extend(rows);
        let result = self.take_rows(&table, runtime, out);
        if table.len() <= BLOCK * width {
            self.table = table;
        }
        // The data knows rows by their place in the table, and the caller by theirs in the stream.
        result.map_err(|error| match error {
            Error::Value { sequence, row, column, value, remedy } => {
                let row = row + self.state.rows - self.state.recent.len() / width;
                Error::Value { sequence, row, column, value, remedy }
            }
            other => other,
        })
    }

    /// Filters every new row before changing anything, since only filtering can fail.
    fn take_rows(&mut self, table: &[f64], runtime: &Runtime, out: &mut [f64]) -> Result<()> {
        let (level, width, states) =
            (runtime.level(), self.model.spec().width, self.model.states());
        let view = ArrayView2::from_shape((table.len() / width, width), table)
            .map_err(|error| invalid!("{error}"))?;
        let (data, known) = (Data::new(view)?, self.state.recent.len() / width);
        let count = data.rows() - known;
        let blocks = (0..count).step_by(BLOCK - 1).map(|first| first..count.min(first + BLOCK - 1));
        for (node, &[mantissa, exponent]) in
            self.vectors[0].iter_mut().zip(self.state.filtered.as_chunks().0)
        {
            *node = Extended::from_parts((mantissa, exponent));
        }
        let (mut total, mut last_score) = (0.0, f64::NAN);
        for block in blocks.clone() {
            if block.start > 0 {
                runtime.check()?;
            }
            self.load(level, &data, known, &block)?;
            for row in block.clone() {
                let place = row - block.start + 1;
                last_score = self.filter(
                    level,
                    place,
                    self.state.rows + row == 0,
                    &mut out[row * states..][..states],
                );
                if last_score == f64::NEG_INFINITY {
                    return Err(Error::Impossible { sequence: 0, row: self.state.rows + row });
                }
                total += last_score;
                if row + 1 == count
                    && self.model.observed(level, &self.loaded, place / LANES) >> (place % LANES)
                        & 1
                        == 0
                {
                    last_score = f64::NAN;
                }
            }
        }
        for block in blocks {
            if count >= BLOCK {
                self.load(level, &data, known, &block)?;
            }
            (0..block.len())
                .for_each(|row| self.decode(row + 1, self.state.rows + block.start + row == 0));
        }
        let state = &mut self.state;
        (state.rows, state.log_likelihood, state.last_score) =
            (state.rows + count, state.log_likelihood + total, last_score);
        state.filtered.clear();
        state
            .filtered
            .extend(self.vectors[0].iter().flat_map(|node| <[f64; 2]>::from(node.parts(0))));
        let kept = self.model.structure.inputs.reach().max(1);
        table[table.len().saturating_sub(kept * width)..].clone_into(&mut state.recent);
        Ok(())
    }

    /// Scores some new rows. The block opens with the row before them, whose transition leads into
    /// them.
    fn load(&mut self, level: Level, data: &Data, known: usize, rows: &Range<usize>) -> Result<()> {
        let (structure, chunks) = (&self.model.structure, (rows.len() + 1).div_ceil(LANES));
        self.loaded.load(
            level,
            &structure.inputs,
            data,
            &[(known + rows.start) as isize - 1],
            chunks,
        )?;
        self.logs.reshape(self.model.states(), chunks);
        self.model.write_logs(level, &self.loaded, self.logs.all_mut());
        if let Weights::Varying { by_row, entries } = &self.model.chain.weights {
            self.transitions.reshape(entries.len(), chunks);
            by_row.write(
                &self.loaded.rows(level, structure.chain_inputs.clone()),
                true,
                self.transitions.all_mut(),
            );
        }
        Ok(())
    }

    /// Moves the filtered vector into the row at `place` in the block, and returns that row's
    /// score.
    fn filter(&mut self, level: Level, place: usize, is_first: bool, out: &mut [f64]) -> f64 {
        let [filtered, predicted, densities, transitions] = &mut self.vectors;
        let (chain, logs) = (&self.model.chain, &self.logs);
        let peak =
            (0..densities.len()).map(|state| logs.values(state)[place]).fold(f64::MIN, f64::max);
        with_kernel!(level, &Choice::new::<Extended>(chain, true, 1), Extended, |simd, kernel| {
            for (state, density) in densities.iter_mut().enumerate() {
                *density = Extended::from_log(splat(simd, logs.values(state)[place] - peak));
            }
            for (edge, weight) in transitions.iter_mut().enumerate() {
                *weight = Extended::from_log(splat(simd, self.transitions.values(edge)[place - 1]));
            }
            if is_first {
                predicted.copy_from_slice(&self.chain_lanes.start);
            } else {
                kernel.forward(
                    simd,
                    if chain.is_varying() { transitions } else { &self.chain_lanes.weights },
                    filtered,
                    predicted,
                    [&[]; 2],
                );
            }
            let total = weigh(simd, kernel, predicted, |state| densities[state], filtered);
            rescale(simd, &mut filtered[..kernel.substates()], total.recip(simd));
            out.fill(0.0);
            for substate in 0..kernel.substates() {
                out[kernel.state(substate)] += filtered[substate].plain(simd)[0];
            }
            total.ln(simd)[0] + peak
        })
    }

    fn decode(&mut self, place: usize, is_first: bool) {
        let (graph, survivors) = (&self.model.chain.graph, &mut self.state.survivors);
        for edge in 0..self.transitions.columns() {
            self.log_transitions[edge] = self.transitions.values(edge)[place - 1];
        }
        let arrival = if is_first { &self.log_start } else { &self.log_transitions };
        survivors.push(graph, arrival, |state| self.logs.values(state)[place]);
        survivors.force(graph, self.state.lag.unwrap_or(usize::MAX));
    }
}
