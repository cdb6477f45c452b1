//! Carries a stream's best paths through a batch.

use std::ops::Range;

use super::batch::{Batch, Block, SHORTEST_MEETING};
use crate::data::Data;
use crate::error::Result;
use crate::inference::survivors::{Moves, Survivors, choose};
use crate::limits::zeroed;
use crate::model::Model;
use crate::simd::elementary::ln_all;

pub(super) struct Decoding {
    /// The most rows that may stay undecided.
    lag: usize,
    log_start: Vec<f64>,
    /// Empty if they vary.
    log_transitions: Vec<f64>,
    moves: Moves,
    /// Room for one row's [`Block::write_best_logs`].
    logs: Vec<f64>,
}

impl Decoding {
    pub fn new(model: &Model, lag: Option<usize>) -> Self {
        let chain = &model.chain;
        Self {
            lag: lag.unwrap_or(usize::MAX),
            log_start: ln_all(&chain.start),
            log_transitions: match chain.is_varying() {
                true => Vec::new(),
                false => ln_all(&chain.weights_at(&[])),
            },
            moves: Moves::new(model),
            logs: vec![0.0; chain.graph.states + chain.varying_edges()],
        }
    }

    /// Whether it may decide a row before the paths have met.
    pub fn forces(&self) -> bool {
        self.lag < usize::MAX
    }

    /// The logs of the way into a row and of its densities, from its [`Block::write_best_logs`].
    #[inline]
    fn arrival<'a>(&'a self, is_first: bool, logs: &'a [f64]) -> (&'a [f64], &'a [f64]) {
        let (densities, edges) = logs.split_at(self.moves.graph.states);
        let edges = if edges.is_empty() { &self.log_transitions } else { edges };
        (if is_first { &self.log_start } else { edges }, densities)
    }

    /// Adds one row.
    pub fn add(&self, survivors: &mut Survivors, logs: &[f64]) {
        survivors.push(&self.moves, self.arrival(survivors.scores().is_empty(), logs));
        survivors.force(&self.moves, self.lag);
    }

    /// The choices at one row, for [`Self::append`] to add later.
    #[inline]
    pub fn choose(&self, before: Option<&[f64]>, logs: &[f64], out: (&mut [f64], &mut [u32])) {
        choose(&self.moves.graph, before, self.arrival(before.is_none(), logs), out);
    }

    pub fn append(&self, survivors: &mut Survivors, scores: &[f64], parents: &[u32]) {
        survivors.append(&self.moves, scores, parents);
    }

    /// Takes the states that are decided, which to `flush` is all of them.
    pub fn take(&self, survivors: &mut Survivors, flush: bool) -> Vec<u32> {
        if flush {
            survivors.force(&self.moves, 0);
        }
        std::mem::take(&mut survivors.decided)
    }

    /// Adds rows that the filter has accepted. An interrupt leaves `survivors` as they were.
    pub fn extend(
        &mut self,
        batch: &Batch,
        block: &mut Block,
        survivors: &mut Survivors,
    ) -> Result<()> {
        // Work that can be stopped is done on a copy, which must not cost more than the rows do.
        if !batch.is_long() || batch.len() < survivors.undecided() {
            let batch = Batch { is_stoppable: false, ..*batch };
            return self.by_row(&batch, 0..batch.len(), block, survivors);
        }
        let mut copy = survivors.without_decided();
        // A sweep does not say which path was best at each row, as a forced decision needs.
        let may_force = survivors.undecided() + batch.len() > self.lag;
        let done = if may_force { 0 } else { self.by_sweep(batch, block, &mut copy)? };
        self.by_row(batch, done..batch.len(), block, &mut copy)?;
        survivors.continue_as(copy);
        Ok(())
    }

    /// Returns the number of rows added, which is all of them if the paths meet near both ends.
    fn by_sweep(
        &mut self,
        batch: &Batch,
        block: &mut Block,
        survivors: &mut Survivors,
    ) -> Result<usize> {
        let (mut twin, mut done) = (Survivors::default(), 0);
        let mut has_joined = false;
        for rows in batch.heads() {
            done = rows.end;
            self.by_row(batch, rows.clone(), block, survivors)?;
            self.by_row(&batch.alone(), rows, block, &mut twin)?;
            has_joined = 2 * twin.undecided() < done && twin.has_paths_of(survivors);
            if has_joined {
                break;
            }
        }
        if !has_joined {
            return Ok(done);
        }
        let data = batch.data()?;
        let Some((first, tail)) = self.tail(batch, &data, done, block)? else { return Ok(done) };
        let mut path = zeroed(batch.len(), 1)?;
        batch.model.decode_into(&data, None, batch.runtime, &mut path)?;
        survivors.decided.reserve(batch.len());
        survivors.decided.extend(path[twin.decided.len()..first].iter().map(|&state| state as u32));
        survivors.continue_as(tail);
        Ok(batch.len())
    }

    /// A late row, and the survivors from it on. They have met, so all earlier rows are decided.
    fn tail(
        &mut self,
        batch: &Batch,
        data: &Data,
        done: usize,
        block: &mut Block,
    ) -> Result<Option<(usize, Survivors)>> {
        let lengths = std::iter::successors(Some(SHORTEST_MEETING), |length| Some(4 * length));
        let lengths = lengths.take_while(|&length| length <= batch.len() - done);
        let mut firsts: Vec<_> = lengths.map(|length| batch.len() - length).collect();
        firsts.reverse();
        for (first, scores) in batch.model.snapshots::<true>(data, &firsts, batch.runtime)?.rev() {
            let mut tail = Survivors::after(scores.into_iter().map(|(log, _)| log).collect());
            self.by_row(batch, first..batch.len(), block, &mut tail)?;
            if !tail.decided.is_empty() {
                return Ok(Some((first, tail)));
            }
        }
        Ok(None)
    }

    fn by_row(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        block: &mut Block,
        survivors: &mut Survivors,
    ) -> Result<()> {
        let chain = &batch.model.chain;
        block.for_each_row(batch, rows, |row| {
            row.block.write_best_logs(chain, row.place, &mut self.logs);
            self.add(survivors, &self.logs);
            Ok(())
        })
    }
}
