//! Which values a fit may move, and the prior counts on them.

use super::FitOptions;
use super::rescue::keep_absent_states;
use super::spikes::{self, Evidence, Floors, Narrow, least_variances};
use crate::chain::Transitions;
use crate::error::{Result, ensure};
use crate::math::elementary::ln_all;
use crate::math::normalise;
use crate::model::{Model, Structure};
use crate::parameter::{Domain, Prior, Slot, Update};

/// The default count on a probability: too small to move a fit, but nothing becomes impossible.
const FAINT: f64 = 1e-8;

pub(super) struct Constraints {
    pub free: Vec<bool>,
    /// For each value: one over the size of a typical change, or zero if it is fixed or has none.
    pub per_unit: Vec<f64>,
    prior: Vec<Prior>,
    /// Whether any conjugate slot has a prior.
    is_conjugate: bool,
    /// Whether spreads are kept from collapsing.
    guards: bool,
    /// Whether a state that the data lacks keeps its values.
    pub keeps_absent_states: bool,
    pub evidence: Evidence,
}

fn is_probability(slot: &Slot) -> bool {
    matches!(slot.domain, Domain::Simplex | Domain::Probability)
}

impl Constraints {
    pub fn new(structure: &Structure, options: &FitOptions) -> Result<Self> {
        let given = structure.values_from(&options.given)?;
        let mut free = vec![true; given.len()];
        free[structure.moves().range()].copy_from_slice(&structure.form.open_moves());
        for slot in structure.slots.iter().filter(|slot| is_probability(slot)) {
            let certain = |value: f64| slot.domain == Domain::Probability && value == 1.0;
            slot.range().for_each(|at| free[at] &= given[at] != 0.0 && !certain(given[at]));
        }
        free[structure.slots[0].range()]
            .iter_mut()
            .for_each(|free| *free &= !structure.form.stationary);
        structure.aliased().for_each(|at| free[at] = false);
        for name in &options.fixed {
            free[structure.slot(name)?.range()].fill(false);
            let has_value =
                options.given.contains_key(name) || options.resume.is_some() || name == "startprob";
            ensure!(has_value, "fixed names {name:?}, which has no value: give it one");
        }
        let mut prior = prior_counts(structure, options)?;
        prior
            .iter_mut()
            .zip(&free)
            .filter(|(_, free)| !**free)
            .for_each(|(prior, _)| *prior = Prior::default());
        let mut conjugate =
            structure.slots.iter().filter(|slot| slot.conjugate).flat_map(Slot::range);
        let is_conjugate = conjugate.any(|at| prior[at] != Prior::default());
        let guards = !options.is_textbook();
        Ok(Self {
            per_unit: per_unit(structure, &free),
            free,
            prior,
            is_conjugate,
            guards,
            keeps_absent_states: guards && options.resume.is_some(),
            evidence: Evidence { rows_per_weight: 1.0, labelled: 0.0 },
        })
    }

    pub fn update<'a>(&'a self, values: &'a mut [f64]) -> Update<'a> {
        Update { values, free: &self.free, prior: &self.prior, least: &[] }
    }

    /// The M-step, with the spreads that are `narrow` kept to these `floors`.
    pub fn maximise(
        &self,
        model: &Model,
        statistics: &[f64],
        (narrow, floors): (&[Narrow], Floors),
    ) -> Result<Vec<f64>> {
        let (structure, mut values) = (&model.structure, model.values.to_vec());
        let least = least_variances(narrow, floors, values.len());
        self.update_emissions(structure, statistics, &least, &mut values);
        let chain = &statistics[structure.emission_statistics..];
        structure.form.update(
            &model.chain,
            chain,
            &mut self.update(&mut values).part(structure.chain_values.clone()),
        )?;
        if self.keeps_absent_states {
            keep_absent_states(model, statistics, self.evidence, &mut values);
        }
        Ok(values)
    }

    fn update_emissions(
        &self,
        structure: &Structure,
        statistics: &[f64],
        least: &[f64],
        values: &mut [f64],
    ) {
        let mut update = Update { least, ..self.update(values) };
        for part in &structure.parts {
            let own = &statistics[part.statistics.clone()];
            part.family.update(own, &mut update.part(part.values.clone()));
        }
    }

    /// The spreads that need a floor or rest on one, given the statistics of an E-step.
    pub fn narrow(&self, model: &Model, statistics: &[f64]) -> Vec<Narrow> {
        spikes::find(model, statistics, &self.free, self.evidence, self.guards)
    }

    /// Raises free spreads to their floors, which is all that an M-step without data does. From
    /// below a floor, the first real step would lower the objective.
    pub fn clip(&self, structure: &Structure, least: &[f64], values: &mut [f64]) {
        self.update_emissions(structure, &vec![0.0; structure.emission_statistics], least, values);
    }

