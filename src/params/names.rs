//! Finds the values that a caller's name stands for.

use ndarray::ArrayD;

use super::{ParameterBlock, Role};
use crate::error::{Result, ensure, invalid};

/// One block, or the like blocks of each state's durations with the states on a first axis.
pub(crate) struct Selected<'a> {
    pub blocks: Vec<&'a ParameterBlock>,
}

/// A name is a block's own, or the last part of several. `transitions` and `durations` stand for
/// all of theirs, and `durations.rates` for every state's.
pub(crate) fn select<'a>(blocks: &'a [ParameterBlock], name: &str) -> Result<Vec<Selected<'a>>> {
    let rules: [&dyn Fn(&ParameterBlock) -> bool; 3] = [
        &|block| block.name == name,
        &|block| (block.role.is_emission() || block.role == Role::Start) && block.stem() == name,
        &|block| match block.role {
            Role::Transitions => name == "transitions" || block.stem() == name,
            Role::Sojourn(_) => {
                name == "durations" || name.strip_prefix("durations.") == Some(block.stem())
            }
            _ => false,
        },
    ];
    let rule = rules.into_iter().find(|rule| blocks.iter().any(rule)).ok_or_else(|| {
        let names: Vec<_> = blocks.iter().map(|block| &block.name).collect();
        invalid!("the model has no parameter {name:?}: its parameters are {names:?}")
    })?;
    let mut found: Vec<Selected> = Vec::new();
    for block in blocks.iter().filter(|block| rule(block)) {
        let is_sojourn = matches!(block.role, Role::Sojourn(_));
        match found.iter_mut().find(|each| is_sojourn && each.blocks[0].stem() == block.stem()) {
            Some(stack) => stack.blocks.push(block),
            None => found.push(Selected { blocks: vec![block] }),
        }
    }
    Ok(found)
}

impl Selected<'_> {
    /// The places of its values in the flat vector.
    pub fn entries(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().flat_map(|block| block.range())
    }

    /// The item of `given` for each of the [`Self::entries`]. Axes of length one are optional, and
    /// otherwise it is broadcast as in NumPy.
    pub fn spread<T: Clone>(&self, given: &ArrayD<T>, purpose: &str) -> Result<Vec<(usize, T)>> {
        let (first, mut shape) = (self.blocks[0], self.blocks[0].shape.clone());
        if self.blocks.len() > 1 {
            shape[0] = self.blocks.len();
        }
        let squeezed =
            |shape: &[usize]| shape.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
        let is_regular = self.blocks.iter().all(|block| block.shape == first.shape);
        if given.ndim() == 0 || is_regular && squeezed(given.shape()) == squeezed(&shape) {
            return Ok(self.entries().zip(given.iter().cycle().cloned()).collect());
        }
        let broadcast = given.broadcast(shape.clone()).filter(|_| is_regular);
        ensure!(
            broadcast.is_some(),
            "{purpose} for {} has shape {:?} but this model needs {shape:?}",
            first.name,
            given.shape()
        );
        Ok(self.entries().zip(broadcast.into_iter().flatten().cloned()).collect())
    }

    /// [`Self::spread`], but an array that could go by state or by the last axis is refused.
    pub fn spread_unambiguous<T: Clone>(
        &self,
        given: &ArrayD<T>,
        purpose: &str,
    ) -> Result<Vec<(usize, T)>> {
        let block = self.blocks[0];
        let states = if self.blocks.len() > 1 {
            self.blocks.len()
        } else {
            block.shape.first().map_or(0, |&len| len)
        };
        let is_short = given.ndim() < block.shape.len() && given.len() < self.entries().count();
        ensure!(
            !(is_short
                && block.state_axes > 0
                && states > 1
                && given.shape().first() == Some(&states)),
            "{purpose} for {} has shape {:?}, which could go by state or along the last axis of \
             {:?}: give every axis, such as [[a], [b]] for two states",
            block.name,
            given.shape(),
            block.shape
        );
        self.spread(given, purpose)
    }

    /// For each of the [`Self::entries`], an id that it shares with its like in every other state.
    /// Log odds have no like in another row, so all transitions share theirs.
    pub fn ids_across_states(&self) -> impl Iterator<Item = (usize, i64)> {
        self.blocks.iter().flat_map(|block| {
            let has_rows = matches!(block.role, Role::Transmat | Role::Start);
            let axes = if has_rows { 1 } else { block.state_axes };
            let each: usize = block.shape[axes..].iter().product();
            block.range().map(move |at| (at, ((at - block.offset) % each) as i64))
        })
    }
}
