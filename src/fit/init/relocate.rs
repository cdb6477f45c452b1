//! Variations on a good fit whose states come in an order, as in a left-right chain.
//!
//! Such a fit goes wrong by spending two states on one stretch of the data and one state on two
//! others. EM cannot mend that, as a state would have to pass its neighbours. So two states are
//! merged, and the one that is freed moves along the chain to take half of another.

use ndarray::Array2;
use rand::RngExt;

use super::vary::Parent;
use super::{Initializer, side_by_side};
use crate::data::Data;
use crate::error::Result;
use crate::numeric::random::Random;
use crate::numeric::segments::{Binned, principal_components, weighted_mean};
use crate::numeric::{add_to, dot};
use crate::simd::lanes::LANES;
use crate::simd::panel::Panel;

/// The places at which a state may be cut in two.
const CUTS: usize = 32;

/// The share of every row in every state, so that none starts with nothing.
const FAINT: f64 = 1e-9;

/// Of the cheapest merges and the best splits, so many are paired.
const MERGES: usize = 6;
const SPLITS: usize = 32;

/// One state's rows in two halves.
pub(super) struct Split {
    state: usize,
    /// Which sampled rows go to the second half.
    is_second: Vec<bool>,
    /// Whether the second half follows the first, or serves other sequences.
    is_serial: bool,
}

#[derive(Clone, Copy)]
enum Change {
    /// `heir` takes the rows of `freed`, which takes the second half of a split.
    Move { freed: usize, heir: usize, split: usize },
    /// A state trades places with the one before it.
    Swap(usize),
}

/// The changes to try on one parent, likeliest first.
#[derive(Default)]
pub(super) struct Relocations {
    splits: Vec<Split>,
    changes: Vec<Change>,
}

