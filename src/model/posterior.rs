//! A model that stands for a distribution over its parameters, as a variational fit's does.
//!
//! Its values are the posterior means, and its chain and densities give expected logs. Those are the
//! logs of an ordinary model whose probabilities sum to less than one, plus a constant for each
//! state and observed column. So every E-step runs on it unchanged.

use std::sync::Arc;

use super::{Model, Structure};
use crate::data::rows::Rows;
use crate::emission::Density;
use crate::error::Result;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// Densities with a lower shift than this go by their logs, since they might underflow.
const LEAST_PLAIN_SHIFT: f64 = -40.0;

pub(crate) struct Posterior {
    /// How many observations each value rests on, the prior's included. It is zero if the value is
    /// known exactly.
    pub strengths: Vec<f64>,
    /// Kullback and Leibler's, from the prior.
    pub divergence: f64,
}

/// What one part adds to its log-densities.
pub(crate) struct Shifts {
    /// By state and then by group.
    pub logs: Vec<f64>,
    /// The emitted columns in a group. A row takes its shift if any of them is observed.
    pub group: usize,
}

impl Model {
    /// The model of these `means` that scores rows by the values `expected` and each part's `shifts`.
    pub(crate) fn from_posterior(
        structure: &Arc<Structure>,
        (means, posterior): (Vec<f64>, Posterior),
        (mut expected, shifts): (Vec<f64>, Vec<Option<Shifts>>),
    ) -> Result<Self> {
        let chain = structure.chain.chain(&mut expected[structure.chain_values.clone()])?;
        let densities = structure.parts.iter().zip(shifts).map(|(part, shifts)| {
            let own = part.family.density(&expected[part.values.clone()])?;
            Ok(match shifts {
                Some(shifts) => Box::new(Shifted::new(own, shifts, structure.spec.states)),
                None => own,
            })
        });
        Ok(Self {
            densities: Arc::new(densities.collect::<Result<_>>()?),
            structure: structure.clone(),
            values: Arc::new(means),
            chain: Arc::new(chain),
            posterior: Some(Arc::new(posterior)),
        })
    }

    pub(crate) fn strengths(&self) -> &[f64] {
        self.posterior.as_ref().map_or(&[], |posterior| &posterior.strengths)
    }

    /// All that a fit needs to build it again: its values, and then any strengths.
    pub(crate) fn flat(&self) -> Vec<f64> {
        [&self.values[..], self.strengths()].concat()
    }
}

struct Shifted {
    own: Box<dyn Density>,
    shifts: Shifts,
    /// Each state's shift of a row without gaps.
    complete: Vec<f64>,
}

impl Shifted {
    fn new(own: Box<dyn Density>, shifts: Shifts, states: usize) -> Self {
        let by_state = shifts.logs.chunks_exact(shifts.logs.len() / states);
        Self { own, complete: by_state.map(|logs| logs.iter().sum()).collect(), shifts }
    }

    fn has_gaps(&self, rows: &Rows) -> bool {
        (0..rows.width()).any(|column| rows.has_gaps(column))
    }

    fn shift(&self, rows: &Rows, out: &mut [Lanes]) {
        let (Shifts { logs, group }, chunks) = (&self.shifts, rows.chunks());
        if !self.has_gaps(rows) {
            return dispatch!(rows.level, |simd| {
                for (state, &shift) in self.complete.iter().enumerate() {
                    for out in &mut out[state * chunks..][..chunks] {
                        out.add(splat(simd, shift));
                    }
                }
            });
        }
        let groups = rows.width() / group;
        let mut observed = Pooled::<Lanes>::new(groups);
        dispatch!(rows.level, |simd| {
            for chunk in 0..chunks {
                for (at, observed) in observed.iter_mut().enumerate() {
                    let mut any = Mask::splat(simd, false);
                    for column in at * group..(at + 1) * group {
                        any |= present(rows.column(column)[chunk].load(simd));
                    }
                    *observed = masked(any, splat(simd, 1.0)).into();
                }
                // The sum is in the same order, so that a complete row has the same bits.
                for state in 0..self.complete.len() {
                    let mut shift = splat(simd, 0.0);
                    for (observed, &log) in observed.iter().zip(&logs[state * groups..]) {
                        shift = observed.load(simd).mul_add(log, shift);
                    }
                    out[state * chunks + chunk].add(shift);
                }
            }
        });
    }
}

impl Density for Shifted {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.own.add_log(rows, out);
        self.shift(rows, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.own.write_log(rows, out);
        self.shift(rows, out);
    }

    fn write_plain(&self, rows: &Rows, (out, order): (&mut [Lanes], Order)) -> bool {
        let is_safe = self.complete.iter().all(|&shift| shift > LEAST_PLAIN_SHIFT);
        if !is_safe || self.has_gaps(rows) || !self.own.write_plain(rows, (out, order)) {
            return false;
        }
        dispatch!(rows.level, |simd| {
            for (state, factor) in self.complete.iter().map(|shift| shift.exp()).enumerate() {
                for step in 0..rows.chunks() {
                    let density = &mut out[order.at(step, state)];
                    *density = (density.load(simd) * factor).into();
                }
            }
        });
        true
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        self.own.accumulate(rows, weights, statistics);
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        self.own.draw(state, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        self.own.tails(state, column, x, row)
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        self.own.mean(state, column, row)
    }
}
