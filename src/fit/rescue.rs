//! Frees a fit from starting values that waste a state.
//!
//! EM never tells apart two states that start alike, and never brings back one that has no rows.
//! The values that the caller gave, or that the last fit left, are tried first. If they end that
//! way, or if the data has changed much since the last fit, a search from nothing is their rival.

use super::constraints::Constraints;
use super::drive::Corpus;
use super::run::Run;
use super::search::{Entry, SCREENING_TOLERANCE};
use super::spikes::Evidence;
use super::starts::spaced_rows;
use super::{FitOptions, Stop, Trainer};
use crate::data::rows::Loaded;
use crate::error::Result;
use crate::inference::expectation::Source;
use crate::math::panel::Panel;
use crate::model::Model;
use crate::parameter::Parameters;
use crate::runtime::Runtime;

/// A state with fewer expected rows than this is absent from the data.
const ABSENT_ROWS: f64 = 2.0;

/// The most E-steps that show where some values lead.
const TRIAL_STEPS: usize = 60;

/// States are alike if their log-densities of so many rows differ by less than this on average.
const ALIKE: (usize, f64) = (256, 0.1);

/// The nats by which a rival must beat values that it takes nothing from.
const CLEAR_GAIN: f64 = 0.5;

/// The chance that opens the way into an absent state again.
const REOPENED: f64 = 1e-3;

/// Two fits' states are the same if they share this much of the rows that either has.
const SAME_STATE: f64 = 0.7;

/// Which states have too few rows to be estimated, from the statistics of an E-step.
fn absent_states(model: &Model, statistics: &[f64], evidence: Evidence) -> Vec<usize> {
    let (states, moves) = (model.states(), model.move_counts(statistics));
    let starts = &statistics[model.structure.emission_statistics..];
    let rows = |state: usize| starts[state] + moves[state..].iter().step_by(states).sum::<f64>();
    (0..states).filter(|&state| rows(state) * evidence.rows_per_weight < ABSENT_ROWS).collect()
}

/// Undoes the update of any state that this data lacks, so that the next batch still finds it.
pub(super) fn keep_absent_states(
    model: &Model,
    statistics: &[f64],
    evidence: Evidence,
    values: &mut [f64],
) {
    for state in absent_states(model, statistics, evidence) {
        for own in
            model.structure.slots[1..].iter().filter_map(|slot| model.state_range(slot, state))
        {
            values[own.clone()].copy_from_slice(&model.values[own]);
        }
    }
}

impl Trainer {
    /// Whether some emission starts from the caller's values, and is free to leave them.
    pub(super) fn may_need_rescue(&self) -> bool {
        let mut emitted = self.structure.chain_values.end..self.base.len();
        let is_given = |at: usize| self.constraints.free[at] && !self.open[at];
        let may_move = !self.options.is_textbook() && self.options.max_iterations > 0;
        self.spec.states > 1 && may_move && emitted.any(is_given)
    }

