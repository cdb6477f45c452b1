//! A fit that is set up: the model's structure, the constraints, and the scales of the data.

use std::sync::Arc;

use super::constraints::{Constraints, soften};
use super::em::{Evidence, MStep};
use super::variational::Variational;
use super::{Algorithm, FitOptions, Survey};
use crate::data::profile::Scale;
use crate::error::{Result, ensure};
use crate::limits::{MAX_STARTS, MAX_VALUES};
use crate::model::{Model, Spec, Structure};
use crate::params::{ParameterMap, Parameters, Role};

#[derive(Clone)]
pub(super) struct Problem {
    pub spec: Spec,
    pub options: FitOptions,
    pub survey: Arc<Survey>,
    pub scales: Vec<Scale>,
    /// The structure of `spec`, with any labels as one more emission.
    pub structure: Arc<Structure>,
    pub m_step: MStep,
    /// The starting values that are known, among neutral ones.
    pub base: Vec<f64>,
    /// Which values an initialiser has to set.
    pub open: Vec<bool>,
    /// Whether nothing tells the states apart beforehand, so that they are sorted afterwards.
    pub sorts_states: bool,
    /// Whether it has dropped the caller's starting values, to find a rival to them.
    pub is_forgetful: bool,
}

impl Problem {
    /// Checks the options against the model and the data.
    pub fn new(spec: Spec, mut options: FitOptions, survey: Arc<Survey>) -> Result<Self> {
        let observed = check_options(&spec, &options, &survey)?;
        options.settle_tolerance(observed);
        let mut extent = survey.extent();
        for (scale, &floor) in extent.scales.iter_mut().zip(options.floors.iter().flatten()) {
            ensure!(floor > 0.0 && floor.is_finite(), "floors must be positive");
            *scale = Scale { floor, variance: scale.variance.max(floor), ..*scale };
        }
        let mut spec = survey.informed(spec, &options)?;
        if !options.given.contains_key("transitions.intensities") {
            spec.transitions.settle_origin(&extent.scales);
        }
        spec.transitions
            .settle_ranges(|column| (survey.profiles[column].min, survey.profiles[column].max));
        let structure = Structure::new(options.labelled(&spec), &options.given, &extent)?;
        ensure!(
            options.starts.unwrap_or(1).saturating_mul(structure.len()) <= MAX_VALUES,
            "n_init times the model's {} values exceeds {MAX_VALUES}: lower n_init",
            structure.len()
        );
        let mut constraints = Constraints::new(&structure, &options)?;
        ensure!(
            structure.chain.clusters.is_empty()
                || options.algorithm == Algorithm::Em
                    && options.labels.is_none()
                    && spec.customs().next().is_none(),
            "clusters are fitted by EM, without labels or custom families"
        );
        let variational = (options.algorithm == Algorithm::Variational).then(|| {
            Variational::new(
                &structure,
                &options,
                &mut constraints,
                (&extent.scales, survey.rows()),
            )
        });
        let variational = variational.transpose()?;
        let (base, open) = starting_values(&structure, &options, &constraints)?;
        if open.contains(&true) && !options.is_textbook() && options.floors.is_none() {
            let skips = options.gaps || spec.transitions.is_continuous();
            let longest = if skips { usize::MAX } else { extent.longest };
            check_enough_rows(&structure, &base, observed.min(survey.rows()), longest)?;
        }
        check_exact_states(&structure, &options, &constraints)?;
        let evidence = evidence(&survey, &options);
        let m_step =
            MStep::new(constraints, evidence, !options.is_textbook(), options.resume.is_some())
                .over(variational);
        let (structure, scales) = (Arc::new(structure), extent.scales);
        let problem = Self {
            spec,
            options,
            survey,
            scales,
            structure,
            m_step,
            base,
            open,
            sorts_states: false,
            is_forgetful: false,
        };
        Ok(Self {
            sorts_states: problem.options.sort_states && problem.has_like_states(),
            ..problem
        })
    }

    pub fn map(&self) -> &ParameterMap {
        &self.m_step.constraints.map
    }

    /// The number of parameters that are free to move. Those of a constant column have nothing to
    /// fit, like the transitions of sequences with one row each, and would only weigh against more states in a criterion.
    pub fn free_parameters(&self) -> usize {
        let scales = if self.options.is_textbook() { &[] } else { &self.scales[..] };
        let mut idle = self.structure.values_of_constants(scales);
        if self.survey.extent().longest == 1 && !self.options.is_textbook() {
            idle.splice(..0, self.structure.chain.transition_values.clone());
        }
        self.map().count(&self.structure.blocks, &self.base, &idle)
    }

    /// The same for a model of it that has fewer states.
    pub fn free_parameters_of(&self, model: &Model) -> Result<usize> {
        if model.states() == self.spec.states {
            return Ok(self.free_parameters());
        }
        // States are dropped only if nothing is fixed but zeros, which a posterior has no others of.
        let options = FitOptions { given: model.parameters(), ..FitOptions::default() };
        let idle = model.structure.values_of_constants(&self.scales);
        let map = Constraints::new(&model.structure, &options)?.map;
        Ok(map.count(&model.structure.blocks, &model.values, &idle))
    }

