//! Screens starts by running many briefly, and then does the same with variations on the best.

use std::ops::Range;

use super::Trainer;
use super::drive::Corpus;
use super::run::Run;
use super::search::MOST_STARTS;
use super::starts::Starter;
use crate::error::Result;
use crate::inference::expectation::Source;
use crate::model::Model;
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

/// The gain that earns the best run another generation of offspring.
const WORTH_BREEDING: f64 = 0.1;

/// The E-steps that a parent gets first, so that its offspring do not win by merely going on.
const RIPENING: usize = 25;

/// How a search spends its E-steps.
struct Schedule {
    /// Each round of a race: its E-steps, and one in how many of all the runs go on from it.
    rounds: &'static [(usize, usize)],
    /// How many times its latest gain a run is credited with, until the last round.
    optimism: f64,
    /// The most generations, and the most in a row that find nothing better.
    generations: usize,
    patience: usize,
}

const NUMBERS: Schedule =
    Schedule { rounds: &[(7, 2), (8, 4), (15, 12)], optimism: 0.0, generations: 5, patience: 1 };

/// Models of symbols have more optima, and take longer to show which they are bound for.
const SYMBOLS: Schedule =
    Schedule { rounds: &[(25, 4), (18, 8)], optimism: 2.0, generations: 16, patience: 5 };

/// The updates that a search on symbols may make in all. Its time is bounded by the size of the
/// problem, so the better that the data compresses, the further it goes.
pub(super) fn symbol_budget(model: &Model, sample: &Source) -> usize {
    const STEPS_PER_UPDATE: f64 = 1.5;
    const STEP_OVERHEAD: f64 = 3300.0;
    let nanoseconds = 3e6 + 3000.0 * (sample.data.rows() * model.states()) as f64;
    (nanoseconds / STEPS_PER_UPDATE / (sample.cost(model) + STEP_OVERHEAD)) as usize
}

impl Trainer {
    /// Leaves the finalists in `runs`, and returns every run that lost.
    pub(super) fn contest(
        &self,
        runs: &mut Vec<Run>,
        starter: Option<&Starter>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<Vec<Run>> {
        let (mut dropped, local, count) = (Vec::new(), Corpus::Local(sample), runs.len());
        let (seed, is_symbolic) = (self.options.seed, starter.is_some_and(Starter::is_symbolic));
        let schedule = if is_symbolic { &SYMBOLS } else { &NUMBERS };
        let is_possible = self.race(schedule, runs, &mut dropped, sample, runtime)?.is_finite();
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
            let parent = starter.parent(&runs[0].current.model, sample.data, runtime)?;
            let child = |at: usize| match is_symbolic && !at.is_multiple_of(5) {
                // Some are from the runner-up, which may be nearer to something better.
                true => starter.mutant(
                    &runs[usize::from(at % 5 == 1) % runs.len()].current.model.values,
                    seed,
                    at,
                ),
                false => starter.offspring(&parent, seed, at),
            };
            let brood = match count {
                _ if is_symbolic => (count / 4 * 2).max(count.min(8)),
                ..MOST_STARTS => starter.brood().clamp(count / 2, count),
                _ => starter.brood().clamp(count / 2, 3 * count / 2),
            };
            let mut children = self.launch_all(first..first + brood, runtime, child)?;
            self.race(schedule, &mut children, &mut dropped, sample, runtime)?;
            runs.append(&mut children);
            let found = self.thin(runs, &mut dropped, FINALISTS, RIVAL, local, runtime)?;
            barren = if found < best + WORTH_BREEDING { barren + 1 } else { 0 };
            let made: usize = runs.iter().chain(&dropped).map(|run| run.history.len()).sum();
            let is_spent = is_symbolic
                && generation > 0
                && made + brood * RIPENING > symbol_budget(&runs[0].candidate, sample);
            if is_spent || barren == schedule.patience {
                break;
            }
        }
        Ok(dropped)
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
        for (at, run) in runs.iter().enumerate() {
            let mut values = run.current.model.values.to_vec();
            let parts = self.structure.parts.iter();
            if parts
                .fold(false, |any, part| part.family.widen(&mut values[part.values.clone()]) | any)
            {
                // Fixed spreads are the same in every run, and say nothing of a spike.
                let pairs =
                    values.iter_mut().zip(&*run.current.model.values).zip(&self.constraints.free);
                pairs.filter(|(_, free)| !**free).for_each(|((value, fixed), _)| *value = *fixed);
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
    for (merit, run) in ranked {
        if runs.is_empty()
            || runs.len() < count && last - merit > margins.start && best - merit < margins.end
        {
            runs.push(run);
            last = merit;
        } else {
            dropped.push(run);
        }
    }
    best
}
