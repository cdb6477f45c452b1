//! What the caller knows beforehand: the map of free parameters, and the prior counts on them.

use std::collections::BTreeMap;

use super::FitOptions;
use crate::error::{Result, ensure, invalid};
use crate::model::{Model, Structure};
use crate::numeric::normalise;
use crate::params::{
    Derivatives, Domain, ParameterBlock, ParameterMap, Prior, Role, Update, block_of, place, select,
};
use crate::simd::elementary::ln_all;

/// The default count on a probability: too small to move a fit, but nothing becomes impossible.
const FAINT: f64 = 1e-8;

#[derive(Clone)]
pub(super) struct Constraints {
    pub map: ParameterMap,
    /// For each value: one over the size of a typical change, or zero if it is fixed or has none.
    pub per_unit: Vec<f64>,
    /// Which values the caller fixed.
    pub fixed: Vec<bool>,
    pub prior: Vec<Prior>,
    /// Whether any conjugate block has a prior.
    is_conjugate: bool,
}

impl Constraints {
    pub fn new(structure: &Structure, options: &FitOptions) -> Result<Self> {
        let given = structure.values_from(&options.given)?;
        let mut free = estimable(structure, &given);
        let ties = ties(structure, options, &free)?;
        let mut bounds = bounds(structure, options, &free)?;
        let fixed = fixed(structure, options)?;
        free.iter_mut().zip(&fixed).for_each(|(free, fixed)| *free &= !fixed);
        // What is fixed with no value of its own keeps that of the last fit.
        let mut known = options.resume.clone().unwrap_or_default();
        known.extend(options.given.clone());
        let known = if options.resume.is_some() { structure.values_from(&known)? } else { given };
        bounds.extend(reaches(structure, (&free, &known), &bounds));
        let map = ParameterMap::new(&structure.blocks, (free, &known), &ties, &bounds)?;
        let mut prior = prior_counts(structure, options)?;
        let held = prior.iter_mut().zip(&map.free).filter(|(_, free)| !**free);
        held.for_each(|(prior, _)| *prior = Prior::default());
        let conjugate = structure.blocks.iter().filter(|block| block.conjugate);
        let is_conjugate =
            conjugate.flat_map(ParameterBlock::range).any(|at| prior[at] != Prior::default());
        Ok(Self { per_unit: per_unit(structure, &map.free), map, fixed, prior, is_conjugate })
    }

    /// Takes another prior. A value that is held may have one, which then bears on the others.
    pub fn assume(&mut self, prior: &[Prior]) {
        self.prior = prior.to_vec();
        self.is_conjugate = self.prior.iter().any(|prior| prior.sum != 0.0);
    }

    pub fn update<'a>(&'a self, values: &'a mut [f64]) -> Update<'a> {
        Update {
            values,
            free: &self.map.free,
            prior: &self.prior,
            least: &[],
            ties: &self.map.leaders,
        }
    }

    pub fn log_prior(&self, model: &Model) -> f64 {
        let mut sum = self.conjugate_log_prior(&model.structure, &model.values);
        for block in &model.structure.blocks {
            sum += block
                .penalty
                .as_ref()
                .map_or(0.0, |own| own.log_prior(&model.values[block.range()]));
        }
        for block in model.structure.blocks.iter().filter(|block| block.domain.is_probability()) {
            let (values, prior) = (&model.values[block.range()], &self.prior[block.range()]);
            if prior.iter().all(|prior| prior.count == 0.0) {
                continue;
            }
            let weighted = |values: &[f64]| -> f64 {
                let logs = ln_all(values).into_iter().zip(prior);
                logs.map(|(log, prior)| prior.count * log.max(f64::MIN_POSITIVE.ln())).sum()
            };
            sum += weighted(values);
            if block.domain == Domain::Probability {
                sum += weighted(&values.iter().map(|value| 1.0 - value).collect::<Vec<_>>());
            }
        }
        sum
    }

    fn conjugate_log_prior(&self, structure: &Structure, values: &[f64]) -> f64 {
        let parts = structure.parts.iter().filter(|_| self.is_conjugate);
        let own = parts.map(|part| (&part.family, part.values.clone()));
        own.map(|(family, own)| family.log_prior(&values[own.clone()], &self.prior[own])).sum()
    }

