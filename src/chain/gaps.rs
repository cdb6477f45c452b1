//! A chain across absent rows: the matrix into a row is a power of the matrix of one step.
//!
//! Sums and best paths are both those of the same data with blank rows in the gaps, at a cost that
//! is logarithmic in the length of a gap.

use std::sync::Arc;

use super::powers::{Powers, distances, slope};
use super::{Chain, Graph, Layer, RowWeights, Weights};
use crate::data::rows::Rows;
use crate::simd::elementary::ln_all;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;
use crate::simd::semiring::{MaxPlus, Scaled, Semiring};

/// What all chains with one graph share.
pub(super) struct Gaps {
    /// It joins every substate to every other.
    graph: Arc<Graph>,
    /// The entries of the matrix that some power can make positive.
    possible: Vec<usize>,
}

impl Gaps {
    /// For a graph with no silent states.
    pub fn new(step: &Graph) -> Self {
        let size = step.substates();
        let graph = if size == step.model_states() {
            Graph::dense(size)
        } else {
            let edges = (0..size * size).map(|at| ((at / size) as u32, (at % size) as u32));
            step.with_edges(step.state_of.clone(), 0, edges.collect())
        };
        let distances = distances(size, step.edges());
        let possible = (0..size * size).filter(|&at| distances[at].is_some()).collect();
        Self { graph: Arc::new(graph), possible }
    }

    /// `step` has constant weights, whose rows sum to one if it `is_stochastic`.
    pub fn chain(self: &Arc<Self>, step: Chain, is_stochastic: bool) -> Chain {
        let (size, weights) = (step.graph.substates(), step.weights_at(&[]));
        let mut matrix = vec![0.0; size * size];
        step.graph.edges().zip(&*weights).for_each(|((from, to), &w)| matrix[from * size + to] = w);
        let logs = ln_all(&matrix);
        let by_row = Arc::new(Jumps { gaps: self.clone(), size, matrix, logs, is_stochastic });
        let weights = Weights::Varying { by_row, entries: (0..size * size).collect() };
        let starts = (step.start.clone(), step.scaled_start.clone());
        Chain::over(step, Layer::Gaps, self.graph.clone(), starts, weights)
    }
}

/// The counts of the edges of one `step`, from the statistics of the chain across its gaps.
///
/// The steps deep inside a gap follow the present matrix whatever the data, so counting them would
/// only hold EM back. The `discounted` counts leave them out, and have the same gradient.
pub(super) fn step_counts(step: &Graph, statistics: &[f64], discounted: bool) -> Vec<f64> {
    let size = step.substates();
    let counts = &statistics[step.model_states().pow(2) + usize::from(discounted) * size * size..];
    step.edges().map(|(from, to)| counts[from * size + to]).collect()
}

/// Its one input is the number of steps from each row to the next.
struct Jumps {
    gaps: Arc<Gaps>,
    size: usize,
    matrix: Vec<f64>,
    logs: Vec<f64>,
    is_stochastic: bool,
}

/// Up to eight rows that a gap follows, as their steps and their places in the block.
type Gathered<'a> = &'a [(u64, usize)];

/// Every such row. They are sorted so that the lanes need about as many products each.
fn gathered(rows: &Rows) -> Vec<(u64, usize)> {
    let steps = rows.values(0).iter().enumerate().filter(|(_, steps)| **steps > 1.0);
    let mut found: Vec<_> = steps.map(|(place, &steps)| (steps as u64, place)).collect();
    found.sort_unstable();
    found
}

impl Jumps {
    fn raise<A: Semiring>(&self, powers: &mut Powers<A>, base: &[f64], rows: Gathered) {
        for (to, &from) in powers.restart().iter_mut().zip(base) {
            *to = A::from_parts((from, 0.0));
        }
        powers.raise(per_lane(|lane| rows.get(lane).map_or(1, |row| row.0)));
    }

    /// Writes `base` in every row, and then for those before a gap whatever `power` makes of them.
    fn write_with(
        &self,
        (rows, base): (&Rows, &[f64]),
        out: &mut [Lanes],
        mut power: impl FnMut(Gathered, &mut [Lanes]),
    ) {
        for (column, &value) in out.chunks_exact_mut(rows.chunks()).zip(base) {
            column.fill(Lanes::splat(value));
        }
        let out: &mut [f64] = bytemuck::cast_slice_mut(out);
        let mut entries = vec![Lanes::ZERO; base.len()];
        for some in gathered(rows).chunks(LANES) {
            power(some, &mut entries);
            for (column, entry) in out.chunks_exact_mut(rows.chunks() * LANES).zip(&entries) {
                some.iter().zip(entry.0).for_each(|(&(_, place), value)| column[place] = value);
            }
        }
    }

