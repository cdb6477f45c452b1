//! Frees a fit from starting values that waste a state.
//!
//! EM never tells apart two states that start alike, and never brings back one that has no rows.
//! The values that the caller gave, or that the last fit left, are tried first. If they end that
//! way, or if the data has changed much since the last fit, a search from nothing is their rival.

use super::{Entry, SCREENING_TOLERANCE, Search};
use crate::data::rows::Loaded;
use crate::error::Result;
use crate::fit::Stop;
use crate::fit::constraints::soften;
use crate::fit::em::{Floors, Run};
use crate::fit::init::spaced_rows;
use crate::fit::problem::Problem;
use crate::model::Model;
use crate::params::{Parameters, Role};
use crate::simd::panel::Panel;

/// The most E-steps that show where some values lead.
const TRIAL_STEPS: usize = 60;

/// The most E-steps in which the last fit's chain settles on new data.
const SETTLING_STEPS: usize = 20;

/// A batch is like the last if fitting to it gains less than so many nats for each value.
const FAMILIAR: f64 = 0.5;

/// The nats for each value that it takes to give a spare state to a familiar batch.
const SPENDING: f64 = 0.1;

/// States are alike if their log-densities of so many rows differ by less than this on average.
const ALIKE: (usize, f64) = (256, 0.1);

/// The nats by which a rival must beat values that it takes nothing from.
const CLEAR_GAIN: f64 = 0.5;

/// The chance that opens the way into an absent state again.
const REOPENED: f64 = 1e-3;

/// Two fits' states are the same if they share this much of the rows that either has.
const SAME_STATE: f64 = 0.7;

impl Problem {
    /// Whether some emission starts from the caller's values, and is free to leave them.
    pub(in crate::fit) fn may_need_rescue(&self) -> bool {
        let mut emitted = self.structure.chain_values.end..self.base.len();
        let is_given = |at: usize| self.map().free[at] && !self.open[at];
        let may_move = !self.options.is_textbook() && self.options.max_iterations > 0;
        let is_doubtful = emitted.any(is_given) || self.has_given_intensities();
        // States of different clusters may well be alike.
        let may_have_twins = self.spec.states > 1 && !self.is_mixture();
        may_have_twins && may_move && !self.is_forgetful && is_doubtful
    }

    /// Intensities in the wrong unit of time start on a plateau, where every interval has forgotten
    /// its first state or never leaves it.
    fn has_given_intensities(&self) -> bool {
        let mut own = self.structure.chain.transition_values.clone();
        let is_fresh = self.spec.transitions.is_continuous() && self.options.resume.is_none();
        is_fresh && own.any(|at| self.map().free[at] && !self.open[at])
    }

    /// Drops the values to start from, and keeps all that is fixed or ruled out.
    pub(super) fn forget(&mut self) -> Result<()> {
        let (neutral, free) =
            (self.structure.values_from(&Parameters::new())?, self.map().free.clone());
        for block in self.structure.blocks.iter().filter(|block| block.role != Role::Start) {
            let (own, is_whole) = (block.range(), !free[block.range()].contains(&false));
            // Part of a covariance matrix cannot be set by itself.
            if is_whole || block.domain != crate::params::Domain::Covariance {
                self.open[own.clone()].copy_from_slice(&free[own.clone()]);
            }
            if is_whole && block.role.is_emission() {
                self.base[own.clone()].copy_from_slice(&neutral[own]);
            }
        }
        soften(&free, &self.structure, &mut self.base, REOPENED);
        (self.is_forgetful, self.m_step.keeps_absent_states) = (true, false);
        self.options.starts = self.options.starts.filter(|&starts| starts > 1);
        Ok(())
    }
}

