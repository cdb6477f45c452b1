//! Parameters that are linear in covariates through a link, for emissions and chains alike.
//!
//! A part lays out its [`Predictor`]s in groups, and says for each row what the slope and the
//! information of its expected log-likelihood are in them. [`Regressions`] does the rest: it sums
//! those against the terms of the [`Design`], takes a Newton step and gives the derivatives.

mod design;
mod link;
pub(crate) mod logit;
mod newton;
mod predictor;

pub(crate) use design::Design;
pub use design::Slopes;
pub(crate) use link::{LARGEST_LOG, Link};
use newton::Quadratic;
pub(crate) use predictor::Predictor;

use crate::data::rows::Rows;
use crate::error::{Result, ensure};
use crate::limits::MAX_VALUES;
use crate::params::{Derivatives, Update};
use crate::simd::lanes::Lanes;
use crate::simd::product::{add_cross_products, cross_products};
use crate::simd::spare::Spare;

/// The most predictors of one group times terms, apart from the levels of one large category. The
/// Newton step is cubic in it.
pub(crate) const MAX_COEFFICIENTS: usize = 512;

/// Every `(a, b)` with `a <= b < len`. The first `len` have `a = 0`.
pub(crate) fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(move |a| (a..len).map(move |b| (a, b)))
}

fn pair_count(len: usize) -> usize {
    len * (len + 1) / 2
}

fn pair_index(len: usize, a: usize, b: usize) -> usize {
    a.min(b) * (2 * len - a.min(b) - 1) / 2 + a.max(b)
}

/// Where a group writes its weighted derivatives in each row. All must be written, and be zero in a
/// row that is not scored.
pub(crate) struct Factors<'a> {
    /// A column for each predictor.
    pub slopes: &'a mut [Lanes],
    /// A column of the information, or of minus the second derivative, for each of their [`pairs`].
    pub curvatures: &'a mut [Lanes],
    /// The length of a column.
    pub chunks: usize,
}

/// Groups of predictors on one design. The objective couples only those within a group.
///
/// The statistics are a row over the terms for each predictor, and then a row over the products of
/// terms for each pair of predictors in a group.
pub(crate) struct Regressions {
    pub design: Design,
    pub groups: Vec<Vec<Predictor>>,
    /// The rows of each kind.
    slopes: usize,
    curvatures: usize,
}

impl Regressions {
    pub fn new(design: Design, groups: Vec<Vec<Predictor>>) -> Result<Self> {
        let sizes = || groups.iter().map(Vec::len);
        let (largest, dense) = (sizes().max().unwrap_or(0), design.dense_terms());
        ensure!(
            largest.max(1) * dense <= MAX_COEFFICIENTS,
            "{largest} parameters that are fitted together, with {dense} terms each, exceed \
             {MAX_COEFFICIENTS} coefficients: use fewer covariates"
        );
        let (slopes, curvatures) = (sizes().sum(), sizes().map(pair_count).sum::<usize>());
        ensure!(
            curvatures.saturating_mul(design.product_count()) <= MAX_VALUES,
            "the model has too many covariates for its states: use fewer"
        );
        Ok(Self { design, groups, slopes, curvatures })
    }

    pub fn statistics_len(&self) -> usize {
        self.slopes * self.design.terms() + self.curvatures * self.design.product_count()
    }

    /// Adds the statistics of some rows, whose covariates are the inputs from `first` on. `write` is
    /// called with each group's place in turn.
    pub fn accumulate(
        &self,
        (rows, first): (&Rows, usize),
        statistics: &mut [f64],
        write: &mut dyn FnMut(usize, Factors),
    ) {
        let (chunks, terms) = (rows.chunks(), self.design.terms());
        let mut factors = [self.slopes, self.curvatures].map(|columns| Spare::new(columns, chunks));
        let [mut slopes, mut curvatures] = factors.each_mut().map(|panel| panel.all_mut());
        for (at, group) in self.groups.iter().enumerate() {
            let own = slopes.split_off_mut(..group.len() * chunks);
            let paired = curvatures.split_off_mut(..pair_count(group.len()) * chunks);
            if let Some((slopes, curvatures)) = own.zip(paired) {
                write(at, Factors { slopes, curvatures, chunks });
            }
        }
        let products = self.design.products(rows, first);
        let (first, second) = statistics.split_at_mut(self.slopes * terms);
        let sides = (factors[0].all(), &products.all()[..terms * chunks]);
        cross_products(rows.level, sides, chunks, |pair, sum| first[pair] += sum);
        add_cross_products(rows.level, &factors[1], &products, second);
    }

    fn quadratics<'a>(&'a self, statistics: &'a [f64]) -> impl Iterator<Item = Quadratic<'a>> {
        let design = &self.design;
        let (mut slopes, mut curvatures) = statistics.split_at(self.slopes * design.terms());
        self.groups.iter().filter_map(move |predictors| {
            let len = pair_count(predictors.len()) * design.product_count();
            let slopes = slopes.split_off(..predictors.len() * design.terms())?;
            Some(Quadratic { design, predictors, slopes, curvatures: curvatures.split_off(..len)? })
        })
    }

    /// For each group, the slope and the information in the intercept of its first predictor.
    pub fn intercepts(&self, statistics: &[f64]) -> Vec<(f64, f64)> {
        self.quadratics(statistics).map(|own| (own.slopes[0], own.curvatures[0])).collect()
    }

    /// One damped Newton step in each group, under any ridge. Returns the longest, in units of its
    /// predictor for a standard unit of a term.
    pub fn update(&self, statistics: &[f64], update: &mut Update) -> f64 {
        self.quadratics(statistics).map(|own| own.step(update)).fold(0.0, f64::max)
    }

    /// Adds the derivatives of the likelihood. Those of a ridge come from its block's penalty.
    pub fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        self.quadratics(statistics).for_each(|own| own.add_derivatives(values, out));
    }
}