    /// Adds the expected steps inside some gaps, given the `posteriors` of the states around them.
    fn count<A: Semiring>(
        &self,
        level: Level,
        (powers, posteriors): (&mut Powers<A>, &[Lanes]),
        [all, discounted]: [&mut [Lanes]; 2],
    ) {
        let mut slopes = vec![A::ZERO; posteriors.len()];
        dispatch!(level, |simd| {
            for ((to, posterior), &chance) in slopes.iter_mut().zip(posteriors).zip(powers.power())
            {
                *to = slope(posterior.load(simd), chance);
            }
        });
        powers.pull_back(&mut slopes);
        dispatch!(level, |simd| {
            for first in (0..slopes.len()).step_by(self.size) {
                let edges = (first..first + self.size).filter(|&at| self.matrix[at] > 0.0);
                let mut least = splat(simd, f64::MAX);
                for at in edges.clone() {
                    least = least.min(slopes[at].plain(simd));
                }
                // A slope that all the edges out of a substate share moves none of them.
                let shared = (least - 1.0).max(0.0);
                for at in edges {
                    let chance = splat(simd, self.matrix[at]);
                    let count = slopes[at].mul(simd, A::from_weight(chance)).plain(simd);
                    all[at].add(count);
                    discounted[at].add((count - shared * chance).max(0.0));
                }
            }
        });
    }
}

impl RowWeights for Jumps {
    fn size(&self, _: usize) -> usize {
        self.size
    }

    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        let mut powers = Powers::<Scaled>::new(Level::new(), self.size, self.is_stochastic);
        self.raise(&mut powers, &self.matrix, &[(inputs[0].max(1.0) as u64, 0)]);
        powers.power().iter().map(|entry| entry.plain_lane(0)).collect()
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let mut powers = Powers::<Scaled>::new(rows.level, self.size, self.is_stochastic);
        let base = if logs { &self.logs } else { &self.matrix };
        self.write_with((rows, base), out, |some, entries| {
            self.raise(&mut powers, &self.matrix, some);
            match logs {
                true => powers.write_logs(&self.gaps.possible, entries),
                false => entries.copy_from_slice(bytemuck::cast_slice(powers.power())),
            }
        });
    }

    fn write_best(&self, rows: &Rows, out: &mut [Lanes]) {
        let mut powers = Powers::<MaxPlus>::new(rows.level, self.size, false);
        self.write_with((rows, &self.logs), out, |some, entries| {
            self.raise(&mut powers, &self.logs, some);
            entries.copy_from_slice(bytemuck::cast_slice(powers.power()));
        });
    }

    /// The transitions from row to row, and then the [`step_counts`] of each pair of substates: all
    /// of them, and discounted.
    fn statistics_len(&self) -> usize {
        self.gaps.graph.model_states().pow(2) + 2 * self.matrix.len()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let (level, len, graph) = (rows.level, self.matrix.len(), &self.gaps.graph);
        let (mut all, mut discounted) = (vec![Lanes::ZERO; len], vec![Lanes::ZERO; len]);
        let mut powers = Powers::<Scaled>::new(level, self.size, self.is_stochastic);
        let mut posteriors = vec![Lanes::ZERO; len];
        for some in gathered(rows).chunks(LANES) {
            for (to, column) in posteriors.iter_mut().zip(transitions.chunks_exact(rows.chunks())) {
                let column: &[f64] = bytemuck::cast_slice(column);
                *to = Lanes(per_lane(|lane| some.get(lane).map_or(0.0, |row| column[row.1])));
            }
            self.raise(&mut powers, &self.matrix, some);
            let counts = [&mut all[..], &mut discounted[..]];
            match powers.underflows(&self.gaps.possible) {
                0 => self.count(level, (&mut powers, &posteriors), counts),
                _ => self.count(level, (&mut powers.extended(), &posteriors), counts),
            }
        }
        let (pairs, steps) = statistics.split_at_mut(graph.model_states().pow(2));
        dispatch!(level, |simd| {
            for (at, column) in transitions.chunks_exact(rows.chunks()).enumerate() {
                let (from, to) = (graph.current(at / self.size), graph.current(at % self.size));
                pairs[from * graph.model_states() + to] += column_sum(simd, column);
                let mut adjacent = splat(simd, 0.0);
                for (posterior, steps) in column.iter().zip(rows.column(0)) {
                    adjacent += masked(!steps.load(simd).simd_gt(1.0), posterior.load(simd));
                }
                steps[at] += column_sum(simd, &[all[at], adjacent.into()]);
                steps[len + at] += column_sum(simd, &[discounted[at], adjacent.into()]);
            }
        });
    }
}
