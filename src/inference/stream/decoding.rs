//! Carries a stream's best paths through a batch.

use std::ops::Range;

use super::batch::{Batch, Block, SHORTEST_MEETING};
use crate::chain::Chain;
use crate::data::Data;
use crate::error::Result;
use crate::inference::survivors::Survivors;
use crate::limits::zeroed;
use crate::simd::elementary::ln_all;

pub(super) struct Decoding {
    /// The most rows that may stay undecided.
    lag: usize,
    log_start: Vec<f64>,
    log_transitions: Vec<f64>,
}

impl Decoding {
    pub fn new(chain: &Chain, lag: Option<usize>) -> Self {
        let log_transitions = match chain.is_varying() {
            true => vec![0.0; chain.varying_edges()],
            false => ln_all(&chain.weights_at(&[])),
        };
        Self { lag: lag.unwrap_or(usize::MAX), log_start: ln_all(&chain.start), log_transitions }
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
        let data = Data::new(batch.rows)?;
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
        let graph = &*batch.model.chain.graph;
        block.for_each_row(batch, rows, |row| {
            self.log_transitions
                .iter_mut()
                .zip(row.log_transitions(&batch.model.chain, true))
                .for_each(|(to, log)| *to = log);
            let arrival = if row.starts_stream { &self.log_start } else { &self.log_transitions };
            survivors.push(graph, arrival, |state| row.log_density(state));
            survivors.force(graph, self.lag);
            Ok(())
        })
    }
}
