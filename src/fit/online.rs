//! Online EM: learning from one batch after another, keeping only statistics.
//!
//! The statistics of the earlier batches are added to those of the new one, and the usual M-step
//! takes the sum. Counts need nothing more. Moments are centred on the values that they were
//! gathered under, so they are recentred after each step. Any other statistics, such as slopes, say
//! nothing at other values. The earlier batches were at their maximum, so such values take one step
//! of Fisher scoring with the gradient of the new batch and the information of them all. That is
//! Titterington's recursion, which agrees with online EM to first order.
//!
//! Where states overlap, statistics echo the values that they were gathered under, and their plain
//! sum holds on to the errors of the first batches for almost any number of later ones. So the nth
//! batch counts in proportion to a power of n, which is zero where the states are certain.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::constraints::{Constraints, soften};
use super::em::{Floors, MStep};
use super::problem::{Problem, evidence};
use super::{Algorithm, Fit, FitOptions, Restart, Stop, Survey};
use crate::data::Data;
use crate::data::profile::{Extent, Scale};
use crate::error::{Result, ensure};
use crate::estep::{EStep, Expectation, Swept};
use crate::model::{Model, Spec, Structure};
use crate::numeric::add_to;
use crate::params::{Derivatives, Domain};
use crate::runtime::Runtime;

/// The most updates on one batch, each of which replaces its statistics, and the gain in nats under
/// which they end.
const UPDATES: (usize, f64) = (10, 0.05);

/// How often an update that explains the batch worse than before is halved.
const HALVINGS: usize = 10;

/// A state is absent from a batch that has less than this part of its usual share of the rows.
const ABSENT: f64 = 0.1;

/// A state is spare once fewer rows of it are remembered than this, or less of its usual share.
const SPARE: (f64, f64) = (2.5, 0.03);

/// Statistics are gathered as if every probability rested on at least so many rows of its state,
/// but such floors take no more than this share of a distribution.
const DOUBT: (f64, f64) = (2.0, 0.1);

/// That power: for each unit of the chance that two draws of a row's state differ, and at most.
/// The most costs about 0.65 nats a parameter more than a plain sum that has no such errors.
const FADING: (f64, f64) = (16.0, 3.0);

/// All that a fit keeps of its rows. Its size does not depend on their number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// The number that the statistics have for each state of the fitted model.
    order: Vec<usize>,
    /// Of each column. Statistics rest on the means and variances, so those never change.
    scales: Vec<Scale>,
    /// Those of a chain without gaps, under the fitted values.
    statistics: Vec<f64>,
    /// For each state: its rows in the batches that it was in, and all the rows of those.
    presence: Vec<(f64, f64)>,
    /// See [`Self::has_spare_state`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_spare_state: bool,
}

/// Whether some state is spare, given the presence in what is `remembered` and the `usual` one.
fn has_spare(remembered: &[(f64, f64)], usual: &[(f64, f64)]) -> bool {
    let mut states = remembered.iter().zip(usual);
    states.any(|(&(rows, all), usual)| rows < SPARE.0 || rows * usual.1 < SPARE.1 * usual.0 * all)
}

/// The statistics of an E-step as those of a model that crosses no gap.
fn without_gaps(model: &Model, statistics: &[f64]) -> Vec<f64> {
    let transitions = model.structure.statistics(statistics).chain.transitions;
    let counts = model.chain.of_stepwise(transitions, !model.structure.chain.layers.ends);
    [&statistics[..statistics.len() - transitions.len()], &counts].concat()
}

/// Each state's rows, and all the rows.
fn presence(model: &Model, statistics: &[f64]) -> Vec<(f64, f64)> {
    let rows = model.occupancy(model.structure.statistics(statistics));
    let total = rows.iter().sum();
    rows.into_iter().map(|rows| (rows, total)).collect()
}

impl Memory {
    /// From the `statistics` of a fit's last E-step, if there are any that can be added to.
    pub(super) fn of(problem: &Problem, model: &Model, statistics: &[f64]) -> Option<Self> {
        let chain = &problem.structure.chain;
        (!statistics.is_empty() && chain.has_one_graph() && chain.clusters.is_empty()).then(|| {
            let presence = presence(model, statistics);
            Self {
                order: match problem.sorts_states {
                    true => problem.state_order(model),
                    false => (0..model.states()).collect(),
                },
                scales: problem.scales.clone(),
                statistics: without_gaps(model, statistics),
                has_spare_state: has_spare(&presence, &presence),
                presence,
            }
        })
    }

