//! Runs the forward and backward recursions over all the data, on every lane and core.
//!
//! The concatenated rows are cut into *segments*, and eight segments make a *group* that is swept
//! in lockstep, a *block* of steps at a time. A segment cut from the middle of a sequence starts an
//! overlap early from a guess, and the *boundary* is checked against its neighbour afterwards.
//! Where overlaps would cost too much, a group holds consecutive segments and makes them exact by a
//! *boundary fix-up*. A chain that never forgets is cut by *transfer matrices*. Short data can instead
//! put a different model in each lane. The cuts and the order of every sum depend on the data and the
//! model alone, never on the threads.
//!
//! The loops are in [`recursion`], or for durations in [`cohorts`] and [`ages`].
//! `docs/recursions.md` derives them.

mod ages;
mod attempt;
mod backward;
mod block;
mod boundaries;
mod cohorts;
#[cfg(test)]
pub(crate) mod events;
mod fix_up;
mod group;
mod layout;
mod output;
mod plan;
mod recursion;
mod score;
mod ties;
mod totals;
mod transfer;
mod workspace;

use block::Block;
pub(crate) use block::{Filtered, Smoothed};
pub(crate) use boundaries::BOUNDARY_TOLERANCE;
use boundaries::Boundary;
use group::Halt;
pub(crate) use group::{Outcome, Sweep};
pub(crate) use layout::LaneLayout;
pub(crate) use output::write_rows;
use output::{batched, share_out};
use plan::{Group, Shape};
pub(crate) use recursion::{rescale, weigh};
pub(crate) use score::Score;

use crate::data::Data;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::Lanes;
use crate::simd::semiring::{Extended, MaxPlus, Scaled, Semiring};

/// A chain that forgets at all is cut into segments shorter than this.
const LONGEST_SEGMENT: usize = 1 << 20;

/// Up to eight models of one structure, and the data to run them on.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub models: &'a [&'a Model],
    pub data: &'a Data<'a>,
    pub runtime: &'a Runtime<'a>,
    /// Whether durations take loops of their own, which lack the extended range.
    by_sojourn: bool,
    /// Whether cuts may be joined by transfer matrices.
    by_transfer: bool,
}

/// What to do with the recursions over one group.
pub(crate) trait Pass: Sync {
    /// What is written for each row.
    type Item: Send;
    type Summary: Send;
    /// Whether paths are maximised over rather than summed.
    const BEST_PATH: bool = false;
    const BACKWARD: bool;
    /// Whether it has nothing to do if there is no output, and the score is known.
    const IS_SCORE: bool = false;

    /// The number of values in a summary.
    fn summary_len(&self) -> usize {
        0
    }

    /// `out` has each segment's rows. A pass may be run again on the same rows.
    fn run<A: Semiring>(
        &self,
        sweep: &mut Sweep<A>,
        out: &mut [&mut [Self::Item]],
    ) -> Outcome<Self::Summary>;
}

/// The result of a pass.
pub(crate) struct Swept<T> {
    /// The weighted log-likelihood under each model.
    pub scores: Vec<f64>,
    pub summaries: Vec<T>,
}

struct Finished<T> {
    group: Group,
    boundaries: Vec<Boundary>,
    score: Lanes,
    summary: T,
}

impl<'a> Job<'a> {
    pub fn new(models: &'a [&'a Model], data: &'a Data<'a>, runtime: &'a Runtime<'a>) -> Self {
        Self { models, data, runtime, by_sojourn: false, by_transfer: false }
    }

    /// Runs a pass over every row. `out` holds the same number of items for each row.
    pub fn run<P: Pass>(&self, pass: &P, out: &mut [P::Item]) -> Result<Swept<P::Summary>> {
        let model = self.models[0];
        model.structure.inputs.check_width(self.data)?;
        // Of best paths, both shortcuts give the path alone, and not the scores on the way to it.
        let is_open = P::BACKWARD || !P::BEST_PATH;
        let tables = model.chain.life_tables.as_ref();
        let by_sojourn =
            is_open && tables.is_some_and(|tables| P::BEST_PATH || tables.are_scalable());
        // A group that took a shortcut cannot be joined to one that did not.
        match (Self { by_sojourn, by_transfer: is_open, ..*self }).sweep(pass, out) {
            Err(Halt::Underflow | Halt::Tie) => Ok(self.sweep(pass, out)?),
            outcome => Ok(outcome?),
        }
    }

    fn sweep<P: Pass>(&self, pass: &P, out: &mut [P::Item]) -> Outcome<Swept<P::Summary>> {
        let model = self.models[0];
        if P::BACKWARD && !model.chain.is_varying() {
            // A chain this large is slow to probe and too slow to forget, so it is refused at once.
            backward::span::<Scaled>(self, self.data.longest().min(LONGEST_SEGMENT))?;
        }
        let shape = Shape::new(self, P::BACKWARD, pass.summary_len());
        let (mut pending, origins) = match self.models.len() {
            1 => shape.plan(self.data, |limit| self.forgetting_time::<P>(limit))?,
            _ => (vec![Group::whole(self.data)], None),
        };
        let mut known_score = None;
        if let Some(origins) = origins {
            #[cfg(test)]
            events::record(events::Event::Transfer);
            let score = match P::BEST_PATH {
                true => self.join::<MaxPlus>(origins, &mut pending, P::BACKWARD)?,
                false => self.join::<Extended>(origins, &mut pending, P::BACKWARD)?,
            };
            if P::IS_SCORE && out.is_empty() {
                return Ok(Swept { scores: vec![score], summaries: Vec::new() });
            }
            known_score = Some(vec![score]);
        }
        let finished = self.run_groups(pass, pending, shape.cost, out)?;
        let mut scores = vec![0.0; self.models.len()];
        for Finished { group, score, .. } in &finished {
            LaneLayout::new(self.models.len(), group.segments.len())
                .fold(score, |model, part| scores[model] += part);
        }
        let summaries = finished.into_iter().map(|done| done.summary).collect();
        Ok(Swept { scores: known_score.unwrap_or(scores), summaries })
    }

    /// Runs groups on all threads, and again where their cuts fail, until none does.
    fn run_groups<P: Pass>(
        &self,
        pass: &P,
        mut pending: Vec<Group>,
        row_cost: f64,
        out: &mut [P::Item],
    ) -> Outcome<Vec<Finished<P::Summary>>> {
        let mut finished = Vec::new();
        for round in 0.. {
            let cost = pending
                .iter()
                .flat_map(|group| &group.segments)
                .map(|rows| rows.len() as f64 * row_cost)
                .sum();
            let shares = share_out(&pending, out, out.len() / self.data.rows());
            let batches = batched(pending.into_iter().zip(shares), self.runtime);
            let done = self.runtime.map(batches, cost, |batch| {
                let run = |(group, mut out): (_, Vec<_>)| self.run_group(pass, group, &mut out);
                match batch.into_iter().map(run).collect::<Outcome<Vec<_>>>() {
                    Err(Halt::Failed(error)) => Err(error),
                    outcome => Ok(outcome),
                }
            })?;
            for batch in done {
                finished.extend(batch?);
            }
            pending = boundaries::mend(&mut finished, self.data, P::BEST_PATH, round);
            if pending.is_empty() {
                break;
            }
            #[cfg(test)]
            events::record_repair(round);
        }
        Ok(finished)
    }
}
