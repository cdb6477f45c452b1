//! The Newton step of one group of predictors, and the derivatives that it rests on.

use super::{Design, Link, Predictor, pair_index};
use crate::numeric::basis::Direction;
use crate::numeric::linalg::{combined, semidefinite_root, solve_envelope};
use crate::params::{Derivatives, Ridge, Update};

/// The most that one step may change a coefficient in standard units. Under perfect separation the
/// Newton step has no bound.
const MAX_STEP: f64 = 3.0;

/// The expected log-likelihood around the present coefficients, in the basis of the design.
pub(super) struct Quadratic<'a> {
    pub design: &'a Design,
    pub predictors: &'a [Predictor],
    /// By predictor, and then by term.
    pub slopes: &'a [f64],
    /// By pair of predictors, and then by product of terms.
    pub curvatures: &'a [f64],
}

/// One unknown of the Newton step.
///
/// A ridge measures a category's levels from their mean, which would couple them all. So that mean
/// is an unknown too: its direction changes a term past the last, and nothing in the likelihood.
struct Unknown {
    predictor: usize,
    direction: Direction,
    slope: f64,
    /// The curvature of any pseudocounts.
    assumed: f64,
}

impl Quadratic<'_> {
    fn curvature(&self, (j, a): (usize, usize), (l, b): (usize, usize)) -> f64 {
        let row = pair_index(self.predictors.len(), j, l) * self.design.product_count();
        self.design.product(a, b).map_or(0.0, |product| self.curvatures[row + product])
    }

    /// The gradient of the ridge's penalty, by predictor and term.
    fn pulls(&self, ridge: &Ridge, values: &[f64]) -> Vec<f64> {
        let terms = self.design.terms();
        let mut rows = vec![0.0; self.slopes.len()];
        for (row, predictor) in rows.chunks_exact_mut(terms).zip(self.predictors) {
            let square = predictor.unit.powi(2);
            predictor.places().skip(1).for_each(|(at, term)| row[term] = values[at] / square);
        }
        let each = if ridge.outcomes > 1 { rows.len() } else { terms };
        rows.chunks_exact(each).flat_map(|rows| ridge.pull(rows)).collect()
    }

    /// Those of the sparse terms come first, by term, so that their equations stay short.
    fn unknowns(&self, update: &Update) -> Vec<Unknown> {
        let (Design { basis, ridge, .. }, terms) = (self.design, self.design.terms());
        let pulls = ridge.as_ref().map(|ridge| self.pulls(ridge, update.values));
        let mut found = Vec::new();
        for (predictor, own) in self.predictors.iter().enumerate() {
            let (value, slopes) = (update.values[own.first], &self.slopes[predictor * terms..]);
            let mut free = vec![false; terms];
            own.places().for_each(|(at, term)| free[term] = update.free[at]);
            free[0] &= if slopes[0] > 0.0 { value < own.limits.1 } else { value > own.limits.0 };
            let count = if own.stored == Link::Logit { update.prior[own.first].count } else { 0.0 };
            for direction in basis.directions(&free) {
                let pull = pulls.iter().flat_map(|pulls| {
                    direction.change.iter().map(|&(term, by)| by * pulls[predictor * terms + term])
                });
                let slope = direction.project(|term| slopes[term]) - pull.sum::<f64>()
                    + count * (1.0 - 2.0 * value);
                let assumed = 2.0 * count * value * (1.0 - value);
                found.push(Unknown { predictor, direction, slope, assumed });
            }
            for category in 0..ridge.as_ref().map_or(0, |ridge| ridge.categories.len()) {
                let change = vec![(terms + category, 1.0)];
                let direction = Direction { along: Vec::new(), change };
                found.push(Unknown { predictor, direction, slope: 0.0, assumed: 0.0 });
            }
        }
        found.sort_by_key(|unknown| self.sparse_term(unknown).unwrap_or(terms));
        found
    }

    fn sparse_term(&self, unknown: &Unknown) -> Option<usize> {
        match unknown.direction.along[..] {
            [(term, _)] if self.design.sparse.contains(&term) => Some(term),
            _ => None,
        }
    }

    /// Minus the second derivative of the objective in two unknowns, without the pseudocounts.
    fn entry(&self, x: &Unknown, y: &Unknown) -> f64 {
        let (j, l) = (x.predictor, y.predictor);
        let seen = x.direction.project(|a| y.direction.project(|b| self.curvature((j, a), (l, b))));
        let Some(ridge) = &self.design.ridge else { return seen };
        let terms = self.design.terms();
        let between = |a: usize, b: usize| match b.checked_sub(terms) {
            None => f64::from(a == b) * ridge.weights[a],
            Some(category) => {
                let levels = &ridge.categories[category];
                let times = f64::from(a == b) * (1 + levels.len()) as f64;
                ridge.weights[levels.start] * (times - f64::from(levels.contains(&a)))
            }
        };
        let penalty = x.direction.change.iter().flat_map(|&(a, first)| {
            let others = y.direction.change.iter();
            others.map(move |&(b, second)| first * second * between(a.min(b), a.max(b)))
        });
        seen + ridge.coupling(j, l) * penalty.sum::<f64>() / self.predictors[j].unit.powi(2)
    }

    /// Takes the step, and returns its length in standard units.
    pub fn step(&self, update: &mut Update) -> f64 {
        // With no rows, a ridge alone would clear the slopes.
        if self.slopes.iter().chain(self.curvatures).all(|&sum| sum == 0.0) {
            return 0.0;
        }
        let unknowns = self.unknowns(update);
        let row = |(at, x): (usize, &Unknown)| -> Vec<f64> {
            let term = self.sparse_term(x);
            let is_apart = |y: &Unknown| term.is_some() && self.sparse_term(y) != term;
            let first = unknowns[..at].iter().rposition(is_apart).map_or(0, |last| last + 1);
            let earlier = unknowns[first..at].iter().map(|y| self.entry(x, y));
            earlier.chain([self.entry(x, x) + x.assumed]).collect()
        };
        let mut rows: Vec<Vec<f64>> = unknowns.iter().enumerate().map(row).collect();
        let slopes: Vec<f64> = unknowns.iter().map(|unknown| unknown.slope).collect();
        let unit = |unknown: &Unknown| self.predictors[unknown.predictor].unit;
        let length = |steps: &[f64]| {
            let sizes = steps.iter().zip(&unknowns).map(|(step, own)| step.abs() / unit(own));
            sizes.fold(0.0, f64::max)
        };
        let mut steps = solve_envelope(rows.clone(), &slopes);
        let is_flat = |(row, slope): (&Vec<f64>, &f64)| row.last() <= Some(&0.0) && *slope != 0.0;
        if length(&steps) > MAX_STEP || rows.iter().zip(&slopes).any(is_flat) {
            // Each is held back by its own slope, so one that runs away does not stop the others.
            for (row, unknown) in rows.iter_mut().zip(&unknowns) {
                let last = row.len() - 1;
                row[last] += unknown.slope.abs() / (MAX_STEP * unit(unknown));
            }
            steps = solve_envelope(rows, &slopes);
        }
        let (terms, damping) = (self.design.terms(), (MAX_STEP / length(&steps)).min(1.0));
        let mut changes = vec![0.0; self.slopes.len()];
        for (unknown, step) in unknowns.iter().zip(&steps) {
            for &(term, by) in unknown.direction.change.iter().filter(|(term, _)| *term < terms) {
                changes[unknown.predictor * terms + term] += damping * step * by;
            }
        }
        for (predictor, changes) in self.predictors.iter().zip(changes.chunks_exact(terms)) {
            predictor.shift(changes[0], update);
            let slopes = predictor.places().skip(1);
            slopes.for_each(|(at, term)| update.set(at, update.values[at] + changes[term]));
        }
        damping * length(&steps)
    }

    pub fn add_derivatives(&self, values: &[f64], out: &mut Derivatives) {
        let (basis, terms) = (&self.design.basis, self.design.terms());
        // Each value, with its predictor, its term, and the slope of that coefficient in it.
        let entries = self.predictors.iter().enumerate().flat_map(|(predictor, own)| {
            let per = own.stored.slope(own.intercept(values)).recip();
            own.places()
                .map(move |(at, term)| (at, predictor, term, if term == 0 { per } else { 1.0 }))
        });
        for (at, predictor, term, per) in entries.clone() {
            out.gradient[at] += per * basis.project(term, &self.slopes[predictor * terms..]);
        }
        out.add_root(entries.clone().map(|entry| entry.0), || {
            let root = semidefinite_root(self.slopes.len(), |a, b| {
                self.curvature((a / terms, a % terms), (b / terms, b % terms))
            });
            let column = |(_, predictor, term, per): (usize, usize, usize, f64)| {
                let column = combined(&root[predictor * terms..], &basis.column(term, true));
                column.into_iter().map(|entry| per * entry).collect()
            };
            entries.clone().map(column).collect()
        });
    }
}
