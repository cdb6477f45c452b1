//! The gradient of the log-likelihood, and the complete-data information beside it.
//!
//! By Fisher's identity, the gradient is that of the expected complete-data log-likelihood, so each
//! part of a model works it out from the statistics of one E-step.

use std::ops::Range;

use super::ParameterBlock;
use crate::numeric::linalg::semidefinite_root;

/// A difference moves a value by this share of the room that it has.
const NUDGE: f64 = 1e-5;

/// A square root of the information in some values: its entry `(i, j)` is the dot product of
/// columns `i` and `j`. Roots keep twice the digits that the matrix would, as the slopes of
/// uncentred covariates need.
#[derive(Clone)]
pub(crate) struct Root {
    pub entries: Vec<usize>,
    pub columns: Vec<Vec<f64>>,
}

/// Where one part of a model adds its derivatives. Places count from that part's first value.
pub(crate) struct Derivatives<'a> {
    /// In each value taken alone. For probabilities it ignores that they sum to one, and for a
    /// covariance that it is symmetric.
    pub gradient: &'a mut [f64],
    wanted: &'a [bool],
    roots: &'a mut Vec<Root>,
    offset: usize,
}

impl<'a> Derivatives<'a> {
    /// `roots` gets the information in every value that is `wanted`, other than probabilities that
    /// sum to one, for which the gradient is enough.
    pub fn new(gradient: &'a mut [f64], wanted: &'a [bool], roots: &'a mut Vec<Root>) -> Self {
        Self { gradient, wanted, roots, offset: 0 }
    }

    pub fn part(&mut self, range: Range<usize>) -> Derivatives<'_> {
        Derivatives {
            offset: self.offset + range.start,
            gradient: &mut self.gradient[range.clone()],
            wanted: &self.wanted[range],
            roots: self.roots,
        }
    }

    /// For probabilities from `first` on, whose term is `Σ count ln value`.
    pub fn add_counts(&mut self, first: usize, values: &[f64], count: impl Fn(usize) -> f64) {
        for (at, &value) in values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
            self.gradient[first + at] += count(at) / value;
        }
    }

    /// Adds the information in some `entries`, given the `columns` of its root.
    pub fn add_root(
        &mut self,
        entries: impl Iterator<Item = usize> + Clone,
        columns: impl FnOnce() -> Vec<Vec<f64>>,
    ) {
        if entries.clone().any(|at| self.wanted[at]) {
            let entries = entries.map(|at| self.offset + at).collect();
            self.roots.push(Root { entries, columns: columns() });
        }
    }

    /// The same, given the matrix itself.
    pub fn add_information(
        &mut self,
        entries: impl Iterator<Item = usize> + Clone,
        information: impl Fn(usize, usize) -> f64,
    ) {
        let size = entries.clone().count();
        self.add_root(entries, || semidefinite_root(size, information));
    }

    /// Adds the slope and the information of a value that is coupled to no other.
    pub fn add_single(&mut self, at: usize, slope: f64, information: f64) {
        self.gradient[at] += slope;
        self.add_root(at..at + 1, || vec![vec![information.max(0.0).sqrt()]]);
    }

    /// Adds the derivatives of `Σ count ln chance` by central differences, where `chances` is a
    /// cheap function of these `values` alone, which are those of the `blocks`.
    pub fn add_differences(
        &mut self,
        blocks: &[ParameterBlock],
        values: &[f64],
        counts: &[f64],
        chances: impl Fn(&[f64]) -> Option<Vec<f64>>,
    ) {
        let Some(centre) = chances(values) else { return };
        let domains =
            blocks.iter().flat_map(|block| std::iter::repeat_n(block.domain, block.len()));
        let mut columns = Vec::new();
        for (at, domain) in domains.enumerate() {
            let (low, high) = domain.range();
            let step =
                NUDGE * (values[at] - low).min(high - values[at]).min(1.0 + values[at].abs());
            let moved = |by: f64| {
                let mut moved = values.to_vec();
                moved[at] += by;
                chances(&moved).unwrap_or_else(|| centre.clone())
            };
            let (up, down) = (moved(step), moved(-step));
            let slopes = up.iter().zip(&down).zip(&centre).map(|((up, down), centre)| {
                Some((up - down) / centre / (2.0 * step)).filter(|slope| slope.is_finite())
            });
            let terms: Vec<_> = slopes.map(Option::unwrap_or_default).zip(counts).collect();
            self.gradient[at] += terms.iter().map(|(slope, count)| slope * *count).sum::<f64>();
            columns.push(terms.iter().map(|(slope, count)| slope * count.sqrt()).collect());
        }
        self.add_root(0..values.len(), || columns);
    }
}