    /// The number that its statistics have for each state of the model that it came with.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The standard deviation of each column.
    pub fn column_sds(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| scale.variance.sqrt()).collect()
    }

    /// The least variance that means anything in each column.
    pub fn floors(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| scale.floor).collect()
    }

    /// Whether a state rests on next to no rows, as one does that an outlier made, or that has been
    /// absent until its statistics faded. See [`FitOptions::has_spare_state`].
    pub fn has_spare_state(&self) -> bool {
        self.has_spare_state
    }

    /// Checks that it could be of this model. It may be from a file.
    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        let mut states = self.order.clone();
        states.sort_unstable();
        ensure!(
            states.into_iter().eq(0..model.states())
                && self.presence.len() == model.states()
                && self.scales.len() >= model.spec().width,
            "its statistics do not match its values"
        );
        Ok(())
    }

    /// The rows of all the batches, whether or not they have been forgotten.
    pub fn rows(&self) -> f64 {
        self.presence.iter().map(|&(_, all)| all).fold(f64::MIN_POSITIVE, f64::max)
    }

    fn least_probability(&self, structure: &Structure) -> f64 {
        let shares = structure.blocks.iter().filter(|block| block.domain.is_probability());
        let outcomes = shares.map(|block| block.row_len()).fold(2, usize::max);
        (DOUBT.0 * self.order.len() as f64 / self.rows()).min(DOUBT.1 / outcomes as f64)
    }

    /// Its scales, with the finer resolution that a batch may show.
    fn refined(&self, survey: &Survey, width: usize) -> Vec<Scale> {
        let mut scales = survey.extent().scales;
        for ((scale, &known), count) in
            scales.iter_mut().zip(&self.scales[..width]).zip(survey.counts())
        {
            let floor = match (known.is_constant, scale.is_constant) {
                _ if count == 0 => known.floor,
                (true, false) => scale.floor,
                (false, false) => known.floor.min(scale.floor),
                (_, true) => known.floor,
            };
            let stays = count == 0 || scale.is_constant && scale.mean == known.mean;
            *scale = Scale { floor, is_constant: known.is_constant && stays, ..known };
        }
        scales
    }
}

/// The update on one batch.
struct Learner<'a> {
    structure: Arc<Structure>,
    m_step: MStep,
    data: &'a Data<'a>,
    runtime: &'a Runtime<'a>,
    /// The least probability in an E-step.
    least: f64,
}

/// Some values, the model that gathers statistics for them, and what that makes of the batch.
struct Step {
    values: Vec<f64>,
    model: Model,
    found: Expectation,
}

