//! The split-merge variation: one state is dissolved into the others, and another is split in two.

use rand::RngExt;

use super::features::Features;
use super::vary::Parent;
use super::{Initializer, SAMPLE_ROWS, projected, quantiles};
use crate::error::Result;
use crate::numeric::add_to;
use crate::simd::lanes::LANES;
use crate::simd::panel::Panel;

/// The ways to split a state.
const SPLITS: usize = 4;

impl Initializer<'_> {
    /// How many variations it takes to try every one of this kind.
    pub fn split_merges(&self) -> usize {
        SPLITS * self.structure.spec.states * (self.structure.spec.states - 1)
    }

    /// The state that the variation of this `index` dissolves, and the one that it splits.
    pub fn freed_and_split(&self, index: usize) -> (usize, usize) {
        let states = self.structure.spec.states;
        let freed = index % states;
        (freed, (freed + 1 + index / states % (states - 1)) % states)
    }

    pub fn split_and_merged(&self, parent: &Parent, index: usize) -> Result<Vec<f64>> {
        let (states, mut random) = (self.structure.spec.states, self.random(index));
        let (freed, split) = self.freed_and_split(index);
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
        // Short data has more optima that only a wider tail, or a split by turns, leads to.
        let is_short = self.rows.len() < SAMPLE_ROWS;
        let tail = if is_short { 0.25 } else { 0.14 };
        let kind = index / (states * (states - 1)) % SPLITS;
        let Features { level, smoothed, spread, .. } = &self.features;
        let (points, shares) = match kind {
            _ if self.has_symbols() && random.random() => (level, 0.3..0.7),
            0 => (level, 0.2..0.8),
            1 => (level, 0.06..tail),
            2 => (level, 1.0 - tail..0.94),
            _ => (if random.random() { smoothed } else { spread }, 0.1..0.9),
        };
        let mut keys = projected(points, false, &mut random);
        let mut cut = quantiles(&keys, weights.values(split), &[random.random_range(shares)])[0];
        // No level tells apart states that overlap and alternate, but odd and even rows do.
        let alternates = kind == 0 && is_short && !self.has_symbols() && random.random();
        if alternates {
            keys.iter_mut().zip(&self.rows).for_each(|(key, row)| *key = (row % 2) as f64);
            cut = 0.5;
        }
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
        let crossing = if alternates {
            30.0
        } else if self.has_symbols() && std::ptr::eq(points, level) && random.random_ratio(2, 3) {
            4.0
        } else {
            0.1
        };
        let size = |state: usize| weights.values(state).iter().sum::<f64>();
        let (sizes, both) = ([split, freed].map(size), whole.iter().sum::<f64>());
        let count = |from: usize, to: usize| {
            let share =
                if origin(to) == split { sizes[usize::from(to == freed)] / both } else { 1.0 };
            let crosses = from != to && origin(from) == origin(to);
            let share = share * if crosses { crossing } else { 1.0 };
            share * parent.transitions[[origin(from), origin(to)]] + 1.0
        };
        let transitions: Vec<f64> =
            (0..states * states).map(|at| count(at / states, at % states)).collect();
        self.values(&weights, &transitions, false, &mut random)
    }
}
