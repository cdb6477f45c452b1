//! The forward scores of every substate at every row, for walking back along more than one path.

use super::covariates::{Covariates, EdgeWeights};
use crate::chain::Graph;
use crate::data::Data;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::zeroed;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, Scaled, Semiring};

/// A probability below this is held as its log, and adds nothing to a sum of [`Scaled::SAFE`].
const TINY: f64 = 1e-280;

struct Values<const BEST_PATH: bool>;

impl<const BEST_PATH: bool> Pass for Values<BEST_PATH> {
    type Item = f64;
    type Summary = ();
    const BEST_PATH: bool = BEST_PATH;
    const BACKWARD: bool = false;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        let mut grid: Vec<Lanes> = Vec::new();
        sweep.filter(|block| {
            grid.resize(block.steps * graph.substates(), Lanes::ZERO);
            let rows = grid.chunks_exact_mut(graph.substates());
            dispatch!(level, |simd| {
                for (row, nodes) in rows.zip(block.filtered.chunks_exact(graph.nodes())) {
                    for (out, substate) in row.iter_mut().zip(nodes) {
                        *out = match A::KIND {
                            Kind::MaxPlus => substate.ln(simd),
                            Kind::Scaled => substate.plain(simd),
                            Kind::Extended => {
                                let plain = substate.plain(simd);
                                plain.simd_lt(TINY).select(substate.ln(simd), plain)
                            }
                        }
                        .into();
                    }
                }
            });
            write_rows(level, &grid, graph.substates(), block.first, out);
        })
    }
}

pub(super) struct Lattice<'a, const BEST_PATH: bool> {
    model: &'a Model,
    /// The log-likelihood, or the log-probability of the best path.
    pub score: f64,
    /// For best paths, logs. Otherwise filtered probabilities, where a negative one is a log.
    values: Vec<f64>,
    is_last: Vec<bool>,
    covariates: Covariates,
}

impl<'a, const BEST_PATH: bool> Lattice<'a, BEST_PATH> {
    pub fn new(model: &'a Model, data: &Data, runtime: &Runtime) -> Result<Self> {
        let substates = model.chain.graph.substates();
        let mut values = zeroed(data.rows(), substates)?;
        let score = model
            .sweep_possible(&Values::<BEST_PATH>, data, runtime, (&mut values, substates))?
            .scores[0];
        let mut is_last = zeroed(data.rows(), 1)?;
        data.bounds()[1..].iter().for_each(|bound| is_last[bound - 1] = true);
        Ok(Self { model, score, values, is_last, covariates: Covariates::read(model, data)? })
    }

    pub fn edge_weights(&self, runtime: &Runtime) -> EdgeWeights<'_> {
        EdgeWeights::new(&self.model.chain, &self.covariates, runtime.level(), BEST_PATH)
    }

    #[inline(always)]
    pub fn row<'b>(&'b self, row: usize, weights: &'b mut EdgeWeights) -> Row<'b, BEST_PATH> {
        let graph = &*self.model.chain.graph;
        let values = &self.values[row * graph.substates()..][..graph.substates()];
        Row { graph, values, weights: (!self.is_last[row]).then(|| weights.at(row + 1)) }
    }
}

pub(super) struct Row<'a, const BEST_PATH: bool> {
    graph: &'a Graph,
    values: &'a [f64],
    /// Those of the edges out of it, unless it ends a sequence.
    weights: Option<&'a [f64]>,
}

impl<const BEST_PATH: bool> Row<'_, BEST_PATH> {
    /// Visits each substate that a path through `next` at the following row can take at this one,
    /// with its value and the weights of the two edges between them.
    #[inline(always)]
    fn for_each_source(&self, next: usize, mut visit: impl FnMut(usize, f64, [f64; 2])) {
        let (values, one) = (self.values.iter().enumerate(), if BEST_PATH { 0.0 } else { 1.0 });
        match self.weights {
            None => values.for_each(|(source, &value)| visit(source, value, [one; 2])),
            Some(weights) if self.graph.is_dense() => values.for_each(|(source, &value)| {
                visit(source, value, [weights[source * self.values.len() + next], one])
            }),
            Some(weights) => self.graph.for_each_source(next, |source, first, second| {
                let second = second.map_or(one, |edge| weights[edge]);
                visit(source, self.values[source], [weights[first], second]);
            }),
        }
    }
}

impl Row<'_, true> {
    /// Visits each choice before `next`, with its log score up to a constant.
    #[inline(always)]
    pub fn for_each_choice(&self, next: usize, mut visit: impl FnMut(usize, f64)) {
        self.for_each_source(next, |source, log, [a, b]| visit(source, log + a + b));
    }

    /// The first of the best choices, its score, and the best score of any other.
    #[inline(always)]
    pub fn best_choice(&self, next: usize) -> (usize, f64, f64) {
        let (mut choice, mut best, mut second) = (0, f64::NEG_INFINITY, f64::NEG_INFINITY);
        self.for_each_choice(next, |substate, score| {
            if score > best {
                (choice, best, second) = (substate, score, best);
            } else if score > second {
                second = score;
            }
        });
        (choice, best, second)
    }
}

impl Row<'_, false> {
    /// Lists each choice before `next`, with the running total of their chances up to a factor.
    #[inline(always)]
    pub fn cumulative_chances(&self, next: usize, choices: &mut Vec<(usize, f64)>) {
        let mut total = 0.0;
        choices.clear();
        self.for_each_source(next, |source, chance, [a, b]| {
            total += chance.max(0.0) * a * b;
            choices.push((source, total));
        });
        if total < Scaled::SAFE {
            self.cumulative_tiny_chances(next, choices);
        }
    }

    #[cold]
    fn cumulative_tiny_chances(&self, next: usize, choices: &mut Vec<(usize, f64)>) {
        choices.clear();
        self.for_each_source(next, |source, chance, [a, b]| {
            let log = if chance < 0.0 { chance } else { chance.ln() };
            choices.push((source, log + a.ln() + b.ln()));
        });
        let (peak, mut total) = (choices.iter().map(|each| each.1).fold(f64::MIN, f64::max), 0.0);
        for (_, value) in choices {
            total += (*value - peak).exp();
            *value = total;
        }
    }
}