    /// The gradient of the objective, from the `statistics` of an E-step under `model`. There is none
    /// under a conjugate prior, whose differences would cost far more than an E-step.
    pub fn gradient(&self, model: &Model, statistics: &[f64]) -> Option<Vec<f64>> {
        if self.is_conjugate || model.spec().is_updated_outside() {
            return None;
        }
        let mut gradient = penalised_gradient(model, statistics).ok()?;
        for block in model.structure.blocks.iter().filter(|block| block.domain.is_probability()) {
            for at in block.range().filter(|&at| self.prior[at].count > 0.0) {
                let (value, count) = (model.values[at], self.prior[at].count);
                gradient[at] += count / value;
                if block.domain == Domain::Probability {
                    gradient[at] -= count / (1.0 - value);
                }
            }
        }
        Some(gradient)
    }

    /// Adds the log prior's derivatives in the values that are `wanted`.
    pub fn add_prior_derivatives(&self, model: &Model, wanted: &[bool], out: &mut Derivatives) {
        add_penalty_derivatives(model, out);
        let (structure, mut values) = (&model.structure, model.values.to_vec());
        for at in (0..wanted.len()).filter(|&at| wanted[at]) {
            let (block, value, count) =
                (block_of(&structure.blocks, at), values[at], self.prior[at].count);
            match block.domain {
                Domain::Simplex => out.add_counts(at, &[value], |_| count),
                Domain::Probability if count > 0.0 => {
                    let (up, down) = (value.recip(), (1.0 - value).recip());
                    out.add_single(at, count * (up - down), count * (up * up + down * down));
                }
                _ if block.conjugate && self.is_conjugate => {
                    let step = 1e-4 * self.typical_change(block, at, &values);
                    let [down, centre, up] = [-step, 0.0, step].map(|by| {
                        (values[at], values[block.mirror(at)]) = (value + by, value + by);
                        let log = self.conjugate_log_prior(structure, &values);
                        (values[at], values[block.mirror(at)]) = (value, value);
                        log / if block.mirror(at) == at { 1.0 } else { 2.0 }
                    });
                    out.add_single(
                        at,
                        (up - down) / (2.0 * step),
                        (2.0 * centre - up - down) / (step * step),
                    );
                }
                _ => {}
            }
        }
    }

    fn typical_change(&self, block: &ParameterBlock, at: usize, values: &[f64]) -> f64 {
        match block.domain {
            Domain::Real => self.per_unit[at].recip(),
            Domain::Covariance => block.diagonal(at).map(|at| values[at].sqrt()).iter().product(),
            _ => values[at],
        }
    }
}

/// Raises `free` probabilities to `least`, since EM never leaves zero and other data may need to.
pub(super) fn soften(free: &[bool], structure: &Structure, values: &mut [f64], least: f64) {
    for block in structure.blocks.iter().filter(|block| block.domain.is_probability()) {
        let most = if block.domain == Domain::Probability { 1.0 - least } else { 1.0 };
        let rows = values[block.range()].chunks_exact_mut(block.row_len());
        for (row, free) in rows.zip(free[block.range()].chunks_exact(block.row_len())) {
            let mut raised = false;
            let loose = row.iter_mut().zip(free).filter(|(_, free)| **free);
            for (value, _) in loose.filter(|(value, _)| !(least..=most).contains(*value)) {
                (*value, raised) = (value.clamp(least, most), true);
            }
            if raised && block.domain == Domain::Simplex {
                normalise_free(row, free);
            }
        }
    }
}

/// Scales the free probabilities of a row so that it sums to one.
pub(super) fn normalise_free(row: &mut [f64], free: &[bool]) {
    let sum = |wanted: bool| -> f64 {
        row.iter().zip(free).filter(|(_, free)| **free == wanted).map(|(value, _)| value).sum()
    };
    match (sum(false), sum(true)) {
        (0.0, _) => _ = normalise(row),
        (_, 0.0) => {}
        (held, loose) => {
            let loose_values = row.iter_mut().zip(free).filter(|(_, free)| **free);
            loose_values.for_each(|(value, _)| *value *= (1.0 - held).max(0.0) / loose);
        }
    }
}