    pub fn needs_starts(&self) -> bool {
        self.open.contains(&true)
    }

    /// The model of some values, which in a variational fit may be followed by their strengths.
    pub fn build(&self, values: Vec<f64>) -> Result<Model> {
        self.check_len(&values)?;
        let flat = match &self.m_step.variational {
            Some(posterior) if values.len() == self.base.len() => {
                posterior.around(values, &self.options)
            }
            _ => values,
        };
        self.m_step.build(&self.structure, flat)
    }

    pub fn check_len(&self, values: &[f64]) -> Result<()> {
        let (len, has_strengths) = (self.base.len(), self.m_step.variational.is_some());
        ensure!(
            values.len() == len || has_strengths && values.len() == 2 * len,
            "these values are for another model"
        );
        Ok(())
    }

    /// A model to start from. From below a floor or off the map, its first step could be downhill.
    pub fn start_from(&self, mut values: Vec<f64>) -> Result<Model> {
        self.check_len(&values)?;
        let own = &mut values[..self.base.len()];
        self.m_step.raise_spreads(&self.structure, &[], own);
        self.map().project(&self.structure.blocks, own)?;
        self.build(values)
    }

    /// Whether a given emission parameter is what numbers the states.
    pub fn is_numbered_by_values(&self) -> bool {
        let mut emitting = self.structure.blocks.iter().filter(|block| block.role.is_emission());
        !self.sorts_states && emitting.any(|block| self.options.given.contains_key(&block.name))
    }

    /// Where each value comes from once state `order[i]` is state `i`, if that changes nothing that
    /// is fixed, tied, bounded or assumed.
    pub fn renumbering(&self, order: &[usize]) -> Option<Vec<usize>> {
        let from = self.structure.permutation(order).filter(|_| self.options.labels.is_none())?;
        // Durations of one shape may still be of different families.
        let kind = &self.spec.transitions;
        let is_same =
            self.structure.chain.has_one_graph() || kind.renumbered(order).as_ref() == Some(kind);
        let (prior, map) = (&self.m_step.constraints.prior, self.map());
        let is_kept = |at: usize| {
            prior[at] == prior[from[at]] && (map.free[at] || self.base[at] == self.base[from[at]])
        };
        (is_same && map.is_unchanged_by(&from) && (0..from.len()).all(is_kept)).then_some(from)
    }

    /// A swap and a rotation make every order of the states.
    fn has_like_states(&self) -> bool {
        let states = self.spec.states;
        let swap =
            (0..states).map(|state| if state < 2 { (state + 1) % states.min(2) } else { state });
        let orders = [swap.collect::<Vec<_>>(), (1..=states).map(|state| state % states).collect()];
        let is_unmarked = self.options.resume.is_none()
            && self.spec.topology.is_none()
            && self.structure.chain.clusters.is_empty()
            && !self.options.given.contains_key("startprob_coef");
        is_unmarked && orders.iter().all(|order| self.is_symmetric(order))
    }

    /// Whether nothing that is known beforehand tells this order of the states from their own.
    pub fn is_symmetric(&self, order: &[usize]) -> bool {
        self.renumbering(order)
            .is_some_and(|from| from.iter().zip(&self.base).all(|(&at, own)| self.base[at] == *own))
    }

    /// A model's parameters as the caller sees them.
    pub fn presented(&self, model: &Model) -> Parameters {
        let order = self.sorts_states.then(|| self.state_order(model));
        let order = order.or_else(|| self.clustered_order(model));
        match order.and_then(|order| self.structure.permuted(&model.values, &order)) {
            Some(values) => self.structure.parameters(&values),
            None => model.parameters(),
        }
    }

    /// The states by their means, with any regressors at their own.
    pub fn state_order(&self, model: &Model) -> Vec<usize> {
        let inputs = self.structure.inputs.list.iter();
        model.canonical_order(
            &inputs.map(|input| self.scales[input.column].mean).collect::<Vec<_>>(),
        )
    }
}

