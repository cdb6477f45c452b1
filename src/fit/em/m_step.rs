//! The M-step: each part's closed form where the parameter map allows, and scoring for the rest.

use std::sync::Arc;

use super::spikes::{self, Evidence, Floors, Narrow, least_variances};
use crate::error::Result;
use crate::fit::constraints::Constraints;
use crate::fit::variational::Variational;
use crate::model::{Model, Statistics, Structure};
use crate::params::{Derivatives, Update};

/// A state with fewer expected rows than this is absent from the data.
const ABSENT_ROWS: f64 = 2.0;

#[derive(Clone)]
pub(in crate::fit) struct MStep {
    pub constraints: Constraints,
    pub evidence: Evidence,
    /// Which free values are shared with another.
    tied: Vec<bool>,
    /// Whether spreads are kept from collapsing.
    guards: bool,
    /// Whether a state that the data lacks keeps its values, so that the next batch still finds it.
    pub keeps_absent_states: bool,
    /// If it moves a posterior. Its values are then the means, followed by their strengths.
    pub variational: Option<Variational>,
}

impl MStep {
    pub fn new(constraints: Constraints, evidence: Evidence, guards: bool, is_warm: bool) -> Self {
        let tied = constraints.map.tied();
        Self {
            constraints,
            evidence,
            tied,
            guards,
            keeps_absent_states: guards && is_warm,
            variational: None,
        }
    }

    /// The same over any posterior. Its prior does the work of the guards.
    pub fn over(self, variational: Option<Variational>) -> Self {
        match variational {
            Some(_) => Self { variational, guards: false, keeps_absent_states: false, ..self },
            None => self,
        }
    }

    /// The model of what [`Self::maximise`] gives.
    pub fn build(&self, structure: &Arc<Structure>, values: Vec<f64>) -> Result<Model> {
        match &self.variational {
            Some(posterior) => posterior.build(structure, values),
            None => Model::from_values(structure, values),
        }
    }

    /// What a run climbs, given the log-likelihood from a model's E-step.
    pub fn objective(&self, model: &Model, log_likelihood: f64) -> f64 {
        match &model.posterior {
            Some(posterior) => log_likelihood - posterior.divergence,
            None => log_likelihood + self.constraints.log_prior(model),
        }
    }

    /// The next values, given the `statistics` of an E-step under `model`. The spreads that are
    /// `narrow` keep to these `floors`.
    pub fn maximise(
        &self,
        model: &Model,
        statistics: Statistics,
        (narrow, floors): (&[Narrow], Floors),
    ) -> Result<Vec<f64>> {
        let (map, blocks) = (&self.constraints.map, &model.structure.blocks);
        let least = least_variances(narrow, floors, map.free.len());
        let mut free = std::borrow::Cow::Borrowed(&map.free[..]);
        if self.keeps_absent_states {
            for state in self.absent_states(model, statistics) {
                let own = model.structure.own_values(state).filter(|&at| !self.is_tied(at));
                own.for_each(|at| free.to_mut()[at] = false);
            }
        }
        let mut values = self.closed_forms(model, statistics, &free, &least)?;
        if let Some(posterior) = &self.variational {
            let (mut flat, has_reverted) = posterior.update(model, statistics, (values, &free));
            if has_reverted {
                self.raise_spreads(&model.structure, &least, &mut flat[..free.len()]);
            }
            return Ok(flat);
        }
        // Floors are applied state by state, so they can part values that are tied.
        if narrow.iter().any(|narrow| self.is_tied(narrow.place.start)) {
            map.project(blocks, &mut values)?;
        }
        if map.is_plain() {
            return Ok(values);
        }
        // Whatever is coupled to an unsolved value is held too, which can put others out of bounds.
        let (mut unsolved, mut derivatives) = (vec![false; free.len()], None);
        loop {
            let more = map.unsolved(&values);
            if !more.iter().zip(&unsolved).any(|(more, known)| *more && !known) {
                break;
            }
            unsolved.iter_mut().zip(more).for_each(|(known, more)| *known |= more);
            let (mut gradient, mut roots) = (vec![0.0; free.len()], Vec::new());
            model.derivatives(
                statistics,
                &mut Derivatives::new(&mut gradient, &unsolved, &mut roots),
            )?;
            roots.iter().flat_map(|root| &root.entries).for_each(|&at| unsolved[at] = map.free[at]);
            let mut out = Derivatives::new(&mut gradient, &unsolved, &mut roots);
            self.constraints.add_prior_derivatives(model, &unsolved, &mut out);
            let rest: Vec<bool> =
                free.iter().zip(&unsolved).map(|(free, held)| *free && !held).collect();
            values = self.closed_forms(model, statistics, &rest, &least)?;
            derivatives = Some((gradient, roots));
        }
        if let Some((gradient, roots)) = derivatives {
            let at_old = (&model.values[..], &gradient[..], &roots[..]);
            map.solve(blocks, at_old, &unsolved, &mut values)?;
            let solved = values.clone();
            self.raise_spreads(&model.structure, &least, &mut values);
            // The steps of its neighbours counted on a spread going where its floor does not allow.
            if values != solved {
                let raised = values.iter().zip(&solved).map(|(new, old)| new != old);
                unsolved.iter_mut().zip(raised).for_each(|(moves, raised)| *moves &= !raised);
                map.solve(blocks, at_old, &unsolved, &mut values)?;
                self.raise_spreads(&model.structure, &least, &mut values);
            }
            map.project(blocks, &mut values)?;
        }
        Ok(values)
    }

