//! A fit that is set up: the model's structure, the constraints, and the scales of the data.

use std::ops::Range;
use std::sync::Arc;

use super::constraints::Constraints;
use super::spikes::Evidence;
use super::{FitOptions, Survey};
use crate::chain::Transitions;
use crate::compressed::Compressed;
use crate::data::profile::{Extent, Scale};
use crate::data::{Data, Excerpt};
use crate::emission::Emission;
use crate::error::{Result, ensure};
use crate::inference::Expectation;
use crate::inference::expectation::Source;
use crate::limits::{MAX_STARTS, MAX_VALUES};
use crate::model::{Model, Spec, Structure};
use crate::parameter::Parameters;
use crate::runtime::Runtime;

/// The subsample aims at a forward pass of this many nanoseconds, within these numbers of rows.
/// Data of up to twice its size is screened whole.
const SCREENING_COST: f64 = 1e5;
const SCREENING_ROWS: (f64, f64) = (8192.0, 32_768.0);

/// The steps of a fit, for data that is not all in one place. [`fit`](super::fit) runs them in
/// turn.
///
/// 1. [`Self::survey`] each partition, and make a trainer from the [`Survey::joined`].
/// 2. Copy the [`Self::windows`] of the partitions to one place, and [`Self::screen`] starts there.
/// 3. [`Self::finish`] them, with each E-step the sum of [`Self::expect`] over the partitions.
pub struct Trainer {
    pub(super) spec: Spec,
    pub(super) options: FitOptions,
    pub(super) survey: Survey,
    pub(super) scales: Vec<Scale>,
    /// The structure of `spec`, with any labels as one more emission.
    pub(super) structure: Arc<Structure>,
    pub(super) constraints: Constraints,
    /// The starting values that are known, among neutral ones.
    pub(super) base: Vec<f64>,
    /// Which values an initialiser has to set.
    pub(super) open: Vec<bool>,
}

