//! Variations on a good fit, which make the moves between optima that EM cannot.

use ndarray::Array2;

use super::Initializer;
use super::relocate::Relocations;
use crate::data::Data;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::panel::Panel;

/// Of so many variations on a model of symbols, one is made from its rows as for numbers, and one
/// from the runner-up, which may be nearer to something better.
const TURNS: usize = 5;

/// What a good fit says of the sampled rows, from which to guess a better one.
pub(in crate::fit) struct Parent<'a> {
    /// The fit, and its runner-up.
    models: [&'a Model; 2],
    pub(super) posteriors: Panel,
    /// The expected transitions.
    pub(super) transitions: Array2<f64>,
    /// If the order of states matters, the changes to try.
    pub(super) relocations: Relocations,
}

impl Initializer<'_> {
    pub fn parent<'a>(
        &self,
        models: [&'a Model; 2],
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Parent<'a>> {
        let all = models[0].weighted_posteriors(data, runtime)?;
        let mut posteriors = Panel::zeros(all.ncols(), self.loaded.chunks());
        for state in 0..all.ncols() {
            let sampled = posteriors.values_mut(state).iter_mut().zip(&self.rows);
            sampled.for_each(|(to, &row)| *to = all[[row, state]]);
        }
        let transitions = models[0].row_transitions(data, runtime)?;
        let mut parent =
            Parent { models, posteriors, transitions, relocations: Relocations::default() };
        if self.is_ordered() {
            parent.relocations = self.relocations(&parent, (&all, data), &mut self.random(0));
        }
        Ok(parent)
    }

    /// The start of this `index`, after so many variations on the same parent have been `tried`.
    pub fn variation(&self, parent: &Parent, index: usize, tried: usize) -> Result<Vec<f64>> {
        match index % TURNS {
            _ if self.is_ordered() => self.relocated(parent, tried, index),
            turn @ 1.. if self.is_symbolic() => {
                self.perturbed(&parent.models[usize::from(turn == 1)].values, index)
            }
            _ => self.split_and_merged(parent, index),
        }
    }
}
