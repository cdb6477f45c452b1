//! Renumbering the states.

use std::ops::Range;

use ndarray::Axis;

use super::{Model, Spec, Structure};
use crate::chain::renumbered_pairs;
use crate::emission::Emission;
use crate::error::{Result, ensure, invalid};
use crate::params::{Domain, ParameterBlock, Parameters, Role, block_of};

/// Whether it has the start's log odds, which are against one state and so cannot just be moved.
fn is_of_log_odds(block: &ParameterBlock) -> bool {
    block.role == Role::Start && block.domain == Domain::Real
}

impl Structure {
    /// The places of a state's own values: its emissions, its sojourn and its ways out.
    pub fn own_values(&self, state: usize) -> impl Iterator<Item = usize> {
        let blocks = self.blocks.iter().filter(|block| block.role != Role::Start);
        blocks.filter_map(move |block| self.state_range(block, state)).flatten()
    }

    /// The values of a block that belong to one state, if it has any of its own.
    pub fn state_range(&self, block: &ParameterBlock, state: usize) -> Option<Range<usize>> {
        if block.state_axes == 0 {
            return (block.role == Role::Sojourn(state)).then(|| block.range());
        }
        let len = block.len() / self.spec.states;
        Some(block.offset + state * len..block.offset + (state + 1) * len)
    }

    /// The state that a value belongs to, if it is of one.
    pub fn state_of(&self, at: usize) -> Option<usize> {
        let block = block_of(&self.blocks, at);
        match block.role {
            Role::Sojourn(state) => Some(state),
            _ => {
                (block.state_axes > 0).then(|| (at - block.offset) * self.spec.states / block.len())
            }
        }
    }

    /// The order of the start's outcomes, which are the clusters if there are any. There is none if
    /// this `order` of the states would break one up.
    fn outcome_order(&self, order: &[usize]) -> Option<Vec<usize>> {
        let clusters = &self.chain.clusters;
        let source = |new: &Range<usize>| {
            let at = self.chain.cluster_of(order[new.start]);
            let is_within = order[new.clone()].iter().all(|old| clusters[at].contains(old));
            (is_within && clusters[at].len() == new.len()).then_some(at)
        };
        if clusters.is_empty() {
            Some(order.to_vec())
        } else {
            clusters.iter().map(source).collect()
        }
    }

    /// Where each value comes from once state `order[i]` is state `i`. There is no such list if the
    /// states differ in the kind of their transitions.
    pub fn permutation(&self, order: &[usize]) -> Option<Vec<usize>> {
        let sojourns =
            |state| self.blocks.iter().filter(move |block| block.role == Role::Sojourn(state));
        self.spec.transitions.renumbered(order).filter(|_| !self.spec.is_pinned())?;
        self.outcome_order(order)?;
        let mut from = Vec::with_capacity(self.len());
        for block in &self.blocks {
            if let Role::Sojourn(state) = block.role {
                let is_like =
                    |old: &&ParameterBlock| old.stem() == block.stem() && old.shape == block.shape;
                from.extend(sojourns(order[state]).find(is_like)?.range());
                continue;
            }
            if block.role == Role::Start {
                from.extend(
                    block.range().map(|at| if is_of_log_odds(block) { at } else { order[at] }),
                );
                continue;
            }
            let (mut firsts, mut len) = (vec![block.offset], block.len());
            for _ in 0..block.state_axes {
                len /= order.len();
                firsts = firsts
                    .iter()
                    .flat_map(|first| order.iter().map(move |old| first + old * len))
                    .collect();
            }
            from.extend(firsts.into_iter().flat_map(|first| first..first + len));
        }
        Some(from)
    }

    /// Some values once state `order[i]` is state `i`. The start keeps its reference's number.
    pub fn permuted(&self, values: &[f64], order: &[usize]) -> Option<Vec<f64>> {
        let mut moved: Vec<f64> = self.permutation(order)?.iter().map(|&at| values[at]).collect();
        let order = self.outcome_order(order)?;
        for block in self.blocks.iter().filter(|block| is_of_log_odds(block)) {
            let (terms, own) = (block.row_len(), &values[block.range()]);
            let reference = block.exists.iter().position(|exists| !exists)? / terms;
            for (at, value) in moved[block.range()].iter_mut().enumerate() {
                *value = own[order[at / terms] * terms + at % terms]
                    - own[order[reference] * terms + at % terms];
            }
        }
        Some(moved)
    }
}