impl Search<'_> {
    /// Puts a better start in place of the `entries` that are to be finished, if they need one.
    pub(super) fn rescue(self, entries: &mut Vec<Entry>) -> Result<()> {
        let unfinished = entries.iter().filter(|entry| entry.stop.is_none());
        let best = unfinished.max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood));
        let Some(best) = best.map(|entry| entry.values.clone()) else { return Ok(()) };
        let Some(values) = self.better_start(best)? else { return Ok(()) };
        entries.retain(|entry| !entry.history.is_empty());
        entries.iter_mut().for_each(|entry| _ = entry.stop.get_or_insert(Stop::Screened));
        let (values, history) = (self.problem.start_from(values)?.values.to_vec(), Vec::new());
        entries.push(Entry { values, log_likelihood: f64::NEG_INFINITY, history, stop: None });
        Ok(())
    }

    fn better_start(self, values: Vec<f64>) -> Result<Option<Vec<f64>>> {
        let Problem { structure, options, base, m_step, .. } = self.problem;
        let settled = if m_step.keeps_absent_states { self.around_absent_states()? } else { None };
        let (start, mut better) = (self.problem.build(base.clone())?, settled.clone());
        let (trial, mut merit) = self.try_out(settled.unwrap_or(values))?;
        // A caller who asks for a few steps gets them from where they said.
        if matches!(trial.stop, Some(Stop::Impossible | Stop::MaxIterations)) {
            return Ok(better);
        }
        let gain = trial.current.objective - trial.history.first().unwrap_or(&0.0);
        // Any spare state could explain a batch more finely, but an absent one is not spare unless
        // the others have had to stretch far.
        let outputs: usize = structure.parts.iter().map(|part| part.outputs).sum();
        let values = (self.sample.data().rows() * outputs) as f64;
        let is_familiar = gain < FAMILIAR * values;
        if better.is_some() && is_familiar && !options.has_spare_state {
            return Ok(better);
        }
        let least_gain =
            if is_familiar && options.has_spare_state { SPENDING * values } else { 0.0 };
        let (end, is_warm) = (&trial.current.model, options.resume.is_some());
        let has_absent = better.is_some() || self.has_absent_state(end)?;
        let has_twins = self.has_twins(&start)? || self.has_twins(end)? || has_twin_components(end);
        // Fitting new data from the same source gains about half a nat for each parameter.
        let has_changed =
            is_warm && options.starts != Some(1) && gain > self.problem.free_parameters() as f64;
        let is_asked = !is_warm && !self.problem.needs_starts() && options.starts > Some(1);
        let is_asked = is_asked || self.problem.has_given_intensities();
        if !(has_absent || has_twins || has_changed || is_asked || options.has_spare_state) {
            return Ok(None);
        }
        let free = &self.problem.map().free;
        if has_absent && is_warm && better.is_none() {
            let mut values = base.clone();
            soften(free, structure, &mut values, REOPENED);
            let (_, reopened) = self.try_out(values.clone())?;
            if reopened > merit + CLEAR_GAIN {
                (better, merit) = (Some(values), reopened);
            }
        }
        let mut problem = self.problem.clone();
        problem.forget()?;
        let Some(rival) = Search { problem: &problem, ..self }.optima(1)?.pop() else {
            return Ok(better);
        };
        let mut values = self.aligned(&rival, &start)?;
        soften(free, structure, &mut values, 1e-7);
        // A state that means something is given up only for a gain that BIC would add one for.
        let each = (self.problem.free_parameters() / structure.spec.states) as f64;
        let state_cost = each / 2.0 * (self.sample.data().rows() as f64).ln();
        let margin = if is_asked || has_twins && !is_warm { CLEAR_GAIN } else { state_cost };
        let margin = margin.max(least_gain);
        Ok(if self.try_out(values.clone())?.1 > merit + margin { Some(values) } else { better })
    }

    /// The last fit's values with a chain that suits the new data, if that shows some state to be
    /// absent. Under the old chain, such a state may still lie on the only way between two others,
    /// and EM would draw it onto the rows there.
    fn around_absent_states(self) -> Result<Option<Vec<f64>>> {
        let Problem { structure, base, m_step, .. } = self.problem;
        let (mut values, chain) = (base.clone(), structure.chain_values.clone());
        soften(&self.problem.map().free, structure, &mut values, REOPENED);
        let (mut absent, mut last) = (Vec::new(), f64::NEG_INFINITY);
        for _ in 0..SETTLING_STEPS {
            let model = self.problem.start_from(values.clone())?;
            let found = self.sample.expect(&[&model], true, self.runtime)?.remove(0);
            if !found.log_likelihood.is_finite() {
                return Ok(None);
            }
            let statistics = structure.statistics(&found.statistics);
            absent = m_step.absent_states(&model, statistics);
            let next = m_step.maximise(&model, statistics, (&[], Floors::Held))?;
            values[chain.clone()].copy_from_slice(&next[chain.clone()]);
            if found.log_likelihood - std::mem::replace(&mut last, found.log_likelihood) < 0.1 {
                break;
            }
        }
        // Their ways out and their sojourns were learned from rows that they no longer have.
        let own = absent.iter().flat_map(|&state| structure.own_values(state));
        own.for_each(|at| values[at] = base[at]);
        // So that the other states' rows can still reach them.
        soften(&self.problem.map().free, structure, &mut values, 1e-7);
        Ok((!absent.is_empty()).then_some(values))
    }

    /// A short run from some values, and its merit.
    fn try_out(self, values: Vec<f64>) -> Result<(Run, f64)> {
        let mut runs = [self.launch(0, values)?];
        runs[0].tolerance = SCREENING_TOLERANCE;
        self.em().advance(&mut runs, TRIAL_STEPS, None)?;
        let (merit, [run]) = (self.em().merits(&runs)?[0], runs);
        Ok((run, merit))
    }

    fn has_absent_state(self, model: &Model) -> Result<bool> {
        let found = self.sample.expect(&[model], true, self.runtime)?;
        let statistics = self.problem.structure.statistics(&found[0].statistics);
        Ok(!self.problem.m_step.absent_states(model, statistics).is_empty())
    }

    fn has_twins(self, model: &Model) -> Result<bool> {
        let rows: Vec<usize> = spaced_rows(ALIKE.0, self.sample.data().rows()).collect();
        let loaded = self.sample.ask(model, self.runtime, |data| {
            Ok(Loaded::pick(&model.structure.inputs, data, &rows))
        })?;
        let mut logs = Panel::zeros(model.chain.graph.states, loaded.chunks());
        model.write_logs(self.runtime.level(), &loaded, logs.all_mut());
        let are_alike = |a: usize, b: usize| {
            let (a, b) = (model.lasting(a), model.lasting(b));
            let pairs = logs.values(a).iter().zip(logs.values(b)).take(rows.len());
            let mut sums = pairs.filter(|(a, b)| a != b).scan(0.0, |sum, (a, b)| {
                *sum += (a - b).abs();
                Some(*sum)
            });
            sums.all(|sum| sum < ALIKE.1 * rows.len() as f64)
        };
        Ok((0..model.states()).any(|a| (0..a).any(|b| are_alike(a, b))))
    }

    /// The values of `rival`, with its states numbered as in `known` if they may trade places.
    fn aligned(self, rival: &Model, known: &Model) -> Result<Vec<f64>> {
        let posteriors = |model: &Model| {
            self.sample
                .ask(model, self.runtime, |data| model.weighted_posteriors(data, self.runtime))
        };
        let (states, old, new) = (known.states(), posteriors(known)?, posteriors(rival)?);
        let is_same = |a: usize, b: usize| {
            let pairs = old.column(a).into_iter().zip(new.column(b));
            let add = |(both, either), (a, b): (&f64, &f64)| (both + a.min(*b), either + a.max(*b));
            let (both, either): (f64, f64) = pairs.fold((0.0, 0.0), add);
            both > SAME_STATE * either
        };
        let mut matches: Vec<Option<usize>> = Vec::new();
        for state in 0..states {
            matches.push((0..states).find(|&b| !matches.contains(&Some(b)) && is_same(state, b)));
        }
        // The rest keep their rank.
        let mut rest = self.problem.state_order(rival);
        rest.retain(|state| !matches.contains(&Some(*state)));
        let mut unmatched = self.problem.state_order(known);
        unmatched.retain(|&state| matches[state].is_none());
        unmatched.into_iter().zip(rest).for_each(|(state, other)| matches[state] = Some(other));
        Ok(match self.problem.renumbering(&matches.into_iter().flatten().collect::<Vec<_>>()) {
            Some(from) => from.into_iter().map(|at| rival.values[at]).collect(),
            None => rival.values.to_vec(),
        })
    }
}

/// Whether two components of a state's mixture lie at one place.
fn has_twin_components(model: &Model) -> bool {
    model.structure.parts.iter().any(|part| {
        let with_role = |role| {
            model.structure.blocks[part.blocks.clone()].iter().find(|block| block.role == role)
        };
        with_role(Role::Weights).zip(with_role(Role::Location)).is_some_and(|(weights, places)| {
            let places: Vec<_> =
                model.values[places.range()].chunks(places.len() / weights.len()).collect();
            let are_equal = |a: &[f64], b: &[f64]| {
                a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 1e-12 * a.abs())
            };
            places
                .chunks(weights.row_len())
                .any(|own| (0..own.len()).any(|a| (0..a).any(|b| are_equal(own[a], own[b]))))
        })
    })
}
