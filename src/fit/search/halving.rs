//! Successive halving: runs many starts briefly and the best of them for longer, and then does the
//! same with variations on the winner.

use std::ops::Range;

use super::Search;
use super::schedule::{KEPT_VALUES, Schedule};
use crate::error::Result;
use crate::fit::em::{Em, Run};
use crate::fit::init::Initializer;
use crate::model::Model;

pub(super) const FINALISTS: usize = 2;

/// Runs this close in objective are taken to be at the same optimum.
pub(super) const SAME_OPTIMUM: f64 = 0.02;

/// A run this far behind the best is not worth finishing.
const HOPELESS: f64 = 20.0;

/// For [`Field::thin`]: any different optimum, and one that is a close rival too.
pub(super) const DISTINCT: Range<f64> = SAME_OPTIMUM..f64::INFINITY;
pub(super) const RIVAL: Range<f64> = SAME_OPTIMUM..HOPELESS;

/// The E-steps that the best run gets first, so that its variations do not win by merely going on.
const HEAD_START: usize = 15;

/// The runs that are still in the search, and those that are out.
pub(super) struct Field {
    pub runs: Vec<Run>,
    pub dropped: Vec<Run>,
}

impl Field {
    fn all(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().chain(&self.dropped)
    }

    pub fn next_index(&self) -> usize {
        self.all().map(|run| run.index + 1).max().unwrap_or(0)
    }

    /// [`Self::keep_best`] by the runs' merits.
    pub fn thin(&mut self, em: Em, count: usize, margins: Range<f64>) -> Result<f64> {
        Ok(self.keep_best(em.merits(&self.runs)?, count, margins))
    }

    /// Keeps the best `count` runs, best first, that are `margins.start` apart from each other and
    /// within `margins.end` of the best. Returns the best merit.
    fn keep_best(&mut self, merits: Vec<f64>, count: usize, margins: Range<f64>) -> f64 {
        let mut ranked: Vec<_> = merits.into_iter().zip(std::mem::take(&mut self.runs)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (best, mut last) = (ranked[0].0, f64::INFINITY);
        for (merit, mut run) in ranked {
            let is_rival = last - merit > margins.start && best - merit < margins.end;
            if self.runs.is_empty() || self.runs.len() < count && is_rival {
                self.runs.push(run);
                last = merit;
            } else {
                run.shelve();
                self.dropped.push(run);
            }
        }
        best
    }

    /// The first start is the plainest reading of given values, so it stays if they number the states.
    pub fn keep_first_if(&mut self, is_numbered_by_values: bool) {
        let first = self.dropped.extract_if(.., |run| is_numbered_by_values && run.index == 0);
        self.runs.extend(first);
    }
}

impl Search<'_> {
    /// Leaves only the finalists in the field.
    pub(super) fn contest(self, field: &mut Field, initializer: &Initializer) -> Result<()> {
        let schedule = Schedule::new(self, initializer, &field.runs);
        if !self.halve(&schedule, field)?.is_finite() || !initializer.can_vary() {
            return Ok(());
        }
        self.evolve(&schedule, field, |models, indices, failures| {
            if (failures + 1) % schedule.fresh_every == 0 {
                return self.launch_all(indices, |index| initializer.fresh(index));
            }
            let parent = self.sample.ask(models[0], self.runtime, |data| {
                initializer.parent(models, data, self.runtime)
            })?;
            let (first, tried) = (indices.start, failures * schedule.variations);
            self.launch_all(indices, |index| {
                initializer.variation(&parent, index, tried + index - first)
            })
        })
    }

    /// Tries generations of variations on the finalists. `vary` launches the runs of some indices,
    /// given the best model and its runner-up, and how many generations have failed to beat them.
    pub(super) fn evolve(
        self,
        schedule: &Schedule,
        field: &mut Field,
        vary: impl Fn([&Model; 2], Range<usize>, usize) -> Result<Vec<Run>>,
    ) -> Result<()> {
        let (mut best, mut failures) = (f64::NEG_INFINITY, 0);
        for generation in 0..schedule.generations {
            if failures == 0 {
                self.em().advance(&mut field.runs, HEAD_START, None)?;
                best = field.thin(self.em(), FINALISTS, RIVAL)?;
            }
            let first = field.next_index();
            let finalists = std::mem::take(&mut field.runs);
            let models =
                [&finalists[0], &finalists[finalists.len() - 1]].map(|run| &run.current.model);
            field.runs = vary(models, first..first + schedule.variations, failures)?;
            self.halve(schedule, field)?;
            field.runs.splice(..0, finalists);
            let found = field.thin(self.em(), FINALISTS, RIVAL)?;
            let is_better = found >= best + schedule.worth && field.runs[0].index >= first;
            failures = if is_better { 0 } else { failures + 1 };
            let arrivals =
                field.all().filter(|run| (run.current.objective - found).abs() < schedule.worth);
            let is_settled = failures >= schedule.patience || arrivals.count() >= schedule.arrivals;
            let made: usize = field.all().map(|run| run.history.len()).sum();
            let is_spent = generation > 0
                && made + schedule.variations * schedule.rounds[0].0 > schedule.budget;
            if is_spent || is_settled || !self.can_keep(first + 2 * schedule.variations) {
                break;
            }
        }
        Ok(())
    }

    /// Whether there is room for the values of so many runs.
    pub(super) fn can_keep(self, runs: usize) -> bool {
        runs * self.problem.base.len() <= KEPT_VALUES
    }

    /// Runs the rounds, and returns the best merit.
    pub(super) fn halve(self, schedule: &Schedule, field: &mut Field) -> Result<f64> {
        let (count, mut best) = (field.runs.len(), f64::NEG_INFINITY);
        for (round, &(steps, one_in)) in schedule.rounds.iter().enumerate() {
            self.em().advance(&mut field.runs, steps, None)?;
            let mut merits = self.em().merits(&field.runs)?;
            if round + 1 < schedule.rounds.len() {
                let gains = merits.iter_mut().zip(field.runs.iter().map(Run::latest_gain));
                gains.for_each(|(merit, gain)| *merit += schedule.optimism * gain);
            }
            best = field.keep_best(merits, (count / one_in).max(FINALISTS), DISTINCT);
        }
        Ok(best)
    }
}
