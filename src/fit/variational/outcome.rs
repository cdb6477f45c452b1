//! A finished posterior as the caller sees it: sorted, and without the states that are not needed.

use ndarray::{ArrayD, Axis};

use super::Variational;
use crate::error::Result;
use crate::fit::problem::Problem;
use crate::model::{Model, Spec};
use crate::params::{Domain, Parameters};

pub(in crate::fit) struct Outcome {
    /// The states that are left, in their new order.
    states: Vec<usize>,
    pub means: Parameters,
    pub strengths: Parameters,
}

impl Variational {
    /// How many states to keep of the best posterior. It is all of them if a state that is needed
    /// could only move to those that are not.
    pub fn kept(&self, model: &Model) -> usize {
        let (needed, states) = (self.needed_states(model), model.states());
        let allowed = &model.structure.chain.allowed;
        let can_move = |from: &usize| needed.iter().any(|to| allowed[from * states + to]);
        if needed.iter().all(can_move) { needed.len() } else { states }
    }

    /// The posterior of the busiest `count` states. The counts of their chances are unchanged.
    pub fn outcome(&self, problem: &Problem, model: &Model, count: usize) -> Result<Outcome> {
        let structure = &model.structure;
        let busiest = Self::by_use(&self.occupancy(model)).split_off(model.states() - count);
        let mut states = match problem.sorts_states {
            true => problem.state_order(&Model::from_values(structure, model.values.to_vec())?),
            false => (0..model.states()).collect(),
        };
        states.retain(|state| busiest.contains(state));
        let mut outcome =
            Outcome { states, means: Parameters::new(), strengths: Parameters::new() };
        for block in &structure.blocks {
            let chosen = |flat: &[f64]| -> ArrayD<f64> {
                let select = |all: ArrayD<f64>, axis| all.select(Axis(axis), &outcome.states);
                (0..block.state_axes)
                    .fold(block.array(flat), select)
                    .as_standard_layout()
                    .into_owned()
            };
            let (mut means, mut strengths) = (chosen(&model.values), chosen(model.strengths()));
            if block.domain == Domain::Simplex && count < model.states() {
                for (mut means, mut strengths) in
                    means.rows_mut().into_iter().zip(strengths.rows_mut())
                {
                    let left = means.sum().max(f64::MIN_POSITIVE);
                    means /= left;
                    strengths *= left;
                }
            }
            outcome.means.insert(block.name.clone(), means);
            outcome.strengths.insert(block.name.clone(), strengths);
        }
        Ok(outcome)
    }
}

impl Outcome {
    /// The spec of the model that is left.
    pub fn spec(&self, spec: &Spec) -> Spec {
        let new = |old: usize| self.states.iter().position(|&state| state == old);
        let renumbered = |pairs: &Vec<(usize, usize)>| {
            pairs.iter().filter_map(|&(from, to)| new(from).zip(new(to))).collect()
        };
        let topology = spec.topology.as_ref().map(renumbered);
        Spec { states: self.states.len(), topology, ..spec.clone() }
    }
}
