//! Variations on a good fit whose states come in an order, as in a left-right chain.
//!
//! Such a fit goes wrong by spending two states on one stretch of the data and one state on two
//! others. EM cannot mend that, as a state would have to pass its neighbours. So two states are
//! merged, and the one that is freed moves along the chain to take half of another.

use ndarray::Array2;

use super::offspring::Parent;
use super::starts::{Starter, side_by_side};
use crate::data::Data;
use crate::error::Result;
use crate::math::lanes::LANES;
use crate::math::panel::Panel;
use crate::math::random::stream;
use crate::math::segments::Binned;
use crate::math::{add_to, dot};

/// The places at which a state may be cut in two.
const CUTS: usize = 32;

/// The share of every row in every state, so that none starts with nothing.
const FAINT: f64 = 1e-9;

/// Of the cheapest merges and the best splits, so many are paired.
const CANDIDATES: usize = 24;

#[derive(Clone)]
pub(super) struct Relocation {
    /// The state that is freed, and the one that takes its rows.
    freed: usize,
    heir: usize,
    split: usize,
    /// Which sampled rows go to the later half of the state that is split.
    is_later: Vec<bool>,
    /// Whether the halves follow one another, or serve different sequences.
    is_serial: bool,
}

impl Starter<'_> {
    /// The changes to try, by what a split explains less what a merge loses. `all` has the parent's
    /// posteriors at every row of the `data`.
    pub fn relocations(&self, parent: &Parent, all: &Array2<f64>, data: &Data) -> Vec<Relocation> {
        let states = self.structure.spec.states;
        let points = side_by_side(&self.features.level, &self.features.spread);
        let weights = |state: usize| parent.posteriors.values(state);
        let means: Vec<(f64, Vec<f64>)> =
            (0..states).map(|state| weighted_mean(&points, weights(state))).collect();
        let mut merges = Vec::new();
        for (a, b) in (0..states).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let ((first, one), (second, other)) = (&means[a], &means[b]);
            let apart: f64 = one.iter().zip(other).map(|(one, other)| (one - other).powi(2)).sum();
            let (freed, heir) = if first < second { (a, b) } else { (b, a) };
            let allowed = &self.structure.form.allowed;
            if allowed[a * states + b] || allowed[b * states + a] {
                merges.push((apart * first * second / (first + second), freed, heir));
            }
        }
        let mut splits = Vec::new();
        for state in 0..states {
            let mut split = |keys: &[f64], is_serial: bool| {
                let (gain, is_later) = Binned::new(&points, keys, weights(state), CUTS).best_cut();
                splits.push((gain, state, is_later, is_serial));
            };
            split(&self.progress(all, state, data), true);
            if data.sequences() > 1 || !self.structure.form.is_left_right() {
                let keys = main_direction(&self.features.smoothed, weights(state));
                split(&keys, false);
                split(&keys.iter().map(|key| -key).collect::<Vec<_>>(), false);
            }
        }
        merges.sort_by(|a, b| a.0.total_cmp(&b.0));
        splits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut found = Vec::new();
        for (rank, &(_, freed, heir)) in merges.iter().take(CANDIDATES).enumerate() {
            let others = splits.iter().filter(|split| split.1 != freed).take(CANDIDATES);
            for (other, (_, split, is_later, is_serial)) in others.enumerate() {
                let (split, is_later, is_serial) = (*split, is_later.clone(), *is_serial);
                let relocation = Relocation { freed, heir, split, is_later, is_serial };
                found.push(((rank + 1) * (other + 1), relocation));
            }
        }
        found.sort_by_key(|(rank, _)| *rank);
        found.into_iter().map(|(_, relocation)| relocation).collect()
    }

    /// For each sampled row, how much of its sequence's time in a state has passed.
    fn progress(&self, all: &Array2<f64>, state: usize, data: &Data) -> Vec<f64> {
        let mut passed = vec![0.0];
        passed.extend(all.column(state).iter().scan(0.0, |sum, chance| {
            *sum += if chance.is_finite() { *chance } else { 0.0 };
            Some(*sum)
        }));
        let share = |&row: &usize| {
            let rows = data.sequence(data.sequence_of(row));
            (passed[row] - passed[rows.start]) / (passed[rows.end] - passed[rows.start] + FAINT)
        };
        self.rows.iter().map(share).collect()
    }

    /// The parent with the change of this `rank`.
    pub fn relocated(&self, parent: &Parent, rank: usize, seed: u64) -> Result<Vec<f64>> {
        let states = self.structure.spec.states;
        let Some(change) = parent.relocations.get(rank) else { return self.fresh(seed, rank) };
        let Relocation { freed, heir, split, ref is_later, is_serial } = *change;
        // Where each new state comes from. The freed one follows the one that it splits.
        let mut origins: Vec<usize> = (0..states).filter(|&state| state != freed).collect();
        let earlier = split - usize::from(freed < split);
        origins.insert(earlier, split);
        let mut weights = Panel::zeros(states, self.present.len() / LANES);
        for (state, &origin) in origins.iter().enumerate() {
            let own = weights.values_mut(state);
            own.copy_from_slice(parent.posteriors.values(origin));
            if origin == heir {
                add_to(own, parent.posteriors.values(freed));
            }
            for (weight, &is_later) in own.iter_mut().zip(is_later) {
                let is_kept = origin != split || is_later == (state > earlier);
                *weight = f64::from(is_kept) * *weight + FAINT;
            }
        }
        let mut merged = parent.moves.clone();
        merged.row_mut(heir).scaled_add(1.0, &parent.moves.row(freed));
        let entering = merged.column(freed).to_owned();
        merged.column_mut(heir).scaled_add(1.0, &entering);
        let stays = merged.row(split).sum() - merged[[split, split]];
        let count = |at: usize| {
            let (from, to) = (origins[at / states], origins[at % states]);
            let crosses = from == split && to == split && at / states != at % states;
            let halved = if from == split || to == split { 0.5 } else { 1.0 };
            let crossing = if is_serial { stays } else { 0.1 * stays };
            0.1 + if crosses { crossing } else { halved * merged[[from, to]] }
        };
        let moves: Vec<f64> = (0..states * states).map(count).collect();
        self.values(&weights, &moves, false, &mut stream(seed, rank))
    }
}

/// The total weight, and the mean of each column.
fn weighted_mean(points: &Panel, weights: &[f64]) -> (f64, Vec<f64>) {
    let total = weights.iter().sum::<f64>() + FAINT;
    (total, (0..points.columns()).map(|at| dot(points.values(at), weights) / total).collect())
}

/// The points along their first principal component, by power iteration.
fn main_direction(points: &Panel, weights: &[f64]) -> Vec<f64> {
    const ROUNDS: usize = 8;
    let (_, means) = weighted_mean(points, weights);
    let mut direction: Vec<f64> = (0..means.len()).map(|at| 1.0 + (at as f64).sin()).collect();
    let mut keys = vec![0.0; weights.len()];
    for _ in 0..ROUNDS {
        let length = dot(&direction, &direction).sqrt() + f64::MIN_POSITIVE;
        keys.fill(-dot(&direction, &means) / length);
        for (column, along) in direction.iter().enumerate() {
            let values = points.values(column);
            keys.iter_mut().zip(values).for_each(|(key, value)| *key += along / length * value);
        }
        let weighted: Vec<f64> = keys.iter().zip(weights).map(|(key, w)| key * w).collect();
        direction = (0..means.len()).map(|at| dot(points.values(at), &weighted)).collect();
    }
    keys
}
