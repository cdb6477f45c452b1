//! Probabilities that sum to one, under ties and bounds.

use std::collections::BTreeMap;

use super::{Direction, Domain, ParameterBlock, ParameterMap, block_of};
use crate::error::{Result, invalid};
use crate::numeric::solve::first_reaching;

/// Rows that share no value are settled in one sweep, and others converge linearly.
const MOST_SWEEPS: usize = 2000;

/// How near to one the sums should come, and how near they must.
const PRECISION: (f64, f64) = (2e-14, 1e-7);

/// A count on every probability, which keeps the solution unique.
const FAINT: f64 = 1e-14;

/// One row's constraint: the free values, each times its number of entries there, add to `total`.
struct Sum {
    first: usize,
    terms: BTreeMap<usize, f64>,
    total: f64,
}

impl ParameterMap {
    /// The sums of the rows that have an entry for which `includes` holds.
    fn sums(
        &self,
        blocks: &[ParameterBlock],
        values: &[f64],
        includes: impl Fn(usize) -> bool,
    ) -> Vec<Sum> {
        let mut sums = Vec::new();
        for block in blocks.iter().filter(|block| block.domain == Domain::Simplex) {
            let rows = block.range().step_by(block.row_len());
            for row in rows.map(|first| first..first + block.row_len()) {
                let mut sum = Sum { first: row.start, terms: BTreeMap::new(), total: 1.0 };
                if !row.clone().any(&includes) {
                    continue;
                }
                for at in row {
                    match self.free[at] {
                        true => *sum.terms.entry(self.variable(block, at)).or_default() += 1.0,
                        false => sum.total -= values[at],
                    }
                }
                sums.push(sum);
            }
        }
        sums
    }

    /// Maximises `Σ count ln value` over the probabilities that ties or bounds couple.
    ///
    /// With a multiplier for each row, a value is its count over the sum of its rows' multipliers,
    /// clamped to its bounds. Each multiplier in turn is set so that its row sums to one.
    pub(super) fn fit_shares(
        &self,
        blocks: &[ParameterBlock],
        count: impl Fn(usize) -> f64,
        values: &mut [f64],
    ) -> Result<()> {
        let sums = self.sums(blocks, values, |at| self.coupled.get(at) == Some(&true));
        let entries = || {
            let rows = sums.iter().map(|sum| (sum.first, block_of(blocks, sum.first)));
            let all = rows.flat_map(|(first, block)| {
                (first..first + block.row_len()).map(move |at| (at, self.variable(block, at)))
            });
            all.filter(|&(at, _)| self.free[at])
        };
        // For each value: its count, and the sum of its multipliers.
        let mut state = vec![(0.0, 0.0); if sums.is_empty() { 0 } else { values.len() }];
        entries().for_each(|(at, variable)| state[variable].0 += count(at).max(0.0) + FAINT);
        let value = |variable: usize, count: f64, price: f64| {
            let (least, most) = self.bounds(variable);
            (if price > count { count / price } else { 1.0 }).min(most).max(least)
        };
        let (mut multipliers, mut worst) = (vec![0.0; sums.len()], (0.0, 0));
        for _ in 0..MOST_SWEEPS {
            for (sum, multiplier) in sums.iter().zip(&mut multipliers) {
                let terms: Vec<_> = (sum.terms.iter())
                    .map(|(&at, &times)| {
                        (at, times, state[at].0, state[at].1 - times * *multiplier)
                    })
                    .collect();
                *multiplier = first_reaching(-1e100, 1e100, |own| {
                    let parts = terms.iter().map(|&(at, times, count, others)| {
                        times * value(at, count, others + times * own)
                    });
                    parts.sum::<f64>() <= sum.total + PRECISION.0 / 4.0
                });
                // A row that is full for any multiplier needs none.
                *multiplier = if multiplier.abs() < 1e100 { *multiplier } else { 0.0 };
                terms
                    .iter()
                    .for_each(|&(at, times, _, others)| state[at].1 = others + times * *multiplier);
            }
            let misses = sums.iter().map(|sum| {
                let parts = sum
                    .terms
                    .iter()
                    .map(|(&at, times)| times * value(at, state[at].0, state[at].1));
                ((parts.sum::<f64>() - sum.total).abs(), sum.first)
            });
            worst = misses.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            if worst.0 <= PRECISION.0 {
                break;
            }
        }
        if worst.0 > PRECISION.1 {
            let block = block_of(blocks, worst.1);
            let row = block.place((worst.1 - block.offset) / block.row_len(), 1);
            return Err(invalid!("{row} cannot sum to 1 with these fixed values, ties and bounds"));
        }
        entries().for_each(|(at, variable)| {
            values[at] = value(variable, state[variable].0, state[variable].1)
        });
        Ok(())
    }

    /// A basis of the ways in which the free probabilities can move and keep their sums. Each moves
    /// one value, and the largest of its row make up for it.
    pub fn share_directions(&self, blocks: &[ParameterBlock], values: &[f64]) -> Vec<Direction> {
        let sums = self.sums(blocks, values, |at| self.free[at]);
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for block in blocks.iter().filter(|block| block.domain == Domain::Simplex) {
            for at in block.range().filter(|&at| self.free[at]) {
                members.entry(self.variable(block, at)).or_default().push(at);
            }
        }
        // Gauss-Jordan elimination: each pivot is minus this combination of the other values.
        let mut pivots: BTreeMap<usize, BTreeMap<usize, f64>> = BTreeMap::new();
        for Sum { mut terms, .. } in sums {
            let known: Vec<usize> =
                terms.keys().copied().filter(|at| pivots.contains_key(at)).collect();
            known.into_iter().for_each(|at| substitute(&mut terms, at, &pivots[&at]));
            let size = |at: usize| {
                let (least, most) = self.bounds(at);
                (values[at] - least.max(0.0)).min(most - values[at])
            };
            let Some(&pivot) = terms.keys().max_by(|&&a, &&b| size(a).total_cmp(&size(b))) else {
                continue;
            };
            let times = terms.remove(&pivot).unwrap_or(1.0);
            terms.values_mut().for_each(|each| *each /= times);
            pivots.values_mut().for_each(|earlier| substitute(earlier, pivot, &terms));
            pivots.insert(pivot, terms);
        }
        let mut changes: BTreeMap<usize, Vec<(usize, f64)>> = members
            .keys()
            .filter(|at| !pivots.contains_key(at))
            .map(|&at| (at, vec![(at, 1.0)]))
            .collect();
        for (&pivot, terms) in &pivots {
            terms
                .iter()
                .for_each(|(&at, times)| changes.entry(at).or_default().push((pivot, -times)));
        }
        let spelled = |(at, by): (usize, f64)| members[&at].iter().map(move |&member| (member, by));
        let direction = |(at, change): (usize, Vec<_>)| Direction {
            at,
            change: change.into_iter().flat_map(spelled).collect(),
        };
        changes.into_iter().map(direction).collect()
    }
}

/// Replaces the value `at` in a linear form by minus a `combination` of others.
fn substitute(terms: &mut BTreeMap<usize, f64>, at: usize, combination: &BTreeMap<usize, f64>) {
    if let Some(times) = terms.remove(&at) {
        combination.iter().for_each(|(&other, by)| *terms.entry(other).or_default() -= times * by);
        terms.retain(|_, times| times.abs() > 1e-9);
    }
}
