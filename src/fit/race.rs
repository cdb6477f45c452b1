//! Screens starts by running many briefly, and then does the same with variations on the best.

use std::ops::Range;

use super::Trainer;
use super::drive::Corpus;
use super::run::Run;
use super::search::MOST_STARTS;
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
pub(super) const DISTINCT: Range<f64> = SAME_OPTIMUM..f64::INFINITY;
pub(super) const RIVAL: Range<f64> = SAME_OPTIMUM..HOPELESS;

/// The gain that earns the best run another generation of offspring.
const WORTH_BREEDING: f64 = 0.1;

/// The E-steps that a parent gets first, so that its offspring do not win by merely going on.
const RIPENING: usize = 25;

/// Each round of a race: its E-steps, and one in how many of all the runs go on from it.
type Rounds = [(usize, usize); 3];

struct Schedule {
    starts: Rounds,
    offspring: Rounds,
    generations: usize,
}

const NUMBERS: Schedule = Schedule {
    starts: [(7, 2), (8, 4), (15, 12)],
    offspring: [(7, 2), (8, 4), (15, 12)],
    generations: 5,
};

/// Models of symbols take longer to show which optimum they are bound for.
const SYMBOLS: Schedule = Schedule {
    starts: [(16, 4), (12, 8), (15, 12)],
    offspring: [(12, 3), (12, 8), (15, 12)],
    generations: 3,
};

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
        let (seed, half) = (self.options.seed, count.min(MOST_STARTS / 2));
        let symbolic = starter.filter(|starter| starter.is_symbolic());
        if let Some(starter) = symbolic {
            let refined = self.refined_on_phrases(starter, half / 2, sample.data, runtime)?;
            runs.truncate(2 * half - refined.len());
            for values in refined {
                runs.push(self.launch(runs.len(), values)?);
            }
            runs.extend(
                self.launch_all(runs.len()..2 * half, runtime, |at| starter.loose(seed, at))?,
            );
        }
        let schedule = if symbolic.is_some() { SYMBOLS } else { NUMBERS };
        let is_possible =
            self.race(schedule.starts, runs, &mut dropped, sample, runtime)?.is_finite();
        let breeder = starter.filter(|starter| starter.can_breed() && is_possible);
        for starter in breeder.into_iter().cycle().take(schedule.generations) {
            self.advance(runs, RIPENING, local, None, runtime)?;
            let before = self.thin(runs, &mut dropped, FINALISTS, RIVAL, local, runtime)?;
            let parent = starter.parent(&runs[0].current.model, sample.data, runtime)?;
            let brood = match symbolic {
                Some(_) => half,
                None if count < MOST_STARTS => starter.brood().clamp(count / 2, count),
                None => starter.brood().clamp(count / 2, 3 * count / 2),
            };
            let (first, child) =
                (runs.len() + dropped.len(), |at| starter.offspring(&parent, seed, at));
            let mut children = self.launch_all(first..first + brood, runtime, child)?;
            self.race(schedule.offspring, &mut children, &mut dropped, sample, runtime)?;
            runs.append(&mut children);
            if self.thin(runs, &mut dropped, FINALISTS, RIVAL, local, runtime)?
                < before + WORTH_BREEDING
            {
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
        rounds: Rounds,
        runs: &mut Vec<Run>,
        dropped: &mut Vec<Run>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<f64> {
        let (count, local) = (runs.len(), Corpus::Local(sample));
        rounds.into_iter().try_fold(f64::NEG_INFINITY, |_, (steps, one_in)| {
            self.advance(runs, steps, local, None, runtime)?;
            self.thin(runs, dropped, (count / one_in).max(FINALISTS), DISTINCT, local, runtime)
        })
    }

    /// Keeps the best `count` runs, best first, that are `margins.start` apart from each other and
    /// within `margins.end` of the best. Returns the best merit.
    pub(super) fn thin(
        &self,
        runs: &mut Vec<Run>,
        dropped: &mut Vec<Run>,
        count: usize,
        margins: Range<f64>,
        corpus: Corpus,
        runtime: &Runtime,
    ) -> Result<f64> {
        let mut ranked: Vec<_> =
            self.merits(runs, corpus, runtime)?.into_iter().zip(std::mem::take(runs)).collect();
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
        Ok(best)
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
