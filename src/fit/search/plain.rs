//! Starts for a chain with substates from the plain model with the same emissions.
//!
//! A plain E-step is cheaper by about the length of a sojourn, so the search happens there.

use super::Search;
use crate::chain::Transitions;
use crate::error::Result;
use crate::fit::FitOptions;
use crate::fit::constraints::soften;
use crate::fit::problem::Problem;
use crate::model::Spec;
use crate::params::{ParameterBlock, Role, Update, select};

const MOST_OPTIMA: usize = 3;

fn is_shared(block: &ParameterBlock) -> bool {
    block.role.is_emission() || matches!(block.role, Role::Start | Role::End)
}

impl Search<'_> {
    /// Starting values, best first. There are none unless such a chain needs some.
    pub(super) fn plain_starts(self) -> Result<Vec<Vec<f64>>> {
        let Problem { structure, options, base, open, .. } = self.problem;
        if structure.chain.has_one_graph() || !self.problem.needs_starts() {
            return Ok(Vec::new());
        }
        let optima =
            Search { problem: &plain_problem(self.problem)?, ..self }.optima(MOST_OPTIMA)?;
        // If the states differ in their durations, the plain model cannot know which is which.
        let emitted = || structure.blocks.iter().filter(|block| block.role.is_emission());
        let is_free = emitted().all(|block| open[block.offset]);
        let is_settled = self.problem.sorts_states || !is_free || options.labels.is_some();
        let states = structure.spec.states;
        let turns = if is_settled || structure.chain.is_left_right() { 1 } else { states.min(6) };
        let mut starts = Vec::new();
        for (plain, turn) in
            optima.iter().flat_map(|plain| (0..turns).map(move |turn| (plain, turn)))
        {
            let order: Vec<usize> = (0..states).map(|state| (state + turn) % states).collect();
            let (found, mut values) =
                (plain.reordered_values(plain.parameters(), &order)?, base.clone());
            let mut update =
                Update { free: open, ..self.problem.m_step.constraints.update(&mut values) };
            for block in emitted() {
                block
                    .range()
                    .zip(&found[&block.name])
                    .for_each(|(at, &value)| update.set(at, value));
            }
            let counts: Vec<f64> = found["transmat"].iter().map(|chance| chance + 1e-6).collect();
            structure.chain.start(&counts, &mut update.part(structure.chain_values.clone()))?;
            soften(open, structure, &mut values, 1e-6);
            starts.push(values);
        }
        Ok(starts)
    }
}

/// The problem with constant transitions, and only what the caller said of the rest.
fn plain_problem(problem: &Problem) -> Result<Problem> {
    let Problem { structure, spec, .. } = problem;
    let keeps = |name: &String| {
        select(&structure.blocks, name).is_ok_and(|found| is_shared(found[0].blocks[0]))
    };
    let (all, states) = (problem.options.clone(), spec.states);
    let mut options = FitOptions {
        floors: Some(problem.scales.iter().map(|scale| scale.floor).collect()),
        resume: None,
        pseudocount: None,
        pseudocounts: Default::default(),
        starts: None,
        max_iterations: FitOptions::default().max_iterations,
        tolerance: None,
        parameter_tolerance: None,
        accelerate: true,
        ..all
    };
    for values in [&mut options.given, &mut options.lower, &mut options.upper] {
        values.retain(|name, _| keeps(name));
    }
    options.fixed.retain(keeps);
    options.tied.retain(keeps);
    options.masks.retain(|name, _| keeps(name));
    options.ties.retain(|name, _| keeps(name));
    // In a warm start, what is fixed may have only the last fit's value.
    let resumed = problem.options.resume.iter().flatten().filter(|(name, _)| keeps(name));
    options.resume = problem
        .options
        .resume
        .as_ref()
        .map(|_| resumed.map(|(name, value)| (name.clone(), value.clone())).collect());
    let transitions =
        (0..states * states).filter(|&at| structure.chain.allowed[at] || at % (states + 1) == 0);
    let topology = Some(transitions.map(|at| (at / states, at % states)).collect());
    let spec = Spec { transitions: Transitions::Constant, topology, ..spec.clone() };
    let mut plain = Problem::new(spec, options, problem.survey.clone())?;
    if problem.is_forgetful {
        plain.forget()?;
    }
    Ok(plain)
}