impl Initializer<'_> {
    /// `all` has the parent's posteriors at every row of the `data`.
    pub(super) fn relocations(
        &self,
        parent: &Parent,
        (all, data): (&Array2<f64>, &Data),
        random: &mut Random,
    ) -> Relocations {
        let points = side_by_side(&self.features.level, &self.features.spread);
        let has_branches = data.sequences() > 1 || !self.structure.chain.is_left_right();
        let mut splits = Vec::new();
        for state in 0..self.structure.spec.states {
            let weights = parent.posteriors.values(state);
            let count = if has_branches { 2 } else { 0 };
            let across = principal_components(&self.features.smoothed, weights, count);
            for (at, keys) in [self.progress(all, state, data)].iter().chain(&across).enumerate() {
                let (gain, is_second) = Binned::new(&points, keys, weights, CUTS).best_cut();
                splits.push((gain, Split { state, is_second, is_serial: at == 0 }));
            }
        }
        splits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let splits: Vec<Split> = splits.into_iter().take(SPLITS).map(|(_, split)| split).collect();
        let mut ranked = Vec::new();
        for (rank, (freed, heir)) in self.merges(parent, &points).take(MERGES).enumerate() {
            for split in (0..splits.len()).filter(|&split| splits[split].state != freed) {
                ranked
                    .push((((rank + 1) * (split + 1)) as f64, Change::Move { freed, heir, split }));
            }
        }
        if has_branches {
            // States that overlap in time are the ones that may be in the wrong order.
            let times: Vec<f64> = self.times(&parent.posteriors);
            let swaps = (1..times.len()).filter(|&state| state > 1 || self.problem.base[1] > 0.0);
            let mut swaps: Vec<usize> = swaps.collect();
            swaps.sort_by(|&a, &b| (times[a] - times[a - 1]).total_cmp(&(times[b] - times[b - 1])));
            let swaps = swaps.into_iter().enumerate();
            ranked
                .extend(swaps.map(|(rank, state)| ((rank + 1).pow(2) as f64, Change::Swap(state))));
        }
        // Sums of squares are only a rough guide to the likelihood.
        ranked.iter_mut().for_each(|(rank, _)| *rank *= random.random_range(1.0..3.0));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        Relocations { splits, changes: ranked.into_iter().map(|(_, change)| change).collect() }
    }

    /// Pairs of a smaller and a larger state that have a transition between them, by what merging
    /// loses.
    fn merges(&self, parent: &Parent, points: &Panel) -> impl Iterator<Item = (usize, usize)> {
        let (states, allowed) = (self.structure.spec.states, &self.structure.chain.allowed);
        let means: Vec<_> = (0..states)
            .map(|state| weighted_mean(points, parent.posteriors.values(state)))
            .collect();
        let pairs = (0..states).flat_map(|a| (0..a).map(move |b| (a, b)));
        let joined = pairs.filter(|(a, b)| allowed[a * states + b] || allowed[b * states + a]);
        let merges = joined.map(|(a, b)| {
            let ((first, one), (second, other)) = (&means[a], &means[b]);
            let apart: f64 = one.iter().zip(other).map(|(one, other)| (one - other).powi(2)).sum();
            (
                apart * first * second / (first + second),
                if first < second { (a, b) } else { (b, a) },
            )
        });
        let mut merges: Vec<_> = merges.collect();
        merges.sort_by(|a, b| a.0.total_cmp(&b.0));
        merges.into_iter().map(|(_, pair)| pair)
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

    /// How far through their sequences each state's rows are, on average.
    pub(super) fn times(&self, weights: &Panel) -> Vec<f64> {
        (0..weights.columns()).map(|state| self.time(weights.values(state))).collect()
    }

    fn time(&self, weights: &[f64]) -> f64 {
        dot(weights, &self.features.position) / (weights.iter().sum::<f64>() + FAINT)
    }

    /// The parent with the change of this `rank`.
    pub(super) fn relocated(&self, parent: &Parent, rank: usize, index: usize) -> Result<Vec<f64>> {
        let states = self.structure.spec.states;
        let mut shares: Vec<Vec<f64>> =
            (0..states).map(|state| parent.posteriors.values(state).to_vec()).collect();
        match parent.relocations.changes.get(rank) {
            None => return self.fresh(index),
            Some(&Change::Swap(state)) => shares.swap(state - 1, state),
            Some(&Change::Move { freed, heir, split }) => {
                let Split { state, is_second, is_serial } = &parent.relocations.splits[split];
                add_to(&mut shares[heir], parent.posteriors.values(freed));
                let halves = shares[*state].iter_mut().zip(is_second);
                let take =
                    |(share, &is_second)| if is_second { std::mem::take(share) } else { 0.0 };
                let mut second: Vec<f64> = halves.map(take).collect();
                if self.time(&second) < self.time(&shares[*state]) && !is_serial {
                    std::mem::swap(&mut second, &mut shares[*state]);
                }
                shares.remove(freed);
                let next = state + 1 - usize::from(freed < *state);
                let is_earlier =
                    |own: &&Vec<f64>| !is_serial && self.time(own) < self.time(&second);
                let passed = shares[next..].iter().take_while(is_earlier).count();
                shares.insert(next + passed, second);
            }
        }
        let mut weights = Panel::zeros(states, self.present.len() / LANES);
        // Every state is left as often as the parent's were, by any of the transitions allowed.
        let (rows, allowed) = (parent.transitions.sum(), &self.structure.chain.allowed);
        let leaving = (rows - parent.transitions.diag().sum() + 1.0) / states as f64;
        let mut transitions = Vec::with_capacity(states * states);
        for (from, (shares, allowed)) in shares.iter().zip(allowed.chunks(states)).enumerate() {
            let present = shares.iter().zip(&self.present);
            let own = weights.values_mut(from).iter_mut().zip(present);
            own.for_each(|(weight, (share, present))| *weight = share + FAINT * present);
            let staying = 1.0 + rows * shares.iter().sum::<f64>() / self.rows.len() as f64;
            let ways = allowed.iter().filter(|&&allowed| allowed).count().max(2) - 1;
            transitions.extend(
                (0..states).map(|to| if to == from { staying } else { leaving / ways as f64 }),
            );
        }
        self.values(&weights, &transitions, false, &mut self.random(index))
    }
}
