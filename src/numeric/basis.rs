//! Coordinates for the terms of a regression in which its normal equations are well conditioned.

use serde::{Deserialize, Serialize};

use super::dot;
use crate::simd::lanes::*;

/// What is left of a combination of columns is rounding if it is below this share of its terms.
const ROUNDING: f64 = 1e-13;

/// Regressor `j` is `centres[j] + sds[j] * w[j]`, plus its loadings times the earlier `w`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Basis {
    pub centres: Vec<f64>,
    pub sds: Vec<f64>,
    /// The rows below the diagonal, end to end. Empty if they are all zero.
    pub loadings: Vec<f64>,
}

/// One way in which coefficients may move, as sparse vectors over any intercept and the regressors.
pub(crate) struct Direction {
    /// In the coordinates of the basis.
    pub along: Vec<(usize, f64)>,
    /// In those of the data.
    pub change: Vec<(usize, f64)>,
}

impl Direction {
    /// The sum of `entry(term)` along this direction.
    pub fn project(&self, entry: impl Fn(usize) -> f64) -> f64 {
        self.along.iter().map(|&(term, weight)| weight * entry(term)).sum()
    }
}

impl Basis {
    pub fn len(&self) -> usize {
        self.centres.len()
    }

    pub fn is_valid_for(&self, len: usize) -> bool {
        [self.len(), self.sds.len()] == [len; 2]
            && [0, len * len.saturating_sub(1) / 2].contains(&self.loadings.len())
            && self.centres.iter().chain(&self.loadings).all(|value| value.is_finite())
            && self.sds.iter().all(|sd| sd.is_normal())
    }

    /// Whether centred regressors are already in these coordinates.
    pub fn only_centres(&self) -> bool {
        self.loadings.is_empty() && self.sds.iter().all(|&sd| sd == 1.0)
    }

    fn loadings(&self, term: usize) -> &[f64] {
        let first = term * term.saturating_sub(1) / 2;
        self.loadings.get(first..first + term).unwrap_or_default()
    }

    /// The least share of a regressor's spread that the earlier ones leave, where they leave any.
    pub fn independence(&self) -> f64 {
        let share = |(term, &sd): (usize, &f64)| {
            sd / sd.hypot(dot(self.loadings(term), self.loadings(term)).sqrt())
        };
        self.sds.iter().enumerate().filter(|(_, sd)| **sd > 0.0).map(share).fold(1.0, f64::min)
    }

    /// Turns columns of centred regressors, each `chunks` long, into these coordinates.
    #[inline(always)]
    pub fn transform<S: Simd>(&self, simd: S, columns: &mut [Lanes], chunks: usize) {
        for (term, sd) in self.sds.iter().enumerate() {
            let (earlier, own) = columns[..(term + 1) * chunks].split_at_mut(term * chunks);
            for (earlier, &loading) in earlier.chunks_exact(chunks).zip(self.loadings(term)) {
                for (own, earlier) in own.iter_mut().zip(earlier) {
                    *own = earlier.load(simd).mul_add(-loading, own.load(simd)).into();
                }
            }
            for own in own {
                *own = (own.load(simd) * sd.recip()).into();
            }
        }
    }

    /// A term in these coordinates, counting any `intercept` first among both.
    pub fn column(&self, term: usize, intercept: bool) -> Vec<f64> {
        let first = usize::from(intercept);
        let mut column = vec![0.0; first + self.len()];
        column[0] = 1.0;
        if let Some(own) = term.checked_sub(first) {
            column[0] = self.centres[own];
            column[first..].iter_mut().zip(self.loadings(own)).for_each(|(to, l)| *to = *l);
            column[term] = self.sds[own];
        }
        column
    }

    /// The dot product of some `sums` with the [`Self::column`] of a term, where the first term is
    /// an intercept.
    pub fn project(&self, term: usize, sums: &[f64]) -> f64 {
        let Some(own) = term.checked_sub(1) else { return sums[0] };
        self.centres[own] * sums[0]
            + dot(self.loadings(own), &sums[1..])
            + self.sds[own] * sums[term]
    }

    /// Orthonormal directions that move all the `free` coefficients and no others. The first
    /// coefficient is the intercept, if there is one. Without one the centres must be zero.
    pub fn directions(&self, free: &[bool]) -> Vec<Direction> {
        let first = free.len() - self.len();
        let terms = (0..free.len()).filter(|&term| free[term]);
        if self.loadings.is_empty() && (first == 0 || free[0]) {
            let direction = |term: usize| {
                let mut change = vec![(term, 1.0)];
                if let Some(own) = term.checked_sub(first) {
                    change[0].1 /= self.sds[own];
                    change.extend((first == 1).then(|| (0, -self.centres[own] / self.sds[own])));
                }
                Direction { along: vec![(term, 1.0)], change }
            };
            return terms.map(direction).collect();
        }
        let terms: Vec<usize> = terms.collect();
        let columns: Vec<_> = terms.iter().map(|&term| self.column(term, first == 1)).collect();
        let is_entry = |entry: &(usize, f64)| entry.1 != 0.0;
        let direction = |Axis { unit, weights }| Direction {
            along: (0..).zip(unit).filter(is_entry).collect(),
            change: terms.iter().copied().zip(weights).filter(is_entry).collect(),
        };
        axes(&columns, 0.0).into_iter().flatten().map(direction).collect()
    }
}

