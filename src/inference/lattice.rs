//! The forward scores of every substate at every row, for walking back along more than one path.

use std::borrow::Cow;

use super::covariates::Covariates;
use crate::data::Data;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::zeroed;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::elementary::{ln, ln_all};
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, Semiring};

struct Logs<const BEST_PATH: bool>;

impl<const BEST_PATH: bool> Pass for Logs<BEST_PATH> {
    type Item = f64;
    type Summary = ();
    const BEST_PATH: bool = BEST_PATH;
    const BACKWARD: bool = false;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        let mut grid: Vec<Lanes> = Vec::new();
        sweep.filter(|block| {
            grid.clear();
            dispatch!(level, |simd| {
                for nodes in block.filtered.chunks_exact(graph.nodes()) {
                    for substate in &nodes[..graph.substates()] {
                        grid.push(
                            if A::KIND == Kind::Scaled {
                                ln(substate.plain(simd))
                            } else {
                                substate.ln(simd)
                            }
                            .into(),
                        );
                    }
                }
            });
            write_rows(level, &grid, graph.substates(), block.first, out);
        })
    }
}

pub(super) struct Lattice<'a> {
    model: &'a Model,
    /// The log-likelihood, or the log-probability of the best path.
    pub score: f64,
    logs: Vec<f64>,
    is_last: Vec<bool>,
    covariates: Covariates,
    constant_transitions: Vec<f64>,
}

impl<'a> Lattice<'a> {
    pub fn new<const BEST_PATH: bool>(
        model: &'a Model,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Self> {
        let substates = model.chain.graph.substates();
        let mut logs = zeroed(data.rows(), substates)?;
        let score = model
            .sweep_possible(&Logs::<BEST_PATH>, data, runtime, (&mut logs, substates))?
            .scores[0];
        let mut is_last = zeroed(data.rows(), 1)?;
        data.bounds()[1..].iter().for_each(|bound| is_last[bound - 1] = true);
        let constant_transitions = if model.chain.is_varying() {
            Vec::new()
        } else {
            ln_all(&model.chain.weights_at(&[]))
        };
        Ok(Self {
            model,
            score,
            logs,
            is_last,
            covariates: Covariates::read(model, data)?,
            constant_transitions,
        })
    }

    /// Visits each substate that a path through `next` at the following row can take at `row`, with
    /// its log score up to a constant.
    #[inline]
    pub fn for_each_choice(&self, row: usize, next: usize, mut visit: impl FnMut(usize, f64)) {
        let chain = &self.model.chain;
        let scores = &self.logs[row * chain.graph.substates()..][..chain.graph.substates()];
        if self.is_last[row] {
            return scores.iter().enumerate().for_each(|(substate, &score)| visit(substate, score));
        }
        let transitions = match chain.is_varying() {
            true => Cow::Owned(ln_all(&chain.weights_at(self.covariates.row(row + 1)))),
            false => Cow::Borrowed(&self.constant_transitions[..]),
        };
        chain.graph.for_each_route(next, scores, &transitions, visit);
    }

    /// The first of the best choices, and its score.
    #[inline]
    pub fn best_choice(&self, row: usize, next: usize) -> (usize, f64) {
        let mut best = (0, f64::NEG_INFINITY);
        self.for_each_choice(row, next, |substate, score| {
            best = if score > best.1 { (substate, score) } else { best }
        });
        best
    }
}
