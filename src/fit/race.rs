//! Screens starts by running many briefly, and then does the same with variations on the best.

use std::ops::Range;

use super::Trainer;
use super::drive::Corpus;
use super::run::{Point, Run};
use super::schedule::{KEPT_VALUES, Schedule};
use super::spikes::{Floors, Narrow, least_variances};
use super::starts::Starter;
use crate::error::Result;
use crate::inference::expectation::Source;
use crate::runtime::Runtime;

pub(super) const FINALISTS: usize = 2;

/// Rough nanoseconds to make one start.
const START_COST: f64 = 3e4;

/// Runs this close in objective are taken to be at the same optimum.
pub(super) const SAME_OPTIMUM: f64 = 0.02;

/// A run this far behind the best is not worth finishing.
const HOPELESS: f64 = 20.0;

/// For [`Trainer::thin`]: any different optimum, and one that is a close rival too.
const DISTINCT: Range<f64> = SAME_OPTIMUM..f64::INFINITY;
pub(super) const RIVAL: Range<f64> = SAME_OPTIMUM..HOPELESS;

/// The E-steps that a parent gets first, so that its offspring do not win by merely going on.
const RIPENING: usize = 25;

/// Of so many variations on a model of symbols, one is made from its rows as for numbers, and one
/// from the runner-up, which may be nearer to something better.
const TURNS: usize = 5;