    /// Puts a better start in place of the `entries` that are to be finished, if they need one.
    pub(super) fn rescue(
        &self,
        entries: &mut Vec<Entry>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<()> {
        let unfinished = entries.iter().filter(|entry| entry.stop.is_none());
        let best = unfinished.max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood));
        let Some(best) = best.map(|entry| entry.values.clone()) else { return Ok(()) };
        let Some(values) = self.better_start(best, sample, runtime)? else { return Ok(()) };
        entries.retain(|entry| !entry.history.is_empty());
        entries.iter_mut().for_each(|entry| _ = entry.stop.get_or_insert(Stop::Screened));
        let (log_likelihood, history) = (f64::NEG_INFINITY, Vec::new());
        entries.push(Entry { values, log_likelihood, history, stop: None });
        Ok(())
    }

    fn better_start(
        &self,
        values: Vec<f64>,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<Option<Vec<f64>>> {
        let (start, (trial, mut merit)) =
            (self.build(self.base.clone())?, self.try_out(values, sample, runtime)?);
        // A caller who asks for a few steps gets them from where they said.
        if matches!(trial.stop, Some(Stop::Impossible | Stop::MaxIterations)) {
            return Ok(None);
        }
        let end = &trial.current.model;
        let statistics = &sample.expect(&[end], true, runtime)?[0].statistics;
        let has_absent = !absent_states(end, statistics, self.constraints.evidence).is_empty();
        let has_twins = [&start, end].iter().any(|model| self.has_twins(model, sample, runtime));
        // Fitting new data from the same source gains about half a nat for each parameter.
        let gain = trial.current.objective - trial.history.first().unwrap_or(&0.0);
        let is_warm = self.options.resume.is_some();
        let has_changed =
            is_warm && self.options.starts.is_none() && gain > self.free_parameters() as f64;
        if !(has_absent || has_twins || has_changed) {
            return Ok(None);
        }
        let mut better = None;
        if has_absent && is_warm {
            let mut values = self.base.clone();
            Constraints::soften(&self.constraints.free, &self.structure, &mut values, REOPENED);
            let (_, reopened) = self.try_out(values.clone(), sample, runtime)?;
            if reopened > merit + CLEAR_GAIN {
                (better, merit) = (Some(values), reopened);
            }
        }
        let Some(rival) = self.forgetful()?.optima(sample, 1, runtime)?.pop() else {
            return Ok(better);
        };
        let mut values = self.aligned(rival, &start, sample, runtime)?;
        // A state that means something is given up only for a gain that BIC would add one for.
        let state_cost = (self.free_parameters() / self.spec.states) as f64 / 2.0
            * (sample.data.rows() as f64).ln();
        let margin = if has_twins && !is_warm { CLEAR_GAIN } else { state_cost };
        Constraints::soften(&self.constraints.free, &self.structure, &mut values, 1e-7);
        let wins = self.try_out(values.clone(), sample, runtime)?.1 > merit + margin;
        Ok(if wins { Some(values) } else { better })
    }

    /// A short run from some values, and its merit.
    fn try_out(&self, values: Vec<f64>, sample: &Source, runtime: &Runtime) -> Result<(Run, f64)> {
        let (mut runs, local) = ([self.launch(0, values)?], Corpus::Local(sample));
        runs[0].tolerance = SCREENING_TOLERANCE;
        self.advance(&mut runs, TRIAL_STEPS, local, None, runtime)?;
        let merit = self.merits(&runs, local, runtime)?[0];
        let [run] = runs;
        Ok((run, merit))
    }

    fn has_twins(&self, model: &Model, sample: &Source, runtime: &Runtime) -> bool {
        let rows: Vec<usize> = spaced_rows(ALIKE.0, sample.data.rows()).collect();
        let loaded = Loaded::pick(&self.structure.inputs, sample.data, &rows);
        let mut logs = Panel::zeros(model.states(), loaded.chunks());
        model.write_logs(runtime.level(), &loaded, logs.all_mut());
        let are_alike = |a: usize, b: usize| {
            let pairs = logs.values(a).iter().zip(logs.values(b)).take(rows.len());
            let mut sums = pairs.filter(|(a, b)| a != b).scan(0.0, |sum, (a, b)| {
                *sum += (a - b).abs();
                Some(*sum)
            });
            sums.all(|sum| sum < ALIKE.1 * rows.len() as f64)
        };
        (0..model.states()).any(|a| (0..a).any(|b| are_alike(a, b)))
    }

    /// The same fit with no values to start from, but with all that is fixed or ruled out.
    fn forgetful(&self) -> Result<Self> {
        let options = FitOptions { starts: None, ..self.options.clone() };
        let mut trainer = Self::new(self.spec.clone(), options, self.survey.clone())?;
        let neutral = self.structure.values_from(&Parameters::new())?;
        let emitted = self.structure.chain_values.end..neutral.len();
        for slot in &self.structure.slots[1..] {
            let free = &self.constraints.free[slot.range()];
            trainer.open[slot.range()].copy_from_slice(free);
            if emitted.contains(&slot.offset) && !free.contains(&false) {
                trainer.base[slot.range()].copy_from_slice(&neutral[slot.range()]);
            }
        }
        Constraints::soften(&self.constraints.free, &self.structure, &mut trainer.base, REOPENED);
        trainer.constraints.keeps_absent_states = false;
        Ok(trainer)
    }

    /// The values of `rival`, with its states numbered as in `known` if they may trade places.
    fn aligned(
        &self,
        rival: Model,
        known: &Model,
        sample: &Source,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        let states = self.spec.states;
        let [old, new] =
            [known, &rival].map(|model| model.weighted_posteriors(sample.data, runtime));
        let (old, new) = (old?, new?);
        let is_same = |a: usize, b: usize| {
            let pairs = old.column(a).into_iter().zip(new.column(b));
            let (both, either) = pairs
                .fold((0.0, 0.0), |(both, either), (a, b)| (both + a.min(*b), either + a.max(*b)));
            both > SAME_STATE * either
        };
        let mut matches: Vec<Option<usize>> = Vec::new();
        for state in 0..states {
            matches.push((0..states).find(|&b| !matches.contains(&Some(b)) && is_same(state, b)));
        }
        // The rest keep their rank.
        let mut rest = self.state_order(&rival);
        rest.retain(|state| !matches.contains(&Some(*state)));
        let mut unmatched = self.state_order(known);
        unmatched.retain(|&state| matches[state].is_none());
        unmatched.into_iter().zip(rest).for_each(|(state, other)| matches[state] = Some(other));
        let order: Vec<usize> = matches.into_iter().flatten().collect();
        let renumbered = rival
            .reordered_values(rival.parameters(), &order)
            .and_then(|parameters| self.structure.values_from(&parameters));
        let stationary = usize::from(self.spec.stationary) * states;
        let keeps_fixed = |values: &Vec<f64>| {
            let mut all =
                values.iter().zip(&*rival.values).zip(&self.constraints.free).skip(stationary);
            all.all(|((new, old), &free)| free || new == old)
        };
        let renumbered = renumbered.ok().filter(|_| self.options.labels.is_none());
        Ok(renumbered.filter(keeps_fixed).unwrap_or_else(|| rival.values.to_vec()))
    }
}