/// Which values could be fitted: not those that are structural, derived or aliased.
fn estimable(structure: &Structure, given: &[f64]) -> Vec<bool> {
    let mut free = vec![true; given.len()];
    for block in &structure.blocks {
        let own = &mut free[block.range()];
        own.iter_mut().zip(&block.exists).for_each(|(free, exists)| *free = *exists);
        if block.domain.is_probability() {
            let certain = if block.domain == Domain::Probability { 1.0 } else { 0.0 };
            let values = own.iter_mut().zip(&given[block.range()]);
            values.for_each(|(free, &value)| *free &= value != 0.0 && value != certain);
        }
        if structure.is_derived(block) {
            own.fill(false);
        }
    }
    aliased(structure).for_each(|at| free[at] = false);
    free
}

/// The coefficients of terms that the training data could not tell from earlier ones.
pub(super) fn aliased(structure: &Structure) -> impl Iterator<Item = usize> {
    structure.aliased().chain(structure.blocks.iter().flat_map(ParameterBlock::aliased_values))
}

fn fixed(structure: &Structure, options: &FitOptions) -> Result<Vec<bool>> {
    let (mut fixed, all) = (vec![false; structure.len()], ndarray::arr0(true).into_dyn());
    for (name, mask) in options.fixed.iter().map(|name| (name, &all)).chain(&options.masks) {
        for selected in select(&structure.blocks, name)? {
            for (at, _) in
                selected.spread_unambiguous(mask, "the mask")?.into_iter().filter(|entry| entry.1)
            {
                let block = block_of(&structure.blocks, at);
                let has_value = options.given.contains_key(&block.name) || options.resume.is_some();
                ensure!(
                    !structure.is_derived(block),
                    "fixed names {name:?}, which follows from the transitions: fix those instead"
                );
                ensure!(
                    has_value || block.role == Role::Start,
                    "fixed names {:?}, which has no value: give it one",
                    block.name
                );
                fixed[at] = true;
            }
        }
    }
    Ok(fixed)
}

/// The sets of `estimable` entries that share a value. No set spans two clusters.
fn ties(
    structure: &Structure,
    options: &FitOptions,
    estimable: &[bool],
) -> Result<Vec<Vec<usize>>> {
    let mut sets = Vec::new();
    let named = options.tied.iter().map(|name| (name, None));
    for (name, ids) in named.chain(options.ties.iter().map(|(name, ids)| (name, Some(ids)))) {
        for selected in select(&structure.blocks, name)? {
            let ids = match ids {
                Some(ids) => selected.spread_unambiguous(ids, "tied")?,
                None => selected.ids_across_states().collect(),
            };
            ensure!(
                !structure.is_derived(selected.blocks[0]),
                "tied names {name:?}, which follows from the transitions"
            );
            let mut by_id: BTreeMap<(usize, i64), Vec<usize>> = BTreeMap::new();
            for (at, id) in ids.into_iter().filter(|(at, _)| estimable[*at]) {
                let cluster = structure.chain.cluster_of(structure.state_of(at).unwrap_or(0));
                by_id.entry((cluster, id)).or_default().push(at);
            }
            sets.extend(by_id.into_values().filter(|set| set.len() > 1));
        }
    }
    Ok(sets)
}

/// One number for a covariance matrix bounds its variances.
fn bounds(
    structure: &Structure,
    options: &FitOptions,
    estimable: &[bool],
) -> Result<Vec<(usize, f64, f64)>> {
    let mut found = Vec::new();
    for (is_lower, limits) in [(true, &options.lower), (false, &options.upper)] {
        for (name, limit) in limits {
            for selected in select(&structure.blocks, name)? {
                let block = selected.blocks[0];
                ensure!(
                    !structure.is_derived(block),
                    "bounds names {name:?}, which follows from the transitions"
                );
                for (at, value) in selected.spread_unambiguous(limit, "the bound")? {
                    ensure!(
                        !value.is_nan(),
                        "the bound on {} is NaN",
                        place(&structure.blocks, at)
                    );
                    let (least, most) =
                        if is_lower { (value, f64::INFINITY) } else { (f64::NEG_INFINITY, value) };
                    let applies = estimable[at] && (limit.ndim() > 0 || block.mirror(at) == at);
                    found.extend(applies.then_some((at, least, most)));
                }
            }
        }
    }
    Ok(found)
}