impl Trainer {
    /// Leaves the finalists in `runs`, and returns every run that lost.
    pub(super) fn contest(
        &self,
        runs: &mut Vec<Run>,
        starter: Option<&Starter>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<Vec<Run>> {
        let (mut dropped, local) = (Vec::new(), Corpus::Local(sample));
        let schedule = match starter {
            Some(starter) if starter.is_symbolic() => {
                Schedule::for_symbols(runs.len(), &runs[0].candidate, sample)
            }
            Some(starter) if starter.is_ordered() => Schedule::for_chains(self.spec.states),
            _ => Schedule::for_numbers(runs.len(), starter.map_or(0, Starter::brood)),
        };
        let is_possible = self.race(&schedule, runs, &mut dropped, sample, runtime)?.is_finite();
        let Some(starter) = starter.filter(|starter| starter.can_breed() && is_possible) else {
            return Ok(dropped);
        };
        let (mut best, mut barren) = (f64::NEG_INFINITY, 0);
        for generation in 0..schedule.generations {
            if barren == 0 {
                self.advance(runs, RIPENING, local, None, runtime)?;
                best = self.thin(runs, &mut dropped, FINALISTS, RIVAL, local, runtime)?;
            }
            let first = runs.len() + dropped.len();
            let mut children = self.breed(
                starter,
                runs,
                (first..first + schedule.brood, barren * schedule.brood),
                sample,
                runtime,
            )?;
            self.race(&schedule, &mut children, &mut dropped, sample, runtime)?;
            runs.append(&mut children);
            let found = self.thin(runs, &mut dropped, FINALISTS, RIVAL, local, runtime)?;
            barren =
                if found < best + schedule.worth || runs[0].index < first { barren + 1 } else { 0 };
            let made: usize = runs.iter().chain(&dropped).map(|run| run.history.len()).sum();
            let is_spent = generation > 0 && made + schedule.brood * RIPENING > schedule.budget;
            let is_full = (first + 2 * schedule.brood) * self.base.len() > KEPT_VALUES;
            if is_spent || is_full || barren >= schedule.patience {
                break;
            }
        }
        Ok(dropped)
    }

    /// Variations on the best of the `finalists`, which come in order of merit. So many have been
    /// `tried` on it already.
    fn breed(
        &self,
        starter: &Starter,
        finalists: &[Run],
        (indices, tried): (Range<usize>, usize),
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<Vec<Run>> {
        let model = |rank: usize| &finalists[rank.min(finalists.len() - 1)].current.model;
        let seed = self.options.seed;
        let parent = starter.parent(model(0), sample.data, seed, runtime)?;
        self.launch_all(indices.clone(), runtime, |index| match index % TURNS {
            _ if starter.is_ordered() => {
                starter.relocated(&parent, tried + index - indices.start, seed)
            }
            turn @ 1.. if starter.is_symbolic() => {
                starter.mutant(&model(usize::from(turn == 1)).values, seed, index)
            }
            _ => starter.offspring(&parent, seed, index),
        })
    }

    /// A run from the values that `start` gives for each index.
    pub(super) fn launch_all(
        &self,
        indices: Range<usize>,
        runtime: &Runtime,
        start: impl Fn(usize) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<Run>> {
        let cost = START_COST * indices.len() as f64;
        runtime.map(indices.collect(), cost, |index| self.launch(index, start(index)?))
    }

    /// Runs the rounds, and returns the best merit.
    fn race(
        &self,
        schedule: &Schedule,
        runs: &mut Vec<Run>,
        dropped: &mut Vec<Run>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<f64> {
        let (count, local, mut best) = (runs.len(), Corpus::Local(sample), f64::NEG_INFINITY);
        for (round, &(steps, one_in)) in schedule.rounds.iter().enumerate() {
            self.advance(runs, steps, local, None, runtime)?;
            let mut merits = self.merits(runs, local, runtime)?;
            if round + 1 < schedule.rounds.len() {
                let gains = runs.iter().map(Run::latest_gain);
                merits
                    .iter_mut()
                    .zip(gains)
                    .for_each(|(merit, gain)| *merit += schedule.optimism * gain);
            }
            best = keep_best(runs, merits, dropped, (count / one_in).max(FINALISTS), DISTINCT);
        }
        Ok(best)
    }

    /// [`keep_best`] by the runs' merits.
    pub(super) fn thin(
        &self,
        runs: &mut Vec<Run>,
        dropped: &mut Vec<Run>,
        count: usize,
        margins: Range<f64>,
        corpus: Corpus,
        runtime: &Runtime,
    ) -> Result<f64> {
        let merits = self.merits(runs, corpus, runtime)?;
        Ok(keep_best(runs, merits, dropped, count, margins))
    }

    /// Each run's objective, with any spread that rests on its floor widened first.
    pub(super) fn merits(
        &self,
        runs: &[Run],
        corpus: Corpus,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        let mut merits: Vec<f64> = runs.iter().map(|run| run.current.objective).collect();
        let mut widened = Vec::new();
        for (at, Point { model, narrow, .. }) in runs.iter().map(|run| &run.current).enumerate() {
            if narrow.iter().any(Narrow::is_spike) {
                let mut values = model.values.to_vec();
                let least = least_variances(narrow, Floors::Ranked, values.len());
                self.constraints.clip(&self.structure, &least, &mut values);
                widened.extend(self.build(values).map(|model| (at, model)));
            }
        }
        let found = corpus.expect(
            &widened.iter().map(|(_, model)| model).collect::<Vec<_>>(),
            false,
            runtime,
        )?;
        for ((at, model), found) in widened.iter().zip(found) {
            merits[*at] = merits[*at].min(found.log_likelihood + self.constraints.log_prior(model));
        }
        Ok(merits)
    }
}

/// Keeps the best `count` runs, best first, that are `margins.start` apart from each other and
/// within `margins.end` of the best. Returns the best merit.
fn keep_best(
    runs: &mut Vec<Run>,
    merits: Vec<f64>,
    dropped: &mut Vec<Run>,
    count: usize,
    margins: Range<f64>,
) -> f64 {
    let mut ranked: Vec<_> = merits.into_iter().zip(std::mem::take(runs)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (best, mut last) = (ranked[0].0, f64::INFINITY);
    for (merit, mut run) in ranked {
        if runs.is_empty()
            || runs.len() < count && last - merit > margins.start && best - merit < margins.end
        {
            runs.push(run);
            last = merit;
        } else {
            run.shelve();
            dropped.push(run);
        }
    }
    best
}