impl Learner<'_> {
    /// A probability that the first batches put at zero would gather no count from later ones, so
    /// the E-step raises it, by less as the rows add up.
    fn step(&self, values: Vec<f64>) -> Result<Step> {
        let mut raised = values.clone();
        soften(&self.m_step.constraints.map.free, &self.structure, &mut raised, self.least);
        let model = Model::from_values(&self.structure, raised)?;
        Ok(Step { found: self.expect(&model)?, model, values })
    }

    fn expect(&self, model: &Model) -> Result<Expectation> {
        Ok(Swept(self.data).expect(&[model], true, self.runtime)?.swap_remove(0))
    }

    /// The share of the statistics of so many `earlier` rows that stays beside this batch's `own`.
    fn lasting(&self, model: &Model, earlier: f64, own: f64) -> Result<f64> {
        let (mut agreeing, mut all) = (0.0, 0.0);
        for chances in model.weighted_posteriors(self.data, self.runtime)?.rows() {
            agreeing += chances.dot(&chances);
            all += chances.sum().powi(2);
        }
        let doubt = if all > 0.0 { 1.0 - agreeing / all } else { 0.0 };
        Ok((earlier / (earlier + own)).powf((FADING.0 * doubt).clamp(0.0, FADING.1)))
    }

    /// Moves what it can of some `statistics` to `new` values. Returns which values it could not.
    fn recentre(&self, old: &Model, new: &[f64], statistics: &mut [f64]) -> Vec<bool> {
        let Structure { parts, chain, blocks, .. } = &*self.structure;
        let mut are_scored = vec![false; new.len()];
        are_scored[chain.transition_values.clone()].fill(old.chain.stepwise().is_varying());
        for part in parts {
            let (own, statistics) = (part.values.clone(), &mut statistics[part.statistics.clone()]);
            let moved =
                part.family.recentre(&old.values[own.clone()], &new[own.clone()], statistics);
            are_scored[own].fill(!moved);
        }
        // Probabilities that sum to one rest on counts in any part.
        let counted = blocks.iter().filter(|block| block.domain == Domain::Simplex);
        counted.for_each(|block| are_scored[block.range()].fill(false));
        are_scored
    }

    /// The M-step on the `total` statistics. Values with no closed form there take a step of
    /// scoring if they are given the `batch`'s own statistics, and otherwise stay.
    fn maximise(&self, model: &Model, total: &[f64], batch: Option<&[f64]>) -> Result<Vec<f64>> {
        let (structure, map) = (&*self.structure, &self.m_step.constraints.map);
        let model = model.with_chain(model.chain.stepwise().clone());
        let mut are_scored = self.recentre(&model, &model.values, &mut total.to_vec());
        are_scored.iter_mut().zip(&map.free).for_each(|(is_scored, free)| *is_scored &= free);
        let statistics = structure.statistics(total);
        let narrow = self.m_step.narrow(&model, statistics);
        let mut values = self.m_step.maximise(&model, statistics, (&narrow, Floors::Raised))?;
        if !are_scored.contains(&true) {
            return Ok(values);
        }
        let mut scored = model.values.to_vec();
        if let Some(batch) = batch {
            let (mut unused, mut roots) = (vec![0.0; values.len()], Vec::new());
            model.derivatives(
                statistics,
                &mut Derivatives::new(&mut unused, &are_scored, &mut roots),
            )?;
            let at_old = (&model.values[..], &model.gradient_from(batch)?[..], &roots[..]);
            map.solve(&structure.blocks, at_old, &are_scored, &mut scored)?;
        }
        (0..values.len()).filter(|&at| are_scored[at]).for_each(|at| values[at] = scored[at]);
        self.m_step.raise_spreads(structure, &[], &mut values);
        map.project(&structure.blocks, &mut values)?;
        Ok(values)
    }

    /// The model nearest to some `values`, on the way from another, under which the batch scores at
    /// least so much. A step of scoring can overshoot.
    fn approach(&self, from: &Model, mut values: Vec<f64>, least: f64) -> Result<Option<Step>> {
        for _ in 0..HALVINGS {
            if Model::from_values(&self.structure, values.clone()).is_ok() {
                let step = self.step(values.clone())?;
                if step.found.log_likelihood >= least {
                    return Ok(Some(step));
                }
            }
            values
                .iter_mut()
                .zip(&*from.values)
                .for_each(|(new, old)| *new = old + (*new - old) / 2.0);
        }
        Ok(None)
    }

    /// Notes which states a batch has. If it `forgets`, the others keep their own values: their
    /// statistics fade, and stray rows of other states would draw them away.
    fn note_presence(&mut self, found: Vec<(f64, f64)>, usual: &mut [(f64, f64)], forgets: bool) {
        let map = &mut self.m_step.constraints.map;
        let tied = map.tied();
        for (state, ((rows, total), usual)) in found.into_iter().zip(usual).enumerate() {
            if forgets && rows * usual.1 < ABSENT * usual.0 * total {
                let own =
                    self.structure.own_values(state).filter(|&at| tied.get(at) != Some(&true));
                own.for_each(|at| map.free[at] = false);
            } else {
                *usual = (usual.0 + rows, usual.1 + total);
            }
        }
    }
}

