//! Settles how many states a variational fit needs.
//!
//! The bound is higher without a spare state, but updates alone take hundreds of steps to drain
//! one, and often stop with two states sharing the rows of one. So each is tried empty in turn.

use super::Search;
use super::halving::{DISTINCT, Field};
use crate::error::Result;
use crate::fit::Stop;
use crate::fit::em::Run;
use crate::fit::init::{Initializer, spaced_rows};
use crate::fit::variational::Variational;

/// Each round among some trials: its E-steps, and how many trials go on from it.
type Rounds = [(usize, usize); 3];
const EMPTYING: Rounds = [(3, 4), (8, 2), (40, 1)];
const REARRANGING: Rounds = [(6, 8), (8, 3), (20, 1)];

/// The most states that are tried empty in one race.
const EMPTIED_AT_ONCE: usize = 12;

/// The most generations of variations on a pruned run, and the most variations in one.
const GENERATIONS: usize = 5;
const VARIATIONS: usize = 32;

/// The gain that earns another generation.
const WORTH: f64 = 0.1;

impl<'a> Search<'a> {
    /// The posterior, if states may be emptied. With no tolerance, the caller asked for a fixed
    /// number of updates.
    fn prunable(self) -> Option<&'a Variational> {
        let (options, posterior) = (&self.problem.options, &self.problem.m_step.variational);
        let is_wanted = options.tolerance() > 0.0 && !options.is_textbook();
        posterior.as_ref().filter(|posterior| posterior.drops_states && is_wanted)
    }

    /// Prunes each run. With an `initializer`, it then varies the best.
    pub(super) fn settle_states(
        self,
        runs: &mut [Run],
        initializer: Option<&Initializer>,
    ) -> Result<()> {
        let Some(posterior) = self.prunable() else { return Ok(()) };
        runs.iter_mut().try_for_each(|run| self.prune(posterior, run))?;
        let best =
            runs.iter_mut().min_by(|a, b| b.current.objective.total_cmp(&a.current.objective));
        match best.zip(initializer.filter(|own| own.can_vary() && !own.is_ordered())) {
            Some((best, initializer)) => self.rearrange(posterior, best, initializer),
            None => Ok(()),
        }
    }

    /// Takes states out of a run for as long as that raises its bound.
    fn prune(self, posterior: &Variational, run: &mut Run) -> Result<()> {
        self.em().advance(std::slice::from_mut(run), EMPTYING[1].0, None)?;
        while can_change(run) {
            let Some(better) = self.with_fewer(posterior, run)? else { break };
            *run = better;
        }
        Ok(())
    }

    /// A better run with a state less, if there is one. The smallest states are tried first.
    fn with_fewer(self, posterior: &Variational, run: &mut Run) -> Result<Option<Run>> {
        let (parent, index) = (run.current.model.clone(), run.index);
        let needed = posterior.needed_states(&parent);
        for states in needed.chunks(EMPTIED_AT_ONCE).filter(|_| needed.len() > 1) {
            let trial = |&state: &usize| self.launch(index, posterior.without(&parent, &[state]));
            let best =
                self.race(run, states.iter().map(trial).collect::<Result<_>>()?, EMPTYING)?;
            // A state that the topology leads through comes back, and then nothing was taken out.
            let has_fewer = posterior.needed_states(&best.current.model).len() < needed.len();
            if has_fewer && best.current.objective > run.current.objective {
                return Ok(Some(best));
            }
        }
        Ok(None)
    }

    /// Splits and merges the states that are left, or splits one into a state that is empty. The
    /// search before pruning arranged more states than there now are.
    fn rearrange(
        self,
        posterior: &Variational,
        run: &mut Run,
        initializer: &Initializer,
    ) -> Result<()> {
        for generation in 0..GENERATIONS {
            let model = run.current.model.clone();
            let needed = posterior.needed_states(&model);
            let empty: Vec<usize> = (0..model.states()).filter(|at| !needed.contains(at)).collect();
            if empty.is_empty() || !can_change(run) {
                break;
            }
            let parent = initializer.parent([&model; 2], self.sample.data(), self.runtime)?;
            let suits = |&index: &usize| {
                let (freed, split) = initializer.freed_and_split(index);
                needed.contains(&split) && (freed == empty[0] || needed.contains(&freed))
            };
            let count = initializer.split_merges();
            let all: Vec<usize> =
                (generation * count..(generation + 1) * count).filter(suits).collect();
            let chosen: Vec<usize> = spaced_rows(VARIATIONS, all.len()).map(|at| all[at]).collect();
            let trials = self.launch_all(0..chosen.len(), |at| {
                let start =
                    self.problem.build(initializer.split_and_merged(&parent, chosen[at])?)?;
                let is_freed = initializer.freed_and_split(chosen[at]).0 == empty[0];
                Ok(posterior.without(&start, &empty[usize::from(is_freed)..]))
            })?;
            let mut best = self.race(run, trials, REARRANGING)?;
            self.prune(posterior, &mut best)?;
            if best.current.objective < run.current.objective + WORTH {
                break;
            }
            best.index = run.index;
            *run = best;
        }
        Ok(())
    }

    /// The best of some trials, as soon as it is ahead of a run that goes on beside them.
    fn race(self, run: &mut Run, runs: Vec<Run>, rounds: Rounds) -> Result<Run> {
        let mut trials = Field { runs, dropped: Vec::new() };
        for (steps, count) in rounds {
            self.em().advance(&mut trials.runs, steps, None)?;
            self.em().advance(std::slice::from_mut(run), steps, None)?;
            if trials.thin(self.em(), count, DISTINCT)? > run.current.objective + WORTH {
                break;
            }
        }
        Ok(trials.runs.swap_remove(0))
    }
}

fn can_change(run: &Run) -> bool {
    !matches!(run.stop, Some(Stop::Impossible | Stop::MaxIterations))
}