/// A unit vector, and the weights on some columns that make it.
pub(crate) struct Axis {
    unit: Vec<f64>,
    pub weights: Vec<f64>,
}

/// Gram-Schmidt: what each column adds to the earlier ones, if that is more than the `rounding`.
pub(crate) fn axes(columns: &[Vec<f64>], rounding: f64) -> Vec<Option<Axis>> {
    let norms: Vec<f64> = columns.iter().map(|column| dot(column, column).sqrt()).collect();
    let mut axes: Vec<Option<Axis>> = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        let (mut unit, mut weights) = (column.clone(), vec![0.0; at + 1]);
        weights[at] = 1.0;
        // The second round removes what rounding left of the first.
        for earlier in axes.iter().chain(&axes).flatten() {
            let share = dot(&unit, &earlier.unit);
            if share != 0.0 {
                unit.iter_mut().zip(&earlier.unit).for_each(|(to, by)| *to -= share * by);
                weights.iter_mut().zip(&earlier.weights).for_each(|(to, by)| *to -= share * by);
            }
        }
        let left = dot(&unit, &unit).sqrt();
        let terms: f64 = weights.iter().zip(&norms).map(|(weight, norm)| weight.abs() * norm).sum();
        unit.iter_mut().chain(&mut weights).for_each(|value| *value /= left);
        axes.push((left > rounding * terms).then_some(Axis { unit, weights }));
    }
    axes
}

/// The `R` of a QR factorisation of rows of `[1, regressors]`. Unlike their cross products, it
/// tells a badly conditioned design from a singular one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Triangle {
    pub rows: usize,
    size: usize,
    values: Vec<f64>,
}

impl Triangle {
    pub fn new(regressors: usize) -> Self {
        Self { rows: 0, size: 1 + regressors, values: vec![0.0; (1 + regressors).pow(2)] }
    }

    pub fn add(&mut self, regressors: &[f64]) {
        self.rows += 1;
        self.rotate_in(&mut [&[1.0], regressors].concat());
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.rows += other.rows;
        other.values.chunks_exact_mut(other.size).for_each(|row| self.rotate_in(row));
    }

    fn rotate_in(&mut self, row: &mut [f64]) {
        for (at, own) in self.values.chunks_exact_mut(self.size).enumerate() {
            if row[at] != 0.0 {
                let length = own[at].hypot(row[at]);
                let (cos, sin) = (own[at] / length, row[at] / length);
                for (own, new) in own[at..].iter_mut().zip(&mut row[at..]) {
                    (*own, *new) = (cos * *own + sin * *new, cos * *new - sin * *own);
                }
            }
        }
    }

    fn column(&self, column: usize) -> Vec<f64> {
        self.values[column..].iter().step_by(self.size).copied().collect()
    }

    pub fn is_constant(&self, regressor: usize) -> bool {
        !self.tells_apart(&[regressor])
    }

    /// Whether an intercept and these regressors are linearly independent.
    pub fn tells_apart(&self, regressors: &[usize]) -> bool {
        let own = regressors.iter().map(|regressor| self.column(1 + regressor));
        let columns: Vec<_> = [self.column(0)].into_iter().chain(own).collect();
        axes(&columns, ROUNDING)[1..].iter().all(Option::is_some)
    }

    /// For each regressor, the standard deviation of what an intercept and all the others leave of it.
    pub fn own_sds(&self) -> Vec<f64> {
        let columns: Vec<_> = (0..self.size).map(|column| self.column(column)).collect();
        let axes = axes(&columns, ROUNDING);
        let inverse = |term: usize| -> f64 {
            axes.iter().flatten().filter_map(|axis| axis.weights.get(term)).map(|by| by * by).sum()
        };
        (1..self.size).map(|term| (inverse(term) * self.rows as f64).sqrt().recip()).collect()
    }

    /// The basis in which the rows are orthonormal. A regressor that is a linear combination of
    /// the earlier terms has an sd of zero.
    pub fn basis(&self, intercept: bool) -> Basis {
        let columns: Vec<_> =
            (usize::from(!intercept)..self.size).map(|column| self.column(column)).collect();
        let (axes, first) = (axes(&columns, ROUNDING), usize::from(intercept));
        let root = (self.rows.max(1) as f64).sqrt();
        let mut basis = Basis::default();
        for (term, column) in columns.iter().enumerate().skip(first) {
            let on = |axis: &Option<Axis>| {
                axis.as_ref().map_or(0.0, |axis| dot(&axis.unit, column) / root)
            };
            basis.centres.push(if intercept { on(&axes[0]) } else { 0.0 });
            basis.loadings.extend(axes[first..term].iter().map(on));
            basis.sds.push(axes[term].as_ref().map_or(0.0, |axis| 1.0 / axis.weights[term] / root));
        }
        basis
    }
}
