//! Quantiles of first-passage times: the least time by which arrival has a given chance.

use super::{Stopped, expected};
use crate::error::{Result, ensure};
use crate::limits::MAX_VALUES;
use crate::numeric::{add_to, dot, normalise};
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// The most substates whose matrix is squared.
const MOST_SQUARED: usize = 512;

/// Continuous time goes in steps of this share of the shortest mean stay, which bounds its error.
const RESOLUTION: f64 = 1.0 / (1u64 << 44) as f64;

/// A level that a step of the distribution ends at exactly must not hang on rounding.
const SLACK: f64 = 1e-12;

pub(super) struct Quantiles {
    levels: Vec<f64>,
    arrived: Vec<f64>,
    /// The length of a step.
    step: f64,
    search: Search,
}

enum Search {
    /// For 1, 2, 4, ... steps: a row for each substate, with the chances of being in each substate
    /// after so many, of having arrived within them, and of having stopped for any reason.
    Doubling(Vec<Vec<f64>>),
    /// For 0, 1, 2, ... steps: each substate's chance of having arrived. This suits the ages of
    /// sojourns, which are many and have few edges.
    Table(Vec<f64>),
}

impl Quantiles {
    pub fn new(chain: &Stopped, levels: &[f64], runtime: &Runtime) -> Result<Self> {
        let leaving = chain.edges.iter().map(|edges| edges.iter().map(|edge| edge.1).sum::<f64>());
        let step = match chain.is_continuous {
            true => RESOLUTION / leaving.fold(1e-280, f64::max),
            false => 1.0,
        };
        let search = match chain.edges.len() == chain.substates && chain.substates <= MOST_SQUARED {
            true => Search::Doubling(doubled(chain, step, runtime)?),
            false => {
                Search::Table(table(chain, levels.iter().copied().fold(0.0, f64::max), runtime)?)
            }
        };
        let levels = levels.iter().map(|level| level * (1.0 - SLACK)).collect();
        Ok(Self { levels, arrived: chain.arrived.clone(), step, search })
    }

    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, filtered: &[Lanes], out: &mut [Lanes]) {
        let doubled = match &self.search {
            Search::Doubling(doubled) => doubled,
            Search::Table(table) => return self.look_up(table, filtered, out),
        };
        let (size, mut next) = (filtered.len(), Pooled::<Lanes>::new(filtered.len()));
        let at_once = expected(simd, filtered, &self.arrived);
        for (out, &level) in out.iter_mut().zip(&self.levels) {
            // Takes each stride, from the longest, after which the level has still not been reached.
            let (mut waiting, mut arrived) = (Pooled::copy_of(filtered), at_once);
            let mut steps = splat(simd, 1.0);
            for (power, matrix) in doubled.iter().enumerate().rev() {
                let mut later = arrived;
                for (chance, row) in waiting.iter().zip(matrix.chunks_exact(size + 2)) {
                    later = chance.load(simd).mul_add(row[size], later);
                }
                let is_short = later.simd_lt(level);
                if !is_short.any_true() {
                    continue;
                }
                next.fill(Lanes::ZERO);
                for (chance, row) in waiting.iter().zip(matrix.chunks_exact(size + 2)) {
                    for (next, &weight) in next.iter_mut().zip(row) {
                        *next = chance.load(simd).mul_add(weight, next.load(simd)).into();
                    }
                }
                for (chance, next) in waiting.iter_mut().zip(&*next) {
                    *chance = is_short.select(next.load(simd), chance.load(simd)).into();
                }
                let is_last = power + 1 == doubled.len();
                let stride = if is_last { f64::INFINITY } else { (power as f64).exp2() };
                steps += masked(is_short, splat(simd, stride));
                arrived = is_short.select(later, arrived);
            }
            *out = masked(at_once.simd_lt(level), steps * self.step).into();
        }
    }

    fn look_up(&self, table: &[f64], filtered: &[Lanes], out: &mut [Lanes]) {
        let (size, len) = (filtered.len(), table.len() / filtered.len());
        for lane in 0..LANES {
            let own: Vec<f64> = filtered.iter().map(|chance| chance.0[lane]).collect();
            for (out, &level) in out.iter_mut().zip(&self.levels) {
                let (mut low, mut high) = (0, len);
                while low < high {
                    let middle = (low + high) / 2;
                    match dot(&own, &table[middle * size..]) < level {
                        true => low = middle + 1,
                        false => high = middle,
                    }
                }
                out.0[lane] = if low < len { low as f64 } else { f64::INFINITY };
            }
        }
    }
}

/// The matrices of [`Search::Doubling`], up to one that a longer wait would add nothing to.
fn doubled(chain: &Stopped, step: f64, runtime: &Runtime) -> Result<Vec<Vec<f64>>> {
    let size = chain.substates;
    let mut matrix = vec![0.0; size * (size + 2)];
    for (from, row) in matrix.chunks_exact_mut(size + 2).enumerate() {
        for &(to, weight) in &chain.edges[from] {
            row[to] += weight * step;
        }
        if chain.is_continuous && chain.arrived[from] == 0.0 {
            row[from] = 1.0 - row.iter().sum::<f64>();
        }
        row[size] = dot(row, &chain.arrived);
        row[size + 1] = chain.lost[from] + chain.arrived[from];
    }
    let mut all = vec![matrix];
    loop {
        runtime.check()?;
        let (last, mut next) = (&all[all.len() - 1], vec![0.0; size * (size + 2)]);
        for (row, own) in next.chunks_exact_mut(size + 2).zip(last.chunks_exact(size + 2)) {
            row[size..].copy_from_slice(&own[size..]);
            for (weight, later) in own.iter().zip(last.chunks_exact(size + 2)) {
                row.iter_mut().zip(later).for_each(|(sum, later)| *sum += weight * later);
            }
            // Rounding in a chance of staying would otherwise double with each squaring.
            let arrived = std::mem::take(&mut row[size]);
            row[size] = arrived / normalise(row).max(f64::MIN_POSITIVE);
        }
        let mut arrivals = next.iter().zip(last).skip(size).step_by(size + 2);
        let has_settled = arrivals.all(|(new, old)| new - old <= 4.0 * f64::EPSILON * old);
        all.push(next);
        if has_settled || all.len() > 1000 {
            return Ok(all);
        }
    }
}

/// The rows of [`Search::Table`], until every substate has reached a `level` or none gains more.
fn table(chain: &Stopped, level: f64, runtime: &Runtime) -> Result<Vec<f64>> {
    let (size, mut table) = (chain.substates, chain.arrived.clone());
    let mut nodes = vec![0.0; chain.edges.len()];
    loop {
        runtime.check()?;
        ensure!(
            table.len() <= MAX_VALUES / 2,
            "the quantiles lie more than {} rows ahead, which is too far for {size} combinations of \
             state and run length: ask for the mean, or a lower q",
            table.len() / size
        );
        nodes[..size].copy_from_slice(&table[table.len() - size..]);
        let onward = |nodes: &[f64], at: usize| -> f64 {
            chain.edges[at].iter().map(|&(to, weight)| weight * nodes[to]).sum()
        };
        (size..nodes.len()).for_each(|silent| nodes[silent] = onward(&nodes, silent));
        let mut next: Vec<f64> = (0..size).map(|at| onward(&nodes, at)).collect();
        add_to(&mut next, &chain.arrived);
        let is_done = next == nodes[..size] || next.iter().all(|&chance| chance >= level);
        table.extend(next);
        if is_done {
            return Ok(table);
        }
    }
}