/// Refuses states or components that the data has no row for, since their values would be made up.
fn check_enough_rows(
    structure: &Structure,
    values: &[f64],
    rows: usize,
    longest: usize,
) -> Result<()> {
    let states = structure.spec.states;
    ensure!(
        states <= rows,
        "n_states is {states} but X has only {rows} rows with a value: use fewer states, and \
         check that rows are time"
    );
    for part in &structure.spec.emissions {
        if let Emission::Mixture { components, .. } = part.family {
            ensure!(
                states * components <= rows,
                "n_states times n_mix is {} but X has only {rows} rows with a value: use fewer",
                states * components
            );
        }
    }
    let mut is_reached: Vec<bool> = values[..states].iter().map(|&start| start > 0.0).collect();
    let mut newest: Vec<usize> = (0..states).filter(|&state| is_reached[state]).collect();
    for _ in 0..longest.min(states) {
        let allowed = &structure.form.allowed;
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

impl Trainer {
    /// Checks and summarises one partition.
    pub fn survey(
        spec: &Spec,
        options: &FitOptions,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Survey> {
        Survey::of(
            &Structure::new(options.labelled(spec), &options.given, &Extent::UNKNOWN)?,
            data,
            runtime,
        )
    }

    /// Checks the options against the model.
    pub fn new(spec: Spec, mut options: FitOptions, survey: Survey) -> Result<Self> {
        ensure!(
            options.starts.is_none_or(|starts| (1..=MAX_STARTS).contains(&starts)),
            "n_init must be from 1 to {MAX_STARTS}"
        );
        ensure!(options.tolerance() >= 0.0, "tol must be zero or more");
        ensure!(
            options.parameter_tolerance.is_none_or(|tolerance| tolerance >= 0.0),
            "param_tol must be zero or more"
        );
        ensure!(options.patience > 0, "patience must be at least 1");
        ensure!(
            survey.weights.iter().any(|&weight| weight > 0.0),
            "sample_weight is zero for every sequence: there is nothing to fit"
        );
        let counts = survey.counts();
        let emitted = spec.emissions.iter().flat_map(|part| &part.columns);
        let observed = emitted.filter_map(|&column| counts.get(column)).sum();
        ensure!(observed > 0, "every value in X is missing: there is nothing to fit");
        ensure!(
            survey.has_usable_row,
            "no row has all the earlier rows that lags asks for: lower lags, or pass longer sequences"
        );
        options.settle_tolerance(observed);
        let mut extent = survey.extent();
        for (scale, &floor) in extent.scales.iter_mut().zip(options.floors.iter().flatten()) {
            ensure!(floor > 0.0 && floor.is_finite(), "floors must be positive");
            *scale = Scale { floor, variance: scale.variance.max(floor), ..*scale };
        }
        let spec = survey.informed(spec, &options)?;
        let structure = Structure::new(options.labelled(&spec), &options.given, &extent)?;
        let mut constraints = Constraints::new(&structure, &options)?;
        let (count, sum) = (survey.weights.iter().filter(|&&weight| weight > 0.0))
            .fold((0.0, 0.0), |(count, sum), weight| (count + 1.0, sum + weight));
        let labels = options.labels.filter(|_| !options.label_weights);
        constraints.evidence = Evidence {
            rows_per_weight: f64::max(count / sum, 1.0),
            labelled: labels.map_or(0, |column| counts[column]) as f64 / survey.rows() as f64,
        };
        let mut known = options.resume.clone().unwrap_or_default();
        for (name, value) in &options.given {
            if !known.contains_key(name) || options.fixed.contains(name) {
                known.insert(name.clone(), value.clone());
            }
        }
        let mut base = structure.values_from(&known)?;
        if options.resume.is_some() {
            Constraints::soften(&constraints.free, &structure, &mut base, 1e-30);
        }
        ensure!(
            options.starts.unwrap_or(1).saturating_mul(base.len()) <= MAX_VALUES,
            "n_init times the model's {} values exceeds {MAX_VALUES}: lower n_init",
            base.len()
        );
        let mut open = constraints.free.clone();
        let is_known =
            |slot: &&crate::parameter::Slot| slot.offset == 0 || known.contains_key(&slot.name);
        structure.slots.iter().filter(is_known).for_each(|slot| open[slot.range()].fill(false));
        if open.contains(&true) && !options.is_textbook() && options.floors.is_none() {
            check_enough_rows(&structure, &base, observed.min(survey.rows()), extent.longest)?;
        }
        Ok(Self {
            spec,
            options,
            survey,
            scales: extent.scales,
            structure: Arc::new(structure),
            constraints,
            base,
            open,
        })
    }

    /// The rows of the whole tape that [`Self::screen`] needs. `None` is all of them.
    pub fn windows(&self) -> Option<Vec<Range<usize>>> {
        let rows = self.survey.rows();
        let affordable =
            SCREENING_COST / self.structure.cost(0.05 * self.spec.states.pow(2) as f64);
        let wanted = (affordable.clamp(SCREENING_ROWS.0, SCREENING_ROWS.1) as usize)
            .max(rows / 64)
            .max(50 * self.free_parameters().min(self.spec.states.pow(2) + 1000));
        // Labels may be rare, and a subsample without them would number the states wrongly.
        if rows <= 2 * wanted || self.options.labels.is_some() {
            return None;
        }
        Some(self.survey.windows(if self.needs_sample() { wanted } else { 0 }))
    }

    /// A chain that cannot start anywhere needs the windows of a sequence kept in one piece.
    pub(super) fn sample_in<'a>(&self, excerpt: &'a Excerpt) -> Result<Data<'a>> {
        excerpt.data(
            self.base[..self.spec.states].contains(&0.0) || self.structure.form.is_left_right(),
        )
    }

    /// Some or all of the surveyed data, made ready for many E-steps.
    pub(super) fn source<'a>(&self, data: &'a Data<'a>, runtime: &Runtime) -> Result<Source<'a>> {
        let surveyed = (&self.survey.profiles[..], self.survey.rows());
        Ok(Source { data, compressed: Compressed::new(&self.structure, data, surveyed, runtime)? })
    }

    /// One partition's expectation under each set of values that [`Self::finish`] asks about.
    pub fn expect(
        &self,
        candidates: Vec<Vec<f64>>,
        statistics: bool,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        let models =
            candidates.into_iter().map(|values| self.build(values)).collect::<Result<Vec<_>>>()?;
        Source::rows(data).expect(&models.iter().collect::<Vec<_>>(), statistics, runtime)
    }

    /// The number of parameters that are free to move.
    pub fn free_parameters(&self) -> usize {
        self.constraints.free_parameters(&self.structure)
    }

    pub(super) fn needs_starts(&self) -> bool {
        self.open.contains(&true)
    }

    pub(super) fn needs_sample(&self) -> bool {
        self.needs_starts() || self.may_need_rescue()
    }

    pub(super) fn build(&self, values: Vec<f64>) -> Result<Model> {
        ensure!(values.len() == self.base.len(), "these values are for another model");
        Model::from_values(&self.structure, values)
    }

    /// Whether a given emission parameter is what numbers the states.
    pub(super) fn is_numbered_by_values(&self) -> bool {
        let mut emitting =
            self.structure.parts.iter().flat_map(|part| &self.structure.slots[part.slots.clone()]);
        !self.sorts_states() && emitting.any(|slot| self.options.given.contains_key(&slot.name))
    }

    /// Whether nothing tells the states apart beforehand, so that they may be sorted.
    pub(super) fn sorts_states(&self) -> bool {
        let FitOptions { given, pseudocounts, resume, labels, sort_states, .. } = &self.options;
        let alike = match &self.spec.transitions {
            Transitions::Constant => true,
            Transitions::Logistic { moves, .. } => moves.is_none(),
            Transitions::SemiMarkov { durations, .. } => {
                durations.iter().all(|family| *family == durations[0])
            }
        };
        // A given value tells states apart only if it differs between them.
        let states = self.spec.states;
        let symmetric = |name: &String, value: &ndarray::ArrayD<f64>| {
            let Ok(slot) = self.structure.slot(name) else { return false };
            let values: Vec<f64> = value.iter().copied().collect();
            match slot.state_axes {
                _ if name.starts_with("durations.") => false,
                _ if values.len() != slot.len() => values.iter().all(|value| *value == values[0]),
                0 => true,
                1 => values
                    .chunks_exact(values.len() / states)
                    .all(|own| own == &values[..own.len()]),
                _ => values.chunks_exact(values.len() / states / states).enumerate().all(
                    |(at, own)| {
                        own == &values[usize::from(at % (states + 1) != 0) * own.len()..]
                            [..own.len()]
                    },
                ),
            }
        };
        let unmarked = resume.is_none() && labels.is_none() && self.spec.topology.is_none();
        *sort_states
            && alike
            && unmarked
            && given.iter().chain(pseudocounts).all(|(name, value)| symmetric(name, value))
    }

    /// A model's parameters as the caller sees them.
    pub(super) fn presented(&self, model: &Model, sorted: bool) -> Result<Parameters> {
        if !sorted {
            return Ok(model.parameters());
        }
        model.reordered_values(model.parameters(), &self.state_order(model))
    }

    /// The states by their means, with any regressors at their own.
    pub(super) fn state_order(&self, model: &Model) -> Vec<usize> {
        let inputs = self.structure.inputs.list.iter();
        model.canonical_order(
            &inputs.map(|input| self.scales[input.column].mean).collect::<Vec<_>>(),
        )
    }
}
