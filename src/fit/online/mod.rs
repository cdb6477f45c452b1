//! Online EM: learning from one batch after another, keeping only statistics.
//!
//! The statistics of the earlier batches are added to those of the new one, and the usual M-step
//! takes the sum. Counts need nothing more. Moments are centred on the values that they were
//! gathered under, so they are recentred after each step. Any other values take a step of
//! [`scoring`].
//!
//! Where states overlap, statistics echo the values that they were gathered under, and their plain
//! sum holds on to the errors of the first batches for almost any number of later ones. So the nth
//! batch counts in proportion to a power of n, which is zero where the states are certain.

mod memory;
mod scoring;

use std::sync::Arc;

pub use self::memory::Memory;
use self::memory::{has_spare, presence, without_gaps};
use self::scoring::Scoring;
use super::constraints::{Constraints, soften};
use super::em::{Floors, MStep};
use super::problem::evidence;
use super::{Algorithm, ColumnSummary, Fit, FitOptions, Restart, Stop};
use crate::data::Data;
use crate::data::profile::Extent;
use crate::error::{Result, ensure};
use crate::estep::{EStep, Expectation, Swept};
use crate::model::{Model, Spec, Structure};
use crate::numeric::add_to;
use crate::params::{Domain, ParameterBlock, Role, block_of};
use crate::runtime::Runtime;

/// The most updates on one batch, each of which replaces its statistics, and the gain in nats under
/// which they end.
const UPDATES: (usize, f64) = (10, 0.05);

/// The most updates while the steps of scoring are long.
const LONG_UPDATES: usize = 40;

/// The nats that an update may cost the batch, as a prior or a floor does.
const SLACK: f64 = 1.0;

/// How often an update that explains the batch worse than before is halved.
const HALVINGS: usize = 10;

/// A state is absent from a batch that has less than this part of its usual share of the rows.
const ABSENT: f64 = 0.1;

/// That power: for each unit of the chance that two draws of a row's state differ, and at most.
/// The most costs about 0.65 nats a parameter more than a plain sum that has no such errors.
const FADING: (f64, f64) = (16.0, 3.0);

/// The update on one batch.
struct Learner<'a> {
    structure: Arc<Structure>,
    m_step: MStep,
    data: &'a Data<'a>,
    runtime: &'a Runtime<'a>,
    /// The least probability in an E-step.
    least: f64,
    /// The share that the earlier statistics have just lost.
    forgotten: f64,
}

/// Some values, the model that gathers statistics for them, and what that makes of the batch.
struct Step {
    values: Vec<f64>,
    model: Model,
    found: Expectation,
}

impl Step {
    /// The statistics of the batch with the `earlier` ones.
    fn beside(&self, earlier: &[f64]) -> Vec<f64> {
        let mut total = without_gaps(&self.model, &self.found.statistics);
        add_to(&mut total, earlier);
        total
    }
}

