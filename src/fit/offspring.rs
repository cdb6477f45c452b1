//! Variations on a good fit, which make the moves between optima that EM cannot.

use ndarray::Array2;
use rand::RngExt;

use super::features::Features;
use super::relocate::Relocations;
use super::starts::{Starter, projected, quantiles};
use crate::data::Data;
use crate::error::Result;
use crate::math::add_to;
use crate::math::lanes::LANES;
use crate::math::panel::Panel;
use crate::math::random::stream;
use crate::model::Model;
use crate::runtime::Runtime;

/// The ways to split a state.
const SPLITS: usize = 4;

/// What a good fit says of the sampled rows, from which to guess a better one.
pub(super) struct Parent {
    pub posteriors: Panel,
    pub moves: Array2<f64>,
    /// If the order of states matters, the changes to try.
    pub relocations: Relocations,
}

impl Starter<'_> {
    /// How many offspring it takes to try every move once.
    pub fn brood(&self) -> usize {
        SPLITS * self.structure.spec.states * (self.structure.spec.states - 1)
    }

    pub fn parent(
        &self,
        model: &Model,
        data: &Data,
        seed: u64,
        runtime: &Runtime,
    ) -> Result<Parent> {
        let (all, mut posteriors) = (
            model.weighted_posteriors(data, runtime)?,
            Panel::zeros(model.states(), self.loaded.chunks()),
        );
        for state in 0..model.states() {
            posteriors
                .values_mut(state)
                .iter_mut()
                .zip(&self.rows)
                .for_each(|(to, &row)| *to = all[[row, state]]);
        }
        let moves = model.transition_counts(data, runtime)?;
        let mut parent = Parent { posteriors, moves, relocations: Relocations::default() };
        if self.is_ordered() {
            parent.relocations = self.relocations(&parent, (&all, data), &mut stream(seed, 0));
        }
        Ok(parent)
    }

    /// Dissolves one of the parent's states into the others, and reuses it for part of another.
    pub fn offspring(&self, parent: &Parent, seed: u64, index: usize) -> Result<Vec<f64>> {
        let (states, mut random) = (self.structure.spec.states, stream(seed, index));
        let freed = index % states;
        let split = (freed + 1 + index / states % (states - 1)) % states;
        let mut weights = Panel::zeros(states, self.present.len() / LANES);
        let others = || (0..states).filter(|&state| state != freed);
        let mut totals = vec![1e-300; self.rows.len()];
        others().for_each(|state| add_to(&mut totals, parent.posteriors.values(state)));
        for state in others() {
            let shares = parent.posteriors.values(state).iter().zip(&totals);
            weights
                .values_mut(state)
                .iter_mut()
                .zip(shares)
                .for_each(|(weight, (own, total))| *weight = own / total + 1e-12);
        }
        // In turn: anywhere by level, a small tail at each end (such as a crisis), and by context.
        let Features { level, smoothed, spread, .. } = &self.features;
        let (points, shares) = match index / (states * (states - 1)) % SPLITS {
            _ if self.has_symbols() && random.random() => (level, 0.3..0.7),
            0 => (level, 0.2..0.8),
            1 => (level, 0.06..0.14),
            2 => (level, 0.86..0.94),
            _ => (if random.random() { smoothed } else { spread }, 0.1..0.9),
        };
        let keys = projected(points, false, &mut random);
        let cut = quantiles(&keys, weights.values(split), &[random.random_range(shares)])[0];
        let whole = weights.values(split).to_vec();
        for (state, takes_above) in [(freed, true), (split, false)] {
            for ((weight, whole), key) in
                weights.values_mut(state).iter_mut().zip(&whole).zip(&keys)
            {
                *weight = whole * if (*key >= cut) == takes_above { 1.0 } else { 1e-9 };
            }
        }
        let origin = |state: usize| if state == freed { split } else { state };
        // The two halves either keep to themselves or take turns.
        let crossing =
            if self.has_symbols() && std::ptr::eq(points, level) && random.random_ratio(2, 3) {
                4.0
            } else {
                0.1
            };
        let count = |from: usize, to: usize| {
            let is_halved = origin(to) == split && from != to;
            let share = if !is_halved {
                1.0
            } else if origin(from) == split {
                crossing
            } else {
                0.5
            };
            share * parent.moves[[origin(from), origin(to)]] + 1.0
        };
        let moves: Vec<f64> =
            (0..states * states).map(|at| count(at / states, at % states)).collect();
        self.values(&weights, &moves, false, &mut random)
    }
}