    /// Raises free probabilities to `least`, since EM never leaves zero and other data may need to.
    pub fn soften(free: &[bool], structure: &Structure, values: &mut [f64], least: f64) {
        for slot in structure.slots.iter().filter(|slot| is_probability(slot)) {
            let most = if slot.domain == Domain::Probability { 1.0 - least } else { 1.0 };
            let rows = values[slot.range()].chunks_exact_mut(slot.row_len());
            for (row, free) in rows.zip(free[slot.range()].chunks_exact(slot.row_len())) {
                let mut raised = false;
                for (value, _) in row
                    .iter_mut()
                    .zip(free)
                    .filter(|(value, free)| **free && !(least..=most).contains(*value))
                {
                    (*value, raised) = (value.clamp(least, most), true);
                }
                if raised && slot.domain == Domain::Simplex {
                    normalise(row);
                }
            }
        }
    }

    pub fn log_prior(&self, model: &Model) -> f64 {
        let parts = model.structure.parts.iter().filter(|_| self.is_conjugate);
        let conjugate = parts.map(|part| {
            part.family
                .log_prior(&model.values[part.values.clone()], &self.prior[part.values.clone()])
        });
        let mut sum = conjugate.sum();
        for slot in model.structure.slots.iter().filter(|slot| is_probability(slot)) {
            let (values, prior) = (&model.values[slot.range()], &self.prior[slot.range()]);
            if prior.iter().all(|prior| prior.count == 0.0) {
                continue;
            }
            let weighted = |values: &[f64]| -> f64 {
                let logs = ln_all(values).into_iter().zip(prior);
                logs.map(|(log, prior)| prior.count * log.max(f64::MIN_POSITIVE.ln())).sum()
            };
            sum += weighted(values);
            if slot.domain == Domain::Probability {
                sum += weighted(&values.iter().map(|value| 1.0 - value).collect::<Vec<_>>());
            }
        }
        sum
    }

    pub fn free_parameters(&self, structure: &Structure) -> usize {
        let count = |free: &[bool]| free.iter().filter(|&&free| free).count();
        let counts = structure.slots.iter().map(|slot| {
            let (free, len) = (&self.free[slot.range()], slot.row_len());
            match slot.domain {
                Domain::Simplex => {
                    free.chunks_exact(len).map(|row| count(row).saturating_sub(1)).sum()
                }
                Domain::Covariance => count(free) / len * (len + 1) / 2,
                _ => count(free),
            }
        });
        counts.sum()
    }
}

fn per_unit(structure: &Structure, free: &[bool]) -> Vec<f64> {
    let units = structure.slots.iter().flat_map(|slot| {
        let unknown = if slot.domain == Domain::Real { f64::INFINITY } else { 1.0 };
        slot.units.iter().copied().cycle().chain(std::iter::repeat(unknown)).take(slot.len())
    });
    units.zip(free).map(|(unit, &free)| f64::from(free) / unit).collect()
}

fn prior_counts(structure: &Structure, options: &FitOptions) -> Result<Vec<Prior>> {
    let states = structure.spec.states;
    let mut prior = vec![0.0; structure.slots.last().map_or(0, |slot| slot.range().end)];
    for slot in structure.slots.iter().filter(|slot| is_probability(slot)) {
        // One training sequence should not make the first state of all new data certain.
        let default = if slot.offset == 0 { 1.0 / states as f64 } else { FAINT };
        prior[slot.range()].fill(options.pseudocount.unwrap_or(default));
    }
    let mut sums = vec![0.0; prior.len()];
    for (name, counts) in &options.pseudocounts {
        let summed = name.strip_suffix("_sum");
        let slot = structure.slot(summed.unwrap_or(name))?;
        ensure!(
            slot.conjugate || is_probability(slot) && summed.is_none(),
            "pseudocount names {name:?}, which takes no prior"
        );
        let (domain, values) =
            if summed.is_some() { (Domain::Real, &mut sums) } else { (Domain::Rate, &mut prior) };
        let counts = counts
            .broadcast(slot.shape.clone())
            .map_or_else(|| counts.clone(), |counts| counts.to_owned());
        Slot { name: format!("pseudocount for {name}"), domain, ..slot.clone() }
            .assign(&counts, values)?;
    }
    let valid = |count: f64| count.is_finite() && count >= 0.0;
    ensure!(valid(options.pseudocount.unwrap_or(0.0)), "pseudocount must be zero or more");
    ensure!(valid(options.stickiness), "stickiness must be zero or more");
    if options.stickiness > 0.0 {
        ensure!(
            structure.spec.transitions == Transitions::Constant,
            "stickiness does not combine with covariate transitions or durations"
        );
        prior[structure.moves().range()]
            .iter_mut()
            .step_by(states + 1)
            .for_each(|count| *count += options.stickiness);
    }
    Ok(prior.into_iter().zip(sums).map(|(count, sum)| Prior { count, sum }).collect())
}