impl Learner<'_> {
    /// A probability or an intensity that the first batches put at zero would gather no count from
    /// later ones, so the E-step raises it, by less as the rows add up.
    fn step(&self, values: Vec<f64>) -> Result<Step> {
        let mut raised = values.clone();
        let (free, Structure { blocks, chain, .. }) =
            (&self.m_step.constraints.map.free, &*self.structure);
        soften(free, &self.structure, &mut raised, self.least);
        let are_plain = |block: &&ParameterBlock| {
            (block.role, block.domain, block.in_logs) == (Role::Transitions, Domain::Rate, false)
        };
        for block in blocks.iter().filter(are_plain) {
            let neutral = chain.neutral();
            let own = block.range().filter(|&at| free[at]);
            own.for_each(|at| raised[at] = raised[at].max(self.least * neutral[at]));
        }
        let model = Model::from_values(&self.structure, raised)?;
        Ok(Step { found: self.expect(&model)?, model, values })
    }

    /// Whether nothing is kept of any earlier batch.
    fn is_first(&self) -> bool {
        self.forgotten == 1.0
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

    /// The model as its kept statistics see it, and which of its values are found by scoring.
    fn scored(&self, model: &Model, total: &[f64]) -> (Model, Vec<bool>) {
        let model = model.with_chain(model.chain.stepwise().clone());
        let mut are_scored = self.recentre(&model, &model.values, &mut total.to_vec());
        let free = &self.m_step.constraints.map.free;
        are_scored.iter_mut().zip(free).for_each(|(is_scored, free)| *is_scored &= free);
        (model, are_scored)
    }

    /// What finds the values that have no closed form, if there are any, with the information of
    /// some `statistics`.
    fn scoring(&self, from: &Step, statistics: &[f64]) -> Result<Option<Scoring>> {
        let batch = without_gaps(&from.model, &from.found.statistics);
        let (model, are_scored) = self.scored(&from.model, statistics);
        let (map, is_needed) = (&self.m_step.constraints.map, are_scored.contains(&true));
        let scoring =
            || Scoring::new(&model, (map, are_scored), (statistics, &batch), self.forgotten);
        is_needed.then(scoring).transpose()
    }

    /// Draws in any coefficients that have run away, as far as the `earlier` rows and the batch bear
    /// it. The batch's information is left out, as it means nothing at such values.
    fn draw_in(&self, from: &Step, all: &Scoring, earlier: &[f64]) -> Result<Option<Step>> {
        if self.is_first() {
            let values = all.restarted(&from.values);
            return values.map_or(Ok(None), |values| self.approach(&from.model, values, f64::MIN));
        }
        if all.far(all.rows).next().is_none() {
            return Ok(None);
        }
        let Some(held) = self.scoring(from, earlier)? else { return Ok(None) };
        let Some(values) = held.drawn_in(&from.values, all.rows)? else { return Ok(None) };
        // The earlier rows would lose in proportion to these.
        let least = from.found.log_likelihood - SLACK * held.own_rows / held.rows;
        self.approach(&from.model, values, least)
    }

    /// Updates the values for the batch beside the `earlier` statistics, and notes each score in a
    /// `history`. Returns the last step, and the statistics to keep.
    fn update(
        &self,
        mut step: Step,
        mut earlier: Vec<f64>,
        history: &mut Vec<f64>,
    ) -> Result<(Step, Vec<f64>)> {
        let mut scoring = self.scoring(&step, &step.beside(&earlier))?;
        if let Some(own) = &scoring
            && let Some(drawn) = self.draw_in(&step, own, &earlier)?
        {
            (scoring, step) = (self.scoring(&drawn, &drawn.beside(&earlier))?, drawn);
        }
        let (mut kept, mut least) = (step.beside(&earlier), step.found.log_likelihood - SLACK);
        let mut held = None;
        if self.is_first()
            && let Some((prior, worth)) = self.scoring(&step, &earlier)?.map(Scoring::prior)
        {
            (scoring, least) = (scoring.map(|own| own.pulled_by(&prior)), least - worth);
            held = Some(prior);
        }
        for update in 1..=LONG_UPDATES {
            let (scored, is_long) = scoring.take().map(|own| own.stepped()).transpose()?.unzip();
            let (mut total, is_long) = (step.beside(&earlier), is_long == Some(true));
            if is_long && held.is_none() {
                held = self.scoring(&step, &earlier)?;
            }
            let wanted = self.maximise(&step.model, &total, scored)?;
            let Some(next) = self.approach(&step.model, wanted, least)? else { break };
            self.recentre(&step.model, &next.values, &mut earlier);
            self.recentre(&step.model, &next.values, &mut total);
            let gain = next.found.log_likelihood - step.found.log_likelihood;
            (kept, step) = (total, next);
            history.push(step.found.log_likelihood);
            if let Some(held) = held.as_ref().filter(|_| is_long) {
                scoring =
                    self.scoring(&step, &step.beside(&earlier))?.map(|own| own.pulled_by(held));
            } else if gain < UPDATES.1 || update >= UPDATES.0 {
                break;
            }
        }
        Ok((step, kept))
    }

    /// The M-step on the `total` statistics. Values with no closed form there are as in any that were
    /// `scored`, and otherwise stay.
    fn maximise(&self, model: &Model, total: &[f64], scored: Option<Vec<f64>>) -> Result<Vec<f64>> {
        let (structure, map) = (&*self.structure, &self.m_step.constraints.map);
        let (model, are_scored) = self.scored(model, total);
        let statistics = structure.statistics(total);
        let narrow = self.m_step.narrow(&model, statistics);
        let mut values = self.m_step.maximise(&model, statistics, (&narrow, Floors::Raised))?;
        if !are_scored.contains(&true) {
            return Ok(values);
        }
        let scored = scored.unwrap_or_else(|| model.values.to_vec());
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
            for (at, (new, old)) in values.iter_mut().zip(&*from.values).enumerate() {
                *new = match block_of(&self.structure.blocks, at).in_logs && new != old {
                    true => old.sqrt() * new.sqrt(),
                    false => old + (*new - old) / 2.0,
                };
            }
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
    /// Learns from one more batch, which is not taken to continue the last. Also returns what each
    /// column of it held.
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
    ) -> Result<(Fit, Vec<ColumnSummary>)> {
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
        let mut learner = Learner { structure, m_step, data, runtime, least, forgotten: 0.0 };
        let step = learner.step(values)?;
        if !step.found.log_likelihood.is_finite() {
            step.model.check_possible(data, runtime)?;
        }

        let len = without_gaps(&step.model, &step.found.statistics).len();
        let (mut earlier, mut usual) = (vec![0.0; len], vec![(0.0, 0.0); self.states()]);
        let (present, mut share) = (presence(&step.model, &step.found.statistics), 1.0 - forget);
        if let Some(memory) = memory {
            ensure!(
                memory.statistics.len() == len,
                "the model's statistics are of other settings: call fit first"
            );
            share = share.min(learner.lasting(&step.model, memory.rows(), present[0].1)?);
            earlier = memory.statistics.iter().map(|sum| sum * share).collect();
            usual.clone_from(&memory.presence);
        }
        learner.note_presence(present, &mut usual, forget > 0.0 || share < 0.99);

        let mut history = vec![step.found.log_likelihood];
        learner.forgotten = 1.0 - share;
        let (step, kept) = learner.update(step, earlier, &mut history)?;

        let Step { values, mut model, mut found } = step;
        let stepwise = model.with_chain(model.chain.stepwise().clone());
        let has_spare_state = has_spare(&presence(&stepwise, &kept), &usual);
        if *model.values != *values {
            model = Model::from_values(&learner.structure, values)?;
            found = learner.expect(&model)?;
        }
        let (parameters, log_likelihood) = (model.parameters(), found.log_likelihood);
        let columns = survey.columns(&spec);
        let model = Model::new(spec, &parameters)?.with_constants(&extent.scales)?;
        let (order, scales) = ((0..self.states()).collect(), extent.scales);
        let stop = Stop::Tolerance;
        let fit = Fit {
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
        };
        Ok((fit, columns))
    }
}
