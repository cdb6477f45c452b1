//! The map from a model's free parameters to its flat vector: which entries are fixed, which share
//! a value, and how far each may go.
//!
//! Counting parameters, extrapolating, standard errors and M-steps with no closed form all read it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Domain, ParameterBlock};
use crate::error::{Result, ensure};
use crate::numeric::groups::Groups;
use crate::numeric::linalg::Cholesky;

/// A way in which the values can move together, as a sparse vector.
#[derive(Clone)]
pub(crate) struct Direction {
    /// The entry that it stands for, in messages.
    pub at: usize,
    pub change: Vec<(usize, f64)>,
}

impl Direction {
    /// The values a `step` along it from these.
    pub fn stepped(&self, blocks: &[ParameterBlock], values: &[f64], step: f64) -> Vec<f64> {
        let mut values = values.to_vec();
        for &(at, by) in &self.change {
            match block_of(blocks, at).in_logs {
                true => values[at] *= (step * by / values[at]).exp(),
                false => values[at] += step * by,
            }
        }
        values
    }
}

#[derive(Clone)]
pub(crate) struct ParameterMap {
    /// Which entries may move. The others are fixed, or structural.
    pub free: Vec<bool>,
    /// For each entry, one that stands for all that share its value. It is empty without ties.
    pub leaders: Vec<usize>,
    /// For each entry. It is empty without bounds.
    bounds: Vec<(f64, f64)>,
    /// The entries that closed-form M-steps cannot keep to the map. It is empty if there are none.
    pub(super) coupled: Vec<bool>,
}

impl ParameterMap {
    /// `ties` are sets of entries, and `bounds` are `(entry, least, most)`. A tie to a fixed entry
    /// fixes the rest of it, at the value that it has among the `given` ones.
    pub fn new(
        blocks: &[ParameterBlock],
        (free, given): (Vec<bool>, &[f64]),
        ties: &[Vec<usize>],
        bounds: &[(usize, f64, f64)],
    ) -> Result<Self> {
        let mut map = Self { free, leaders: Vec::new(), bounds: Vec::new(), coupled: Vec::new() };
        let matrices = blocks.iter().filter(|block| block.domain == Domain::Covariance);
        let mirrors = || {
            let pairs = |block| ParameterBlock::range(block).map(move |at| (at, block.mirror(at)));
            matrices.clone().flat_map(pairs).filter(|(at, mirror)| at < mirror)
        };
        for (at, mirror) in mirrors() {
            let both = map.free[at] && map.free[mirror];
            (map.free[at], map.free[mirror]) = (both, both);
        }
        if !ties.is_empty() {
            let mut groups = Groups::new(given.len());
            ties.iter()
                .flat_map(|tie| tie.windows(2))
                .for_each(|pair| groups.join(pair[0], pair[1]));
            mirrors().for_each(|(at, mirror)| groups.join(at, mirror));
            map.share(blocks, groups.leaders(), given)?;
        }
        if !bounds.is_empty() {
            map.limit(blocks, bounds, given)?;
        }
        map.couple(blocks);
        Ok(map)
    }

    fn share(
        &mut self,
        blocks: &[ParameterBlock],
        leaders: Vec<usize>,
        given: &[f64],
    ) -> Result<()> {
        let mut fixed = BTreeMap::new();
        for at in (0..leaders.len()).filter(|&at| !self.free[at]) {
            let other = *fixed.entry(leaders[at]).or_insert(at);
            let is_mirror = block_of(blocks, at).mirror(at) == other;
            ensure!(
                given[at] == given[other] || is_mirror,
                "{} and {} are tied but are fixed at different values",
                place(blocks, other),
                place(blocks, at)
            );
        }
        self.leaders = leaders.iter().map(|leader| *fixed.get(leader).unwrap_or(leader)).collect();
        self.free = self.leaders.iter().map(|&leader| self.free[leader]).collect();
        Ok(())
    }