    fn closed_forms(
        &self,
        model: &Model,
        statistics: Statistics,
        free: &[bool],
        least: &[f64],
    ) -> Result<Vec<f64>> {
        let (structure, mut values) = (&model.structure, model.values.to_vec());
        let mut update = Update { free, least, ..self.constraints.update(&mut values) };
        update_emissions(structure, statistics.emissions, &mut update);
        let mut chain = update.part(structure.chain_values.clone());
        structure.chain.update(&model.chain, statistics.chain, &mut chain)?;
        Ok(values)
    }

    /// Raises free spreads to their floors, which is all that an M-step without data does.
    pub fn raise_spreads(&self, structure: &Structure, least: &[f64], values: &mut [f64]) {
        let mut update = Update { least, ..self.constraints.update(values) };
        update_emissions(structure, &vec![0.0; structure.emission_statistics], &mut update);
    }

    /// The spreads that need a floor or rest on one, given the statistics of an E-step.
    pub fn narrow(&self, model: &Model, statistics: Statistics) -> Vec<Narrow> {
        if self.variational.is_some() {
            return Vec::new();
        }
        let map = &self.constraints.map;
        let found = spikes::find(model, statistics, &map.free, self.evidence, self.guards);
        let pooled = |narrow: &Narrow| match self.is_tied(narrow.place.start) {
            true => {
                narrow.shared(&map.sharing(&model.structure.blocks, narrow.place.start), &found)
            }
            false => Some(narrow.clone()),
        };
        match self.tied.is_empty() {
            true => found,
            false => found.iter().filter_map(pooled).collect(),
        }
    }

    fn is_tied(&self, at: usize) -> bool {
        self.tied.get(at) == Some(&true)
    }

    /// The states that have too few rows to be estimated.
    pub fn absent_states(&self, model: &Model, statistics: Statistics) -> Vec<usize> {
        let rows = model.occupancy(statistics).into_iter().enumerate();
        let absent = rows.filter(|(_, rows)| rows * self.evidence.rows_per_weight < ABSENT_ROWS);
        absent.map(|(state, _)| state).collect()
    }
}

fn update_emissions(structure: &Structure, statistics: &[f64], update: &mut Update) {
    for part in &structure.parts {
        part.family
            .update(&statistics[part.statistics.clone()], &mut update.part(part.values.clone()));
    }
}
