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
use crate::simd::panel::Panel;
use crate::simd::product::column_sum;
use crate::simd::semiring::{MaxPlus, Scaled, Semiring};
use crate::simd::spare::Pooled;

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
/// The steps deep inside a long gap follow the present matrix whatever the data, so counting them would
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

/// Gaps of fewer steps recur, so the rows of each length are taken together.
const SHORT: usize = 64;

/// The gaps in a block.
struct Gathered {
    /// The steps of each short length that occurs, and of each long gap.
    steps: Vec<u64>,
    /// For each row that a gap follows: its place in the block, and among those.
    rows: Vec<(usize, usize)>,
}

impl Gathered {
    fn new(rows: &Rows) -> Self {
        let (mut found, mut slots) = (Self { steps: Vec::new(), rows: Vec::new() }, [None; SHORT]);
        for (first, chunk) in (0..).step_by(LANES).zip(rows.column(0)) {
            let gaps = dispatch!(rows.level, |simd| chunk.load(simd).simd_gt(1.0).to_bitmask());
            for lane in set_bits(gaps) {
                let (steps, next) = (chunk.0[lane] as usize, found.steps.len());
                let slot = slots.get_mut(steps).map_or(next, |slot| *slot.get_or_insert(next));
                found.steps.extend((slot == next).then_some(steps as u64));
                found.rows.push((first + lane, slot));
            }
        }
        found
    }

    /// A column for each entry of a matrix, with a value for each of the `steps`.
    fn table(&self, entries: usize) -> Panel {
        Panel::zeros(entries, self.steps.len().div_ceil(LANES))
    }
}

impl Jumps {
    fn raise<A: Semiring>(&self, powers: &mut Powers<A>, base: &[f64], steps: &[u64]) {
        for (to, &from) in powers.restart().iter_mut().zip(base) {
            *to = A::from_parts((from, 0.0));
        }
        powers.raise(per_lane(|lane| steps.get(lane).copied().unwrap_or(1)));
    }

    /// Writes `base` in every row, and then for those before a gap whatever `power` makes of them.
    fn write_with(
        &self,
        (rows, base): (&Rows, &[f64]),
        out: &mut [Lanes],
        mut power: impl FnMut(&[u64], &mut [Lanes]),
    ) {
        let (gaps, mut entries) = (Gathered::new(rows), Pooled::new(base.len()));
        let mut table = gaps.table(base.len());
        for (chunk, steps) in gaps.steps.chunks(LANES).enumerate() {
            power(steps, &mut entries);
            (0..base.len()).for_each(|at| table.column_mut(at)[chunk] = entries[at]);
        }
        for (at, column) in out.chunks_exact_mut(rows.chunks()).enumerate() {
            column.fill(Lanes::splat(base[at]));
            let (column, powers): (&mut [f64], _) =
                (bytemuck::cast_slice_mut(column), table.values(at));
            gaps.rows.iter().for_each(|&(place, slot)| column[place] = powers[slot]);
        }
    }

    /// Adds the expected steps inside some gaps, given the `posteriors` of the states around them.
    fn count<A: Semiring>(
        &self,
        (level, steps): (Level, &[u64]),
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
        let steps = Lanes(per_lane(|lane| steps.get(lane).map_or(0.0, |&steps| steps as f64)));
        dispatch!(level, |simd| {
            let is_long = steps.load(simd).simd_ge(SHORT as f64);
            for first in (0..slopes.len()).step_by(self.size) {
                let edges = (first..first + self.size).filter(|&at| self.matrix[at] > 0.0);
                let mut least = splat(simd, f64::MAX);
                for at in edges.clone() {
                    least = least.min(slopes[at].plain(simd));
                }
                // A slope that all the edges out of a substate share moves none of them. In a sum
                // over gaps nearly all of it is shared, and leaving that out would overshoot.
                let shared = masked(is_long, (least - 1.0).max(0.0));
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
    fn entries(&self, _: usize) -> usize {
        self.matrix.len()
    }

    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        self.written_at(inputs, self.matrix.len())
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let mut powers = Powers::<Scaled>::new(rows.level, self.size, self.is_stochastic);
        let base = if logs { &self.logs } else { &self.matrix };
        self.write_with((rows, base), out, |steps, entries| {
            self.raise(&mut powers, &self.matrix, steps);
            match logs {
                true => powers.write_logs(&self.gaps.possible, entries),
                false => entries.copy_from_slice(bytemuck::cast_slice(powers.power())),
            }
        });
    }

    fn write_best(&self, rows: &Rows, out: &mut [Lanes]) {
        let mut powers = Powers::<MaxPlus>::new(rows.level, self.size, false);
        self.write_with((rows, &self.logs), out, |steps, entries| {
            self.raise(&mut powers, &self.logs, steps);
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
        let gaps = Gathered::new(rows);
        let mut table = gaps.table(len);
        for (at, column) in transitions.chunks_exact(rows.chunks()).enumerate() {
            let (column, sums): (&[f64], _) = (bytemuck::cast_slice(column), table.values_mut(at));
            gaps.rows.iter().for_each(|&(place, slot)| sums[slot] += column[place]);
        }
        for (chunk, steps) in gaps.steps.chunks(LANES).enumerate() {
            let posteriors: Vec<_> = (0..len).map(|at| table.column(at)[chunk]).collect();
            self.raise(&mut powers, &self.matrix, steps);
            let counts = [&mut all[..], &mut discounted[..]];
            match powers.underflows(&self.gaps.possible) {
                0 => self.count((level, steps), (&mut powers, &posteriors), counts),
                _ => self.count((level, steps), (&mut powers.extended(), &posteriors), counts),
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