/// Returns the number of values that are observed.
fn check_options(spec: &Spec, options: &FitOptions, survey: &Survey) -> Result<usize> {
    ensure!(
        options.starts.is_none_or(|starts| (1..=MAX_STARTS).contains(&starts)),
        "n_init must be from 1 to {MAX_STARTS}"
    );
    ensure!(options.tolerance() >= 0.0, "tol must be zero or more");
    ensure!(
        options.parameter_tolerance.is_none_or(|tolerance| tolerance >= 0.0),
        "param_tol must be zero or more"
    );
    ensure!(
        options.algorithm == Algorithm::Em || !options.gaps,
        "only EM jumps over gaps: give each absent step a blank row"
    );
    ensure!(
        options.algorithm == Algorithm::Variational
            || options.strengths.is_empty() && !options.wishart,
        "strengths and wishart are for a variational fit"
    );
    ensure!(options.patience > 0, "patience must be at least 1");
    ensure!(
        survey.weights.iter().any(|&weight| weight > 0.0),
        "sample_weight is zero for every sequence: there is nothing to fit"
    );
    let (counts, emitted) = (survey.counts(), spec.emissions.iter().flat_map(|part| &part.columns));
    ensure!(
        !spec.emissions.is_empty() || options.labels.is_some(),
        "a model with no emissions is fitted to its states: pass y"
    );
    let labels = options.labels.iter().filter(|_| spec.emissions.is_empty());
    let observed = emitted.chain(labels).filter_map(|&column| counts.get(column)).sum();
    ensure!(observed > 0, "every value in X is missing: there is nothing to fit");
    ensure!(
        survey.has_usable_row,
        "no row has all the earlier rows that lags asks for: lower lags, or pass longer sequences"
    );
    Ok(observed)
}

/// An exact state is entered only where the others are ruled out, so something has to do that.
fn check_exact_states(
    structure: &Structure,
    options: &FitOptions,
    Constraints { map, .. }: &Constraints,
) -> Result<()> {
    let emitting = structure.blocks.iter().filter(|block| block.role.is_emission());
    let mut chances = emitting.filter(|block| block.domain.is_probability());
    ensure!(
        structure.chain.transitions.exact_states().is_empty()
            || options.labels.is_some()
            || chances.any(|block| map.free[block.range()].contains(&false)),
        "nothing shows the rows at which an exact state is entered: label them with y, or give a \
         symbol that no other state emits its zeros in emissionprob"
    );
    Ok(())
}

/// Weights count as copies up to this mean. More copies of a chance cluster are no more evidence.
const MOST_COPIES: f64 = 2.0;

pub(super) fn evidence(survey: &Survey, options: &FitOptions) -> Evidence {
    let weights = survey.weights.iter().filter(|&&weight| weight > 0.0);
    let labels = options.labels.filter(|_| !options.label_weights);
    let labelled = labels.and_then(|column| survey.counts().get(column).copied()).unwrap_or(0);
    let mean_weight = weights.clone().sum::<f64>() / weights.count() as f64;
    Evidence {
        rows_per_weight: if mean_weight > 0.0 {
            mean_weight.clamp(1.0, MOST_COPIES) / mean_weight
        } else {
            1.0
        },
        labelled: labelled as f64 / survey.rows() as f64,
    }
}

/// The values that are known, and which are left to an initialiser. Those of the last fit come
/// before the given ones, unless these are fixed.
fn starting_values(
    structure: &Structure,
    options: &FitOptions,
    Constraints { map, fixed, .. }: &Constraints,
) -> Result<(Vec<f64>, Vec<bool>)> {
    let (mut base, mut open) = (structure.values_from(&options.given)?, map.free.clone());
    let resumed =
        options.resume.as_ref().map(|resume| structure.values_from(resume)).transpose()?;
    for block in &structure.blocks {
        let is_given = options.given.contains_key(&block.name);
        let is_resumed = options.resume.as_ref().is_some_and(|all| all.contains_key(&block.name));
        if let Some(resumed) = resumed.as_ref().filter(|_| is_resumed) {
            block
                .range()
                .filter(|&at| !(is_given && fixed[at]))
                .for_each(|at| base[at] = resumed[at]);
        }
        if is_given || is_resumed || block.role == Role::Start {
            open[block.range()].fill(false);
        }
    }
    if resumed.is_some() {
        soften(&map.free, structure, &mut base, 1e-30);
    }
    map.project(&structure.blocks, &mut base)?;
    Ok((base, open))
}

/// Refuses states or components that the data has no row for, since their values would be made up.
fn check_enough_rows(
    structure: &Structure,
    values: &[f64],
    rows: usize,
    longest: usize,
) -> Result<()> {
    let (states, allowed) = (structure.spec.states, &structure.chain.allowed);
    ensure!(
        states <= rows,
        "n_states is {states} but X has only {rows} rows with a value: use fewer states, and \
         check that rows are time"
    );
    for weights in structure.blocks.iter().filter(|block| block.role == Role::Weights) {
        ensure!(
            weights.len() <= rows,
            "n_states times n_mix is {} but X has only {rows} rows with a value: use fewer",
            weights.len()
        );
    }
    let mut is_reached: Vec<bool> = values[..states].iter().map(|&start| start > 0.0).collect();
    let mut newest: Vec<usize> = (0..states).filter(|&state| is_reached[state]).collect();
    for _ in 0..longest.min(states) {
        let targets = |&from: &usize| (0..states).filter(move |to| allowed[from * states + to]);
        let next = newest.iter().flat_map(targets);
        newest = next.filter(|&to| !std::mem::replace(&mut is_reached[to], true)).collect();
    }
    ensure!(
        newest.is_empty(),
        "no sequence is long enough to reach state {}: the longest has {longest} rows, so use \
         fewer states or allow skips",
        newest[0]
    );
    Ok(())
}
