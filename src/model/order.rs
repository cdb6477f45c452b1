//! Renumbering the states.

use std::ops::Range;

use ndarray::Axis;

use super::{Model, Spec};
use crate::chain::Transitions;
use crate::error::{Result, ensure};
use crate::parameter::{Domain, Parameters, Slot};

impl Model {
    /// The same model with its state `order[i]` as state `i`.
    pub fn reordered(&self, order: &[usize]) -> Result<Self> {
        let parameters = self.reordered_values(self.parameters(), order)?;
        let mut place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(new, &old)| place[old] = new);
        let renumber = |moves: &mut Option<Vec<(usize, usize)>>| {
            moves
                .iter_mut()
                .flatten()
                .for_each(|(from, to)| (*from, *to) = (place[*from], place[*to]));
        };
        let mut spec: Spec = self.spec().clone();
        renumber(&mut spec.topology);
        match &mut spec.transitions {
            Transitions::Constant => {}
            Transitions::Logistic { moves, .. } => renumber(moves),
            Transitions::SemiMarkov { durations, .. } => {
                *durations = order.iter().map(|&old| durations[old].clone()).collect();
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
        let renamed = |name: &str| {
            let (old, rest) = name.strip_prefix("durations.")?.split_once('.')?;
            let new = order.iter().position(|state| old.parse() == Ok(*state))?;
            Some(format!("durations.{new}.{rest}"))
        };
        let reordered = values.into_iter().map(|(name, array)| {
            let slot = self.structure.slot(&name)?;
            ensure!(array.shape() == slot.shape, "{name} must have shape {:?}", slot.shape);
            let array =
                (0..slot.state_axes).fold(array, |array, axis| array.select(Axis(axis), order));
            Ok((renamed(&name).unwrap_or(name), array.as_standard_layout().into_owned()))
        });
        reordered.collect()
    }

    /// The values of a slot that belong to one state, if it has any of its own.
    pub(crate) fn state_range(&self, slot: &Slot, state: usize) -> Option<Range<usize>> {
        if slot.state_axes == 0 {
            return slot.name.starts_with(&format!("durations.{state}.")).then(|| slot.range());
        }
        let len = slot.len() / self.states();
        Some(slot.offset + state * len..slot.offset + (state + 1) * len)
    }

    /// The states by the mean of the first emitted column, with regressors at `inputs`. Ties go by
    /// the later columns, and then by the other parameters.
    pub(crate) fn canonical_order(&self, inputs: &[f64]) -> Vec<usize> {
        let key = |state: usize| -> Vec<f64> {
            let means = self.parts().flat_map(|(part, density)| {
                (0..part.outputs)
                    .map(move |column| density.mean(state, column, &inputs[part.inputs.clone()]))
            });
            let slots = self.structure.state_slots().iter();
            let rest = slots
                .filter(|slot| slot.state_axes == 1 && slot.domain != Domain::Simplex)
                .flat_map(|slot| {
                    let len = slot.len() / self.states();
                    self.values[slot.offset + state * len..][..len].iter().copied()
                });
            means.chain(rest).map(|value| if value.is_nan() { 0.0 } else { value }).collect()
        };
        let keys: Vec<_> = (0..self.states()).map(key).collect();
        let mut order: Vec<usize> = (0..self.states()).collect();
        order.sort_by(|&a, &b| keys[a].partial_cmp(&keys[b]).unwrap_or(std::cmp::Ordering::Equal));
        order
    }
}