    fn limit(
        &mut self,
        blocks: &[ParameterBlock],
        bounds: &[(usize, f64, f64)],
        given: &[f64],
    ) -> Result<()> {
        self.bounds = vec![(f64::NEG_INFINITY, f64::INFINITY); given.len()];
        for &(at, least, most) in bounds {
            let (block, variable) = (block_of(blocks, at), self.variable(block_of(blocks, at), at));
            let both = &mut self.bounds[variable];
            *both = (both.0.max(least), both.1.min(most));
            let (low, high) = block.domain.range();
            ensure!(
                least <= most && both.0.max(low) <= both.1.min(high),
                "the bounds of {} leave it no value that it can take",
                place(blocks, at)
            );
            ensure!(
                self.free[at] || (least..=most).contains(&given[self.leader(at)]),
                "{} is fixed at {}, which is outside its bounds",
                place(blocks, at),
                given[self.leader(at)]
            );
        }
        for block in blocks {
            block.range().for_each(|at| self.bounds[at] = self.bounds[self.variable(block, at)]);
        }
        Ok(())
    }

    /// Finds the entries that are left to [`Self::solve`].
    fn couple(&mut self, blocks: &[ParameterBlock]) {
        let tied = self.tied();
        let mut coupled = tied.clone();
        let mut mark = |range: std::ops::Range<usize>, is_coupled: bool| {
            if is_coupled || !coupled.is_empty() {
                coupled.resize(self.free.len(), false);
                range.for_each(|at| coupled[at] = is_coupled && self.free[at]);
            }
        };
        let is_tied = |at: usize| tied.get(at) == Some(&true);
        for block in blocks {
            if !block.has_closed_form {
                mark(block.range(), true);
            } else if block.domain == Domain::Simplex
                && !(tied.is_empty() && self.bounds.is_empty())
            {
                mark(block.range(), block.range().any(|at| is_tied(at) || self.is_bounded(at)));
            } else if block.domain == Domain::Covariance {
                let len = block.row_len().pow(2);
                let has_whole_ties = self.has_whole_ties(block);
                for first in block.range().step_by(len) {
                    let free = &self.free[first..first + len];
                    let is_partial = free.contains(&true) && free.contains(&false);
                    mark(first..first + len, is_partial || !has_whole_ties);
                }
            }
        }
        self.coupled = if coupled.contains(&true) { coupled } else { Vec::new() };
    }

    /// Whether any ties among a block's matrices join whole ones, which then pool their statistics.
    fn has_whole_ties(&self, block: &ParameterBlock) -> bool {
        let len = block.row_len().pow(2);
        block.range().all(|at| {
            let (within, own) = ((at - block.offset) % len, at.min(block.mirror(at)));
            let first = self.leader(at - within);
            !self.free[at] || self.variable(block, at) + at - within == first + own
        })
    }

    /// Which entries share a value with another. It is empty without ties.
    pub fn tied(&self) -> Vec<bool> {
        let mut sizes = vec![0u32; self.leaders.len()];
        self.leaders.iter().for_each(|&leader| sizes[leader] += 1);
        self.leaders.iter().map(|&leader| sizes[leader] > 1 && self.free[leader]).collect()
    }

    fn leader(&self, at: usize) -> usize {
        self.leaders.get(at).copied().unwrap_or(at)
    }

    /// The entry that stands for this one, its ties and its mirror image.
    pub fn variable(&self, block: &ParameterBlock, at: usize) -> usize {
        self.leader(at.min(block.mirror(at)))
    }

    /// The entries that always have the value of this one, itself among them.
    pub fn sharing(&self, blocks: &[ParameterBlock], at: usize) -> Vec<usize> {
        match self.leaders.get(at) {
            Some(leader) => {
                (0..self.leaders.len()).filter(|&other| self.leaders[other] == *leader).collect()
            }
            None => vec![at, block_of(blocks, at).mirror(at)],
        }
    }

    /// The caller's bounds on an entry.
    pub fn bounds(&self, at: usize) -> (f64, f64) {
        self.bounds.get(at).copied().unwrap_or((f64::NEG_INFINITY, f64::INFINITY))
    }

    /// Applies a function to the bounds of some `entries`, if there are any bounds.
    pub fn change_bounds(&mut self, entries: Range<usize>, change: fn((f64, f64)) -> (f64, f64)) {
        self.bounds.get_mut(entries).into_iter().flatten().for_each(|own| *own = change(*own));
    }

    fn is_bounded(&self, at: usize) -> bool {
        self.bounds(at) != (f64::NEG_INFINITY, f64::INFINITY)
    }

    /// Whether every M-step in closed form keeps to the map as it is.
    pub fn is_plain(&self) -> bool {
        self.bounds.is_empty() && self.coupled.is_empty()
    }