impl Model {
    /// The same model with its state `order[i]` as state `i`.
    pub fn reordered(&self, order: &[usize]) -> Result<Self> {
        let (parameters, spec) = (self.reordered_values(self.parameters(), order)?, self.spec());
        ensure!(
            !spec.is_pinned() || order.is_sorted(),
            "the family's log-densities give each state its place, so they cannot be reordered: \
             reorder its columns instead"
        );
        ensure!(
            self.structure.chain.clusters.is_empty() || order.is_sorted(),
            "the states of a mixture are numbered by cluster: reorder a copy of one of its models"
        );
        let transitions = (spec.transitions.renumbered(order)).ok_or_else(|| {
            invalid!("these transitions give each state its place, so they cannot be reordered")
        })?;
        let topology = spec.topology.as_ref().map(|pairs| renumbered_pairs(pairs, order));
        let mut spec = Spec { transitions, topology, ..spec.clone() };
        for part in spec.emissions.iter_mut().chain(&mut spec.start) {
            if let Emission::Start { reference, .. } = &mut part.family {
                *reference = order.iter().position(|old| old == reference).unwrap_or_default();
            }
        }
        Self::new(spec, &parameters)
    }

    /// Arrays named and shaped like this model's parameters, with the states in `order`.
    pub fn reordered_values(&self, values: Parameters, order: &[usize]) -> Result<Parameters> {
        let (states, mut sorted) = (self.states(), order.to_vec());
        sorted.sort_unstable();
        ensure!(
            sorted.into_iter().eq(0..states),
            "order must list each of the {states} states once"
        );
        let renamed = |block: &ParameterBlock| {
            let new = order.iter().position(|&old| block.role == Role::Sojourn(old))?;
            Some(format!("durations.{new}.{}", block.stem()))
        };
        let reordered = values.into_iter().map(|(name, array)| {
            let block = self.structure.block(&name)?;
            ensure!(array.shape() == block.shape, "{name} must have shape {:?}", block.shape);
            let array =
                (0..block.state_axes).fold(array, |array, axis| array.select(Axis(axis), order));
            Ok((renamed(block).unwrap_or(name), array.as_standard_layout().into_owned()))
        });
        reordered.collect()
    }

    /// The states by the mean of the first emitted column, with regressors at `inputs`. Ties go by
    /// the later columns, and then by the other parameters.
    pub(crate) fn canonical_order(&self, inputs: &[f64]) -> Vec<usize> {
        let key = |state: usize| -> Vec<f64> {
            let means = self.parts().flat_map(|(part, density)| {
                // Centred lags that are left out are at their means, and add nothing.
                let (mut row, list) =
                    (inputs[part.inputs.clone()].to_vec(), &self.structure.inputs.list);
                for (value, input) in row.iter_mut().zip(&list[part.inputs.clone()]) {
                    if (1..=part.family.memory()).contains(&input.delay()) {
                        *value = f64::NAN;
                    }
                }
                (0..part.outputs).map(move |at| density.mean(self.lasting(state), at, &row))
            });
            let blocks = self.structure.blocks.iter().filter(|block| block.role.is_emission());
            let rest = blocks
                .filter(|block| block.state_axes == 1 && block.domain != Domain::Simplex)
                .flat_map(|block| {
                    let len = block.len() / self.states();
                    self.values[block.offset + state * len..][..len].iter().copied()
                });
            means.chain(rest).map(|value| if value.is_nan() { 0.0 } else { value }).collect()
        };
        let keys: Vec<_> = (0..self.states()).map(key).collect();
        let mut order: Vec<usize> = (0..self.states()).collect();
        order.sort_by(|&a, &b| keys[a].partial_cmp(&keys[b]).unwrap_or(std::cmp::Ordering::Equal));
        order
    }
}
