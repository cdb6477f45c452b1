//! The terms of a regression: an intercept and some covariates, and their products row by row.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{pair_count, pair_index};
use crate::data::profile::Scale;
use crate::data::rows::Rows;
use crate::error::{Result, ensure};
use crate::numeric::basis::Basis;
use crate::params::{Ridge, Standard};
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

/// A category with more indicators than this is worth treating as sparse.
const FEW_LEVELS: usize = 16;

/// Which covariates stand for categories, and how strongly slopes are drawn toward zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slopes {
    /// The objective loses half of this times the square of each slope in standard units.
    pub ridge: f64,
    /// For each category, the first of its columns and their number. They hold 0 or 1 for each
    /// level but the first, and are listed together and in order among the covariates.
    pub categories: Vec<(usize, usize)>,
}

impl Slopes {
    /// Whether it is the default.
    pub fn are_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The terms of each category that is among these `covariates`.
    fn levels(&self, covariates: &[usize]) -> Result<Vec<Range<usize>>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for &(first, count) in &self.categories {
            let columns = first..first.saturating_add(count);
            let Some(at) = covariates.iter().position(|column| columns.contains(column)) else {
                continue;
            };
            ensure!(
                covariates[at..].iter().copied().take(count).eq(columns)
                    && found.iter().all(|other| other.end <= 1 + at || other.start > at + count),
                "the columns of a category must be listed once, together and in order"
            );
            found.push(1 + at..1 + at + count);
        }
        Ok(found)
    }

    /// The ridge, if any, on the slopes of some columns of these `scales`, after any `intercept`.
    pub(crate) fn ridge_on(
        &self,
        (covariates, intercept): (&[usize], bool),
        scales: &[Scale],
    ) -> Result<Option<Ridge>> {
        ensure!(self.ridge >= 0.0 && self.ridge.is_finite(), "ridge must be zero or more");
        let categories = self.levels(covariates)?;
        if self.ridge == 0.0 {
            return Ok(None);
        }
        ensure!(
            intercept || categories.is_empty(),
            "a ridge draws levels toward their mean, which needs an intercept"
        );
        let variance = |&column: &usize| scales.get(column).copied().unwrap_or_default().variance;
        let slopes = covariates.iter().map(|column| self.ridge * variance(column));
        let mut weights: Vec<f64> = intercept.then_some(0.0).into_iter().chain(slopes).collect();
        categories.iter().for_each(|levels| weights[levels.clone()].fill(self.ridge));
        Ok(Some(Ridge { weights, categories, outcomes: 1 }))
    }
}

pub(crate) struct Design {
    /// Statistics are of the covariates in these standard units.
    pub(super) basis: Basis,
    /// The terms of the largest category, if it has many. No two of them are 1 in the same row, so
    /// their products are left out, and the work grows only linearly with their number.
    pub(super) sparse: Range<usize>,
    pub ridge: Option<Ridge>,
    /// A typical change in each covariate, in units of its standard deviation.
    steps: Vec<f64>,
}

impl Design {
    /// `scales` are of every column of the data. `basis` is one that a fit has learned.
    pub fn new(
        covariates: &[usize],
        slopes: &Slopes,
        scales: &[Scale],
        basis: Option<&Basis>,
    ) -> Result<Self> {
        let terms = 1 + covariates.len();
        let many = slopes.levels(covariates)?.into_iter().filter(|own| own.len() > FEW_LEVELS);
        let sparse = many.max_by_key(Range::len).unwrap_or(terms..terms);
        let dense = (1..)
            .zip(covariates)
            .map(|(term, &column)| scales.get(column).filter(|_| !sparse.contains(&term)));
        let unit = |scale: &Scale| (scale.mean, scale.variance.sqrt());
        let (centres, sds) = dense.clone().map(|scale| scale.map_or((0.0, 1.0), unit)).unzip();
        let step = |scale: &Scale| scale.step() / scale.variance.sqrt();
        let steps = dense.map(|scale| scale.map_or(1.0, step)).collect();
        let learned = basis.filter(|_| sparse.is_empty()).cloned();
        let basis = learned.unwrap_or(Basis { centres, sds, loadings: Vec::new() });
        Ok(Self { basis, sparse, ridge: slopes.ridge_on((covariates, true), scales)?, steps })
    }

    /// The units of coefficients on the covariates at some `places`. That of a rare indicator is
    /// still its whole effect.
    pub fn standard(&self, places: impl Iterator<Item = usize>, is_of_odds: bool) -> Standard {
        let mut basis = self.basis.clone();
        basis.sds.iter_mut().zip(&self.steps).for_each(|(sd, step)| *sd *= step);
        Standard { basis, places: places.collect(), is_of_odds }
    }

    /// The number of terms, counting the intercept.
    pub fn terms(&self) -> usize {
        1 + self.basis.len()
    }

    /// The same without those of a category with many levels.
    pub fn dense_terms(&self) -> usize {
        self.terms() - self.sparse.len()
    }

    /// The place of a term once the sparse ones have been moved to the end.
    fn rank(&self, term: usize) -> usize {
        match term {
            _ if term < self.sparse.start => term,
            _ if term < self.sparse.end => self.dense_terms() + term - self.sparse.start,
            _ => term - self.sparse.len(),
        }
    }

    /// The number of [`Self::products`].
    pub(super) fn product_count(&self) -> usize {
        pair_count(self.dense_terms()) + self.dense_terms() * self.sparse.len()
    }

    /// Which of the [`Self::products`] is that of two terms, unless it is always zero.
    pub(super) fn product(&self, a: usize, b: usize) -> Option<usize> {
        match self.sparse.contains(&a) && self.sparse.contains(&b) {
            true => (a == b).then_some(a),
            false if a == 0 || b == 0 => Some(a + b),
            false => Some(pair_index(self.terms(), self.rank(a), self.rank(b))),
        }
    }

    /// The terms in the basis, and then their other products. The covariates are the inputs from
    /// `first` on. A missing one gives finite values, for which its row must have no weight.
    pub(super) fn products(&self, rows: &Rows, first: usize) -> Spare {
        let (chunks, terms) = (rows.chunks(), self.terms());
        let mut products = Spare::new(self.product_count(), chunks);
        let (own, others) = products.all_mut().split_at_mut(terms * chunks);
        own[..chunks].fill(Lanes::splat(1.0));
        let dense = (1..terms).filter(|term| !self.sparse.contains(term));
        dispatch!(rows.level, |simd| {
            let columns = own[chunks..].chunks_exact_mut(chunks).zip(&self.basis.centres);
            for (input, (column, &centre)) in (first..).zip(columns) {
                for (term, value) in column.iter_mut().zip(rows.column(input)) {
                    *term = masked(present(value.load(simd)), value.load(simd) - centre).into();
                }
            }
            self.basis.transform(simd, &mut own[chunks..], chunks);
            let mut others = others.chunks_exact_mut(chunks);
            for a in dense.clone() {
                let later = dense.clone().filter(|&b| b >= a).chain(self.sparse.clone());
                for (b, out) in later.zip(others.by_ref()) {
                    let factors = own[a * chunks..].iter().zip(&own[b * chunks..]);
                    for (out, (a, b)) in out.iter_mut().zip(factors) {
                        *out = (a.load(simd) * b.load(simd)).into();
                    }
                }
            }
        });
        products
    }
}