impl Model {
    /// Learns from one more batch, which is not taken to continue the last.
    ///
    /// `memory` is that of the fit that gave this model, whose states must first be put in its
    /// [`Memory::order`]. At least the share `forget` of its statistics is dropped. Of the `options`, only
    /// those about the data, the constraints and the priors are read.
    pub fn learn(
        &self,
        (memory, forget): (Option<&Memory>, f64),
        data: &Data,
        options: &FitOptions,
        runtime: &Runtime,
    ) -> Result<Fit> {
        ensure!((0.0..=1.0).contains(&forget), "forget is {forget}: use a share from 0 to 1");
        ensure!(
            self.structure.chain.has_one_graph(),
            "partial_fit cannot learn durations: their statistics count ages, and the ages that \
             are tracked change with the values. Use fit with warm_start=True"
        );
        ensure!(
            options.algorithm == Algorithm::Em,
            "partial_fit cannot use another algorithm than EM, whose statistics it keeps"
        );
        ensure!(
            self.structure.fitted_customs().next().is_none(),
            "partial_fit cannot learn a custom family, which is updated from all its rows at once"
        );
        let spec = Spec { constants: Vec::new(), ..self.spec().clone() };
        let survey = super::Trainer::survey(&spec, options, data, runtime)?;
        let scales =
            memory.map_or_else(|| survey.extent().scales, |own| own.refined(&survey, spec.width));
        let extent = Extent { scales, ..survey.extent() };
        let structure = Arc::new(Structure::new(options.labelled(&spec), &options.given, &extent)?);
        let constraints = Constraints::new(&structure, options)?;
        let m_step = MStep::new(constraints, evidence(&survey, options), true, true);

        let (map, mut values) =
            (&m_step.constraints.map, structure.values_from(&self.parameters())?);
        let idle = structure.values_of_constants(&extent.scales);
        let free_parameters = map.count(&structure.blocks, &values, &idle);
        soften(&map.free, &structure, &mut values, 1e-30);
        let least = memory.map_or(0.0, |memory| memory.least_probability(&structure));
        let mut learner = Learner { structure, m_step, data, runtime, least };
        let Step { mut values, mut model, mut found } = learner.step(values)?;
        if !found.log_likelihood.is_finite() {
            model.check_possible(data, runtime)?;
        }

        let mut kept = without_gaps(&model, &found.statistics);
        let (mut earlier, mut usual) = (vec![0.0; kept.len()], vec![(0.0, 0.0); self.states()]);
        let (present, mut share) = (presence(&model, &found.statistics), 1.0 - forget);
        if let Some(memory) = memory {
            ensure!(
                memory.statistics.len() == kept.len(),
                "the model's statistics are of other settings: call fit first"
            );
            share = share.min(learner.lasting(&model, memory.rows(), present[0].1)?);
            earlier = memory.statistics.iter().map(|sum| sum * share).collect();
            usual.clone_from(&memory.presence);
        }
        learner.note_presence(present, &mut usual, forget > 0.0 || share < 0.99);
        add_to(&mut kept, &earlier);

        // A prior may cost the batch a little, and so may a floor.
        let least = found.log_likelihood - 1.0;
        let mut history = vec![found.log_likelihood];
        for update in 0..UPDATES.0 {
            let batch = without_gaps(&model, &found.statistics);
            let mut total = earlier.clone();
            add_to(&mut total, &batch);
            let wanted = learner.maximise(&model, &total, (update == 0).then_some(&batch))?;
            let Some(next) = learner.approach(&model, wanted, least)? else { break };
            learner.recentre(&model, &next.values, &mut earlier);
            learner.recentre(&model, &next.values, &mut total);
            let gain = next.found.log_likelihood - found.log_likelihood;
            (kept, Step { values, model, found }) = (total, next);
            history.push(found.log_likelihood);
            if gain < UPDATES.1 {
                break;
            }
        }

        let stepwise = model.with_chain(model.chain.stepwise().clone());
        let has_spare_state = has_spare(&presence(&stepwise, &kept), &usual);
        if *model.values != *values {
            model = Model::from_values(&learner.structure, values)?;
            found = learner.expect(&model)?;
        }
        let (parameters, log_likelihood) = (model.parameters(), found.log_likelihood);
        let model = Model::new(spec, &parameters)?.with_constants(&extent.scales)?;
        let (order, scales) = ((0..self.states()).collect(), extent.scales);
        let stop = Stop::Tolerance;
        Ok(Fit {
            model,
            restarts: vec![Restart {
                parameters,
                log_likelihood,
                history,
                stop,
                on_subsample: false,
            }],
            best: 0,
            strengths: Default::default(),
            free_parameters,
            sorted: false,
            memory: Some(Memory {
                order,
                scales,
                statistics: kept,
                presence: usual,
                has_spare_state,
            }),
        })
    }
}
