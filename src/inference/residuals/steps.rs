//! The tails in the middle of each count's step, which are worked out once for a whole call.

use std::sync::OnceLock;

use crate::emission::{Density, mix};
use crate::numeric::special::Tails;

/// Counts that are spread more widely than this seldom repeat.
const MOST_SLOTS: usize = 1 << 14;

/// A count, and its tails in each state.
type Slot = OnceLock<(f64, Box<[Tails]>)>;

/// For one column of counts.
pub(super) struct Steps<'a> {
    density: &'a dyn Density,
    column: usize,
    /// Each keeps the first count that has its low bits. None if the tails depend on the row.
    slots: Vec<Slot>,
}

impl<'a> Steps<'a> {
    /// The slots never take much more memory than the residuals of so many rows.
    pub fn new(density: &'a dyn Density, column: usize, (rows, states): (usize, usize)) -> Self {
        let slots = (rows / (4 + 2 * states)).min(MOST_SLOTS).next_power_of_two();
        let slots = vec![Slot::new(); if density.has_fixed_tails() { slots } else { 0 }];
        Self { density, column, slots }
    }

    /// The tails when the states have these probabilities.
    #[inline]
    pub fn tails(&self, states: &[f64], count: f64, row: &[f64]) -> Tails {
        let middle = |state| {
            let tails = |x| self.density.tails(state, self.column, x, row);
            within_step((tails(count - 1.0), tails(count)), 0.5)
        };
        let slot = self.slots.get(count as usize & self.slots.len().wrapping_sub(1));
        let kept =
            slot.map(|slot| slot.get_or_init(|| (count, (0..states.len()).map(middle).collect())));
        let weights = states.iter().copied().enumerate();
        match kept {
            Some((own, tails)) if *own == count => mix(weights, |state| tails[state]),
            _ => mix(weights, middle),
        }
    }
}

/// The tails at a `share` of the way up a step in the distribution function.
pub(super) fn within_step((before, after): (Tails, Tails), share: f64) -> Tails {
    let between = |from: f64, to: f64| (1.0 - share) * from + share * to;
    (between(before.0, after.0), between(before.1, after.1))
}
