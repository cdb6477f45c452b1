//! One cluster of a mixture as a plain model by itself, which is cheap to fit to a few sequences.

use std::ops::Range;

use ndarray::{Array2, ArrayD, Slice, s};

use crate::chain::Transitions;
use crate::error::Result;
use crate::fit::FitOptions;
use crate::fit::problem::Problem;
use crate::model::{Model, Spec};
use crate::params::{ParameterBlock, Role};

/// The count on each probability, since other sequences may need what these never show.
const PSEUDOCOUNT: f64 = 0.1;

pub(super) struct Part {
    /// Its states in the mixture.
    pub states: Range<usize>,
    /// It has constant transitions, and only the given values of what the caller said.
    pub problem: Problem,
    /// The place of each value that it shares with the mixture: its own, and the mixture's.
    shared: Vec<(usize, usize)>,
}

impl Part {
    pub fn new(whole: &Problem, cluster: usize) -> Result<Self> {
        let Problem { structure, base, m_step, .. } = whole;
        let (chain, states) = (&structure.chain, structure.chain.clusters[cluster].clone());
        let mut options = FitOptions {
            floors: Some(whole.scales.iter().map(|scale| scale.floor).collect()),
            pseudocount: Some(PSEUDOCOUNT),
            gaps: whole.options.gaps,
            ended: whole.options.ended,
            seed: whole.options.seed,
            ..FitOptions::default()
        };
        let is_shared = |block: &&ParameterBlock| match block.role {
            Role::Start => block.range() == states && !structure.is_derived(block),
            Role::Transmat => chain.has_one_graph(),
            role => role.is_emission() || role == Role::End,
        };
        let mut places = Vec::new();
        for block in structure.blocks.iter().filter(is_shared) {
            let name = if block.role == Role::Start { "startprob" } else { &block.name };
            let own = places_in(block, &states);
            if whole.options.given.contains_key(&block.name) {
                options.given.insert(name.into(), own.mapv(|at| base[at]));
                options.masks.insert(name.into(), own.mapv(|at| m_step.constraints.fixed[at]));
            }
            places.push((name, own));
        }
        let is_allowed = |&(from, to): &(usize, usize)| {
            let at = (states.start + from) * chain.states + states.start + to;
            chain.allowed[at] || from == to && !chain.has_one_graph()
        };
        let pairs = ndarray::indices((states.len(), states.len())).into_iter();
        let spec = Spec {
            states: states.len(),
            transitions: Transitions::Constant,
            topology: Some(pairs.filter(is_allowed).collect()),
            stationary: false,
            start: None,
            ..whole.spec.clone()
        };
        let (problem, mut shared) =
            (Problem::new(spec, options, whole.survey.clone())?, Vec::new());
        for (name, own) in places {
            shared.extend(problem.structure.block(name)?.range().zip(own));
        }
        Ok(Self { states, problem, shared })
    }

    /// Its values in a `mixture`, which is expected to make these `transitions`.
    pub fn within(&self, mixture: &Model, transitions: &Array2<f64>) -> Result<Vec<f64>> {
        let Problem { structure, base, m_step, .. } = &self.problem;
        let own = transitions.slice(s![self.states.clone(), self.states.clone()]);
        let counts: Vec<f64> = own.iter().map(|count| count + PSEUDOCOUNT).collect();
        let mut values = base.clone();
        let mut update = m_step.constraints.update(&mut values);
        structure.chain.start(&counts, &mut update.part(structure.chain_values.clone()))?;
        self.shared.iter().for_each(|&(own, at)| update.set(own, mixture.values[at]));
        Ok(values)
    }

    /// The values that a `fitted` model of it gives the mixture, each with its place there.
    pub fn shared_values(&self, fitted: &Model) -> impl Iterator<Item = (usize, f64)> {
        self.shared.iter().map(|&(own, at)| (at, fitted.values[own]))
    }
}

/// The places of those values of a block that are of some `states`.
fn places_in(block: &ParameterBlock, states: &Range<usize>) -> ArrayD<usize> {
    let all = ArrayD::from_shape_vec(block.shape.clone(), block.range().collect());
    let of_states = |axis: ndarray::AxisDescription| match axis.axis.index() < block.state_axes {
        true => Slice::from(states.clone()),
        false => Slice::from(..),
    };
    all.unwrap_or_default().slice_each_axis(of_states).as_standard_layout().into_owned()
}
