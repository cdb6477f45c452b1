//! Runs the forward and backward recursions over all the data, on every lane and core.
//!
//! The tape is cut into *pieces*, and eight pieces make a *group* that is swept in lockstep, a
//! *block* of steps at a time. A piece cut from the middle of a sequence starts a margin early
//! from a guess, and the *seam* is checked against its neighbour afterwards. Where margins
//! would cost too much, a group is a *relay* of consecutive pieces. Short data can
//! instead put a different model in each lane. The cuts and the order of every sum depend on the
//! data and the model alone, never on the threads.

mod block;
mod group;
mod output;
mod plan;
mod recursion;
mod relay;
mod retreat;
mod score;
mod seams;
mod seating;
mod totals;
mod workspace;

use block::Block;
pub(crate) use block::{Filtered, Smoothed};
use group::Halt;
pub(crate) use group::{Outcome, Sweep};
pub(crate) use output::write_rows;
use output::{batched, share_out};
use plan::{Group, Shape};
pub(crate) use recursion::{rescale, weigh};
pub(crate) use score::Score;
pub(crate) use seams::SEAM_TOLERANCE;
use seams::Seam;
pub(crate) use seating::Seating;

use crate::data::Data;
use crate::error::{Result, invalid};
use crate::math::arithmetic::{Arithmetic, MaxPlus, Scaled, Wide};
use crate::math::lanes::Lanes;
use crate::model::Model;
use crate::runtime::Runtime;

/// A chain that forgets at all is cut into pieces shorter than this.
const LONGEST_PIECE: usize = 1 << 20;

/// Up to eight models of one structure, and the data to run them on.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub models: &'a [&'a Model],
    pub data: &'a Data<'a>,
    pub runtime: &'a Runtime<'a>,
}

/// What to do with the recursions over one group.
pub(crate) trait Pass: Sync {
    /// What is written for each row.
    type Item: Send;
    type Summary: Send;
    /// Whether paths are maximised over rather than summed.
    const BEST_PATH: bool = false;
    const BACKWARD: bool;

    /// The number of values in a summary.
    fn summary_len(&self) -> usize {
        0
    }

    /// `out` has each piece's rows. A pass may be run again on the same rows.
    fn run<A: Arithmetic>(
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
    seams: Vec<Seam>,
    score: Lanes,
    summary: T,
}

impl Job<'_> {
    /// Runs a pass over every row. `out` holds the same number of items for each row.
    pub fn run<P: Pass>(&self, pass: &P, out: &mut [P::Item]) -> Result<Swept<P::Summary>> {
        let model = self.models[0];
        model.structure.inputs.check_width(self.data)?;
        if P::BACKWARD && !model.chain.is_varying() {
            // A chain this large is slow to probe and too slow to forget, so it is refused at once.
            retreat::span::<Scaled>(model, self.data.longest().min(LONGEST_PIECE))?;
        }
        let shape = Shape::new(model, P::BACKWARD, pass.summary_len());
        let mut pending = match self.models.len() {
            1 => shape.plan(self.data, |limit| self.forgetting_time::<P>(limit))?,
            _ => vec![Group::whole(self.data)],
        };
        let mut finished: Vec<Finished<P::Summary>> = Vec::new();
        for round in 0.. {
            let cost = pending
                .iter()
                .flat_map(|group| &group.pieces)
                .map(|rows| rows.len() as f64 * shape.cost)
                .sum();
            let shares = share_out(&pending, out, out.len() / self.data.rows());
            let batches = batched(pending.into_iter().zip(shares), self.runtime);
            let done = self.runtime.map(batches, cost, |batch| {
                let run = |(group, mut out): (_, Vec<_>)| self.run_group(pass, group, &mut out);
                batch.into_iter().map(run).collect::<Result<Vec<_>>>()
            })?;
            finished.extend(done.into_iter().flatten());
            pending = seams::mend(&mut finished, self.data, P::BEST_PATH, round);
            if pending.is_empty() {
                break;
            }
        }
        let mut scores = vec![0.0; self.models.len()];
        for Finished { group, score, .. } in &finished {
            Seating::new(self.models.len(), group.pieces.len())
                .fold(score, |model, part| scores[model] += part);
        }
        Ok(Swept { scores, summaries: finished.into_iter().map(|done| done.summary).collect() })
    }

    fn run_group<P: Pass>(
        &self,
        pass: &P,
        group: Group,
        out: &mut [&mut [P::Item]],
    ) -> Result<Finished<P::Summary>> {
        struct Whole<'a, 'b, P: Pass>(&'a P, &'a mut [&'b mut [P::Item]]);
        impl<P: Pass> Attempt for Whole<'_, '_, P> {
            type Output = (P::Summary, Vec<Seam>, Lanes);
            const BEST_PATH: bool = P::BEST_PATH;
            fn attempt<A: Arithmetic>(&mut self, mut sweep: Sweep<A>) -> Outcome<Self::Output> {
                let summary = self.0.run(&mut sweep, self.1)?;
                Ok((summary, std::mem::take(&mut sweep.seams), sweep.score))
            }
        }
        let (summary, seams, score) = self.in_safe_arithmetic(&group, Whole(pass, out))?;
        Ok(Finished { group, seams, score, summary })
    }

    /// The margin after which a piece has forgotten its start, if that is within `limit` rows.
    fn forgetting_time<P: Pass>(&self, limit: usize) -> Result<Option<usize>> {
        struct Probe<P>(usize, std::marker::PhantomData<P>);
        impl<P: Pass> Attempt for Probe<P> {
            type Output = Option<usize>;
            const BEST_PATH: bool = P::BEST_PATH;
            fn attempt<A: Arithmetic>(&mut self, mut sweep: Sweep<A>) -> Outcome<Self::Output> {
                seams::probe(&mut sweep, self.0)
            }
        }
        self.in_safe_arithmetic(
            &seams::probe_group(self.data, limit),
            Probe::<P>(limit, std::marker::PhantomData),
        )
    }

    /// Tries scaled arithmetic, and starts again in wide arithmetic if a path might have been lost.
    fn in_safe_arithmetic<T: Attempt>(&self, group: &Group, mut work: T) -> Result<T::Output> {
        let outcome = if const { T::BEST_PATH } {
            work.attempt(Sweep::<MaxPlus>::new(*self, group))
        } else {
            match work.attempt(Sweep::<Scaled>::new(*self, group)) {
                Err(Halt::Underflow) => work.attempt(Sweep::<Wide>::new(*self, group)),
                outcome => outcome,
            }
        };
        outcome.map_err(|halt| match halt {
            Halt::Failed(error) => error,
            Halt::Underflow => invalid!("the probabilities are out of range"),
        })
    }
}

/// Work on one group that can be done in any arithmetic.
trait Attempt {
    type Output;
    const BEST_PATH: bool;
    fn attempt<A: Arithmetic>(&mut self, sweep: Sweep<A>) -> Outcome<Self::Output>;
}