/// The bounds that blocks put on their own `free` coefficients, unless the caller has other bounds
/// or values for them.
fn reaches(
    structure: &Structure,
    (free, known): (&[bool], &[f64]),
    bounds: &[(usize, f64, f64)],
) -> Vec<(usize, f64, f64)> {
    let limited = structure.blocks.iter().flat_map(|own| own.range().zip(own.reach.iter().cycle()));
    let applies = |&(at, reach): &(usize, &f64)| {
        free[at] && known[at].abs() <= *reach && bounds.iter().all(|bound| bound.0 != at)
    };
    limited.filter(applies).map(|(at, &reach)| (at, -reach, reach)).collect()
}

/// Adds the derivatives of the log prior that the ridges stand for.
pub(super) fn add_penalty_derivatives(model: &Model, out: &mut Derivatives) {
    for block in &model.structure.blocks {
        if let Some(penalty) = &block.penalty {
            penalty.add_derivatives(&model.values[block.range()], &mut out.part(block.range()));
        }
    }
}

/// The gradient of the log-likelihood less the ridges, from the `statistics` of an E-step.
pub(super) fn penalised_gradient(model: &Model, statistics: &[f64]) -> Result<Vec<f64>> {
    let mut gradient = model.gradient_from(statistics)?;
    if model.structure.blocks.iter().any(|block| block.penalty.is_some()) {
        let (wanted, mut roots) = (vec![false; gradient.len()], Vec::new());
        add_penalty_derivatives(model, &mut Derivatives::new(&mut gradient, &wanted, &mut roots));
    }
    Ok(gradient)
}

fn per_unit(structure: &Structure, free: &[bool]) -> Vec<f64> {
    let units = structure.blocks.iter().flat_map(|block| {
        let unknown = if block.domain == Domain::Real { f64::INFINITY } else { 1.0 };
        block.units.iter().copied().cycle().chain(std::iter::repeat(unknown)).take(block.len())
    });
    units.zip(free).map(|(unit, &free)| f64::from(free) / unit).collect()
}

fn prior_counts(structure: &Structure, options: &FitOptions) -> Result<Vec<Prior>> {
    let (states, mut prior) = (structure.spec.states, vec![Prior::default(); structure.len()]);
    let is_hidden = structure.parts.iter().any(|part| !part.blocks.is_empty());
    let valid = |count: f64| count.is_finite() && count >= 0.0;
    ensure!(valid(options.pseudocount.unwrap_or(0.0)), "pseudocount must be zero or more");
    ensure!(valid(options.stickiness), "stickiness must be zero or more");
    for block in structure.blocks.iter().filter(|block| block.domain.is_probability()) {
        // One training sequence should not make the first state of all new data certain.
        let default =
            if block.role == Role::Start && is_hidden { 1.0 / block.len() as f64 } else { FAINT };
        prior[block.range()]
            .fill(Prior { count: options.pseudocount.unwrap_or(default), sum: 0.0 });
    }
    for (name, counts) in &options.pseudocounts {
        let summed = name.strip_suffix("_sum");
        for selected in select(&structure.blocks, summed.unwrap_or(name))? {
            let block = selected.blocks[0];
            ensure!(
                block.conjugate || block.domain.is_probability() && summed.is_none(),
                "pseudocount names {name:?}, which takes no prior"
            );
            for (at, value) in selected.spread(counts, "pseudocount")? {
                ensure!(
                    valid(value) || summed.is_some() && value.is_finite(),
                    "pseudocount for {} is {value}: expected {}",
                    place(&structure.blocks, at),
                    if summed.is_some() { "a finite number" } else { "zero or more" }
                );
                *(if summed.is_some() { &mut prior[at].sum } else { &mut prior[at].count }) = value;
            }
        }
    }
    if options.stickiness > 0.0 {
        let transmat = structure.transmat().filter(|_| structure.chain.has_one_graph());
        let transmat = transmat.ok_or_else(|| {
            invalid!(
                "stickiness acts on a plain transmat, so it does not combine with transitions=, \
                 durations= or a higher order"
            )
        })?;
        let diagonal = prior[transmat.range()].iter_mut().step_by(states + 1);
        diagonal.for_each(|prior| prior.count += options.stickiness);
    }
    Ok(prior)
}