    /// The entries that need [`Self::solve`], given `values` from the closed forms.
    pub fn unsolved(&self, values: &[f64]) -> Vec<bool> {
        let is_outside =
            |at: usize| values[at] < self.bounds(at).0 || values[at] > self.bounds(at).1;
        let is_coupled = |at: usize| self.coupled.get(at) == Some(&true);
        (0..values.len()).map(|at| self.free[at] && (is_coupled(at) || is_outside(at))).collect()
    }

    /// Whether the map is the same when each entry `at` takes the place of `from[at]`.
    pub fn is_unchanged_by(&self, from: &[usize]) -> bool {
        let moved = |at: usize| self.leader(from[at]) == self.leader(from[self.leader(at)]);
        let same = |at: usize| (self.free[at], self.bounds(at));
        (0..from.len()).all(|at| same(at) == same(from[at]) && moved(at))
    }

    /// The number of free parameters, without those at the sorted `idle` entries.
    pub fn count(&self, blocks: &[ParameterBlock], values: &[f64], idle: &[usize]) -> usize {
        let counts = blocks.iter().map(|block| match block.domain {
            Domain::Simplex if self.leaders.is_empty() => self.count_shares(block, idle),
            Domain::Simplex => 0,
            _ => {
                let moves = |&at: &usize| {
                    let (least, most) = self.bounds(at);
                    self.free[at] && least < most && idle.binary_search(&at).is_err()
                };
                block.range().filter(moves).filter(|&at| self.variable(block, at) == at).count()
            }
        });
        let tied =
            if self.leaders.is_empty() { 0 } else { self.share_directions(blocks, values).len() };
        counts.sum::<usize>() + tied
    }

    fn count_shares(&self, block: &ParameterBlock, idle: &[usize]) -> usize {
        let rows = block.range().step_by(block.row_len());
        let free =
            |first: usize| self.free[first..][..block.row_len()].iter().filter(|&&free| free);
        let used = rows.filter(|first| idle.binary_search(first).is_err());
        used.map(|first| free(first).count().saturating_sub(1)).sum()
    }

    /// Moves `values` to nearby ones that keep to the map. It fails if there are none.
    pub fn project(&self, blocks: &[ParameterBlock], values: &mut [f64]) -> Result<()> {
        if self.is_plain() && self.leaders.is_empty() {
            return Ok(());
        }
        let mut sums = vec![(0.0, 0.0); self.leaders.len()];
        for (&leader, value) in self.leaders.iter().zip(&*values) {
            sums[leader] = (sums[leader].0 + (value - values[leader]), sums[leader].1 + 1.0);
        }
        let old = values.to_vec();
        for block in blocks {
            for at in block.range() {
                let (leader, (least, most)) = (self.leader(at), self.bounds(at));
                let shift = sums.get(leader).map_or(0.0, |(sum, count)| sum / count);
                values[at] = match (self.free[at], block.domain) {
                    (false, _) => old[leader],
                    (true, Domain::Simplex) => old[at],
                    (true, _) => (old[leader] + shift).clamp(least, most),
                };
            }
            if block.domain == Domain::Covariance {
                self.make_definite(block, values);
            }
        }
        self.fit_shares(blocks, |at| old[at], values)
    }

    /// Shrinks the free correlations until every matrix is positive definite, if that is enough.
    fn make_definite(&self, block: &ParameterBlock, values: &mut [f64]) {
        for _ in 0..60 {
            if is_definite(block, values) {
                return;
            }
            for at in block.range().filter(|&at| self.free[at] && block.mirror(at) != at) {
                values[at] = (values[at] / 2.0).clamp(self.bounds(at).0, self.bounds(at).1);
            }
        }
    }
}

pub(super) fn is_definite(block: &ParameterBlock, values: &[f64]) -> bool {
    let mut matrices = values[block.range()].chunks_exact(block.row_len().pow(2));
    matrices.all(|matrix| Cholesky::new(matrix, block.row_len()).is_some())
}

pub(crate) fn block_of(blocks: &[ParameterBlock], at: usize) -> &ParameterBlock {
    &blocks[blocks.partition_point(|block| block.range().end <= at)]
}

/// Names an entry of the flat vector, such as `means[1, 0]`.
pub(crate) fn place(blocks: &[ParameterBlock], at: usize) -> String {
    block_of(blocks, at).place(at - block_of(blocks, at).offset, 0)
}
