//! The family of Gaussians whose means are linear in some regressors, and its M-step.
//!
//! A correlated Gaussian with constant means is the case of an intercept alone.

use std::sync::Arc;

use super::Spread;
use super::bridged::{Bridged, Context};
use super::correlated::Correlated;
use super::least_squares::Products;
use crate::data::input::Input;
use crate::data::support::Support;
use crate::data::terms::{Learned, Terms};
use crate::emission::{Density, Family, Footprint, Setting};
use crate::error::{Result, ensure};
use crate::limits::{MAX_FEATURES, MAX_VALUES};
use crate::numeric::basis::Basis;
use crate::numeric::dot;
use crate::numeric::linalg::{Cholesky, combined, semidefinite_root};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};

/// What the means depend on.
#[derive(Default)]
pub(super) struct Design {
    pub regressors: Vec<Input>,
    /// Keeps the regressors' cross products well conditioned.
    pub basis: Arc<Basis>,
    intercept: bool,
    /// Without one, a row that lacks a regressor is unobserved.
    context: Option<Context>,
}

impl Design {
    pub fn new(setting: &Setting, terms: &Terms, learned: Option<&Learned>) -> Result<Self> {
        let (&Terms { lags, intercept, .. }, width) = (terms, terms.emitted.len());
        ensure!(
            lags.saturating_mul(width) <= MAX_FEATURES,
            "lags is {lags}: lags times columns may be at most {MAX_FEATURES}"
        );
        let products = |len: usize| len.saturating_pow(2).saturating_mul(setting.count());
        let inputs = width + terms.len() + terms.memory() * terms.covariates.len();
        ensure!(
            inputs <= MAX_FEATURES && products(1 + inputs) <= 2 * MAX_VALUES,
            "the model reads too many columns for its states: use fewer columns or lags"
        );
        ensure!(intercept || terms.len() > 0, "Regression needs an intercept, lags or covariates");
        learned.map(|learned| learned.check(terms)).transpose()?;
        let (regressors, len) = (terms.inputs(), terms.context().len());
        let centre = |input: &Input| if intercept { setting.scale(input.column).mean } else { 0.0 };
        // A centred regression needs its lags and covariates apart, and a learned basis mixes them.
        let basis = learned.filter(|_| !terms.centred).and_then(|learned| learned.basis.clone());
        let basis = basis.unwrap_or_else(|| Basis {
            centres: regressors.iter().map(centre).collect(),
            sds: vec![1.0; regressors.len()],
            loadings: Vec::new(),
        });
        let context = match learned {
            _ if len == 0 || products(width + len) > MAX_VALUES / 8 => None,
            Some(learned) if learned.context.is_empty() => None,
            Some(learned) => Some(Context::Learned(learned.context[..].into())),
            // The parameters say nothing of how covariates are distributed.
            None => terms
                .covariates
                .is_empty()
                .then_some(Context::Stationary { len, levels: Vec::new() }),
        };
        Ok(Self { regressors, basis: Arc::new(basis), intercept, context })
    }

    fn len(&self) -> usize {
        usize::from(self.intercept) + self.regressors.len()
    }

    /// The density that also scores rows which lack a regressor, if there is a context for that.
    /// `levels` are as in [`Context::Stationary`].
    pub fn bridged(
        &self,
        complete: Correlated,
        levels: impl FnOnce() -> Vec<f64>,
    ) -> Box<dyn Density> {
        let context = match &self.context {
            None => return Box::new(complete),
            Some(Context::Stationary { len, .. }) => {
                Context::Stationary { len: *len, levels: levels() }
            }
            Some(learned) => learned.clone(),
        };
        Box::new(Bridged::new(complete, context))
    }
}

/// The block `coef`, with a last axis of any `intercept` and the `regressors`.
pub(super) fn coefficient_block(
    setting: &Setting,
    spread: &Spread,
    regressors: &[Input],
    intercept: bool,
) -> ParameterBlock {
    // An intercept has no units of its own: it moves with the slopes and the origin.
    let sds = regressors.iter().map(|input| setting.scale(input.column).variance.sqrt());
    let per: Vec<f64> = intercept.then_some(0.0).into_iter().chain(sds).collect();
    let units = spread.sds().into_iter().flat_map(|sd| per.iter().map(move |per| sd / per));
    setting
        .block("coef", &[spread.width(), per.len()], Domain::Real, Role::Location)
        .by_column(&[per.len()])
        .in_units(units.collect())
}

/// Rough nanoseconds to score a row in one state, given the number of terms in its products.
pub(super) fn cost(terms: usize) -> f64 {
    1.5 + 0.06 * terms.pow(2) as f64
}

/// Its statistics are, for each state, the lower triangle of the weighted cross products of
/// `[1, regressors in the basis, residuals]`.
pub(super) struct Linear {
    coefficients: ParameterBlock,
    pub spread: Spread,
    design: Design,
    emitted: Vec<Input>,
    states: usize,
}

impl Linear {
    pub fn new(setting: &Setting, spread: Spread, design: Option<Design>) -> Self {
        let coefficients = match &design {
            Some(design) => {
                coefficient_block(setting, &spread, &design.regressors, design.intercept)
            }
            None => setting
                .block("means", &[spread.width()], Domain::Real, Role::Location)
                .by_column(&[1])
                .conjugate()
                .in_units(spread.sds()),
        };
        let constant = Design { intercept: true, ..Design::default() };
        let (design, emitted) = (design.unwrap_or(constant), setting.inputs(Support::REAL));
        Self { coefficients, spread, design, emitted, states: setting.count() }
    }

    fn terms(&self) -> usize {
        1 + self.design.regressors.len() + self.spread.width()
    }

    /// Moves one state's free coefficients by least squares, and returns the scatter that is left.
    fn regress(
        &self,
        values: &[f64],
        update: &mut Update,
        covariance: impl Fn() -> Vec<f64>,
    ) -> Vec<f64> {
        let (Design { basis, intercept, .. }, width) = (&self.design, self.spread.width());
        let products = Products { values, basis, intercept: *intercept, width };
        if values[0] <= NO_WEIGHT {
            return products.scatter();
        }
        products
            .regress(update, || Cholesky::new(&covariance(), width).map(|factor| factor.inverse()))
    }

    /// Gives a constant column its exact mean. Rounding would leave it a spread that differs between
    /// the states.
    fn pin_constants(&self, update: &mut Update, scatter: &mut [f64]) {
        let (width, len) = (self.spread.width(), self.design.len());
        for (column, scale) in
            self.spread.scales.iter().enumerate().filter(|(_, scale)| scale.is_constant)
        {
            let (own, first) = (column * len..(column + 1) * len, column * len);
            let is_loose = own.clone().all(|at| update.free[at] || update.values[at] == 0.0);
            if self.design.intercept && update.free[first] && is_loose {
                own.for_each(|at| update.set(at, if at == first { scale.mean } else { 0.0 }));
                (0..width).for_each(|other| {
                    (scatter[column * width + other], scatter[other * width + column]) = (0.0, 0.0)
                });
            }
        }
    }

    /// Each state's weight in some statistics.
    fn rows(&self, statistics: &[f64]) -> impl Fn(usize) -> f64 {
        |state| statistics[state * self.terms().pow(2)]
    }

    pub fn correlated(&self, values: &[f64]) -> Result<Correlated> {
        let (coefficients, covars) = values.split_at(self.coefficients.len());
        let Design { basis, intercept, .. } = &self.design;
        let mut centred = Vec::with_capacity(coefficients.len());
        for row in coefficients.chunks_exact(self.design.len()) {
            let (constant, slopes) = row.split_at(usize::from(*intercept));
            centred.push(constant.iter().sum::<f64>() + dot(slopes, &basis.centres));
            centred.extend(slopes);
        }
        let shape = (self.spread.width(), self.spread.sharing);
        Correlated::new(centred, basis.clone(), shape, self.spread.matrices(covars))
    }

    /// The M-step, in which each state's scatter is over so many `rows`.
    pub fn update_over(
        &self,
        statistics: &[f64],
        rows: impl Fn(usize) -> f64,
        update: &mut Update,
    ) {
        let (terms, per_state) = (self.terms(), self.coefficients.len() / self.states);
        let mut moments = Vec::with_capacity(self.states);
        let covars = update.values[self.coefficients.len()..].to_vec();
        let per_covariance = covars.len() * self.spread.sharing / self.states;
        for (state, lower) in statistics.chunks_exact(terms * terms).enumerate() {
            let mut products = mirrored(lower, terms);
            let own = state * per_state..(state + 1) * per_state;
            let (weight, mut update) = (products[0], update.part(own));
            // A mean that is held has no prior.
            let count = update.prior.iter().map(|prior| prior.count).fold(0.0, f64::max);
            if weight > NO_WEIGHT && count > 0.0 {
                // Only constant means have a prior, so the terms are one and the residuals.
                let offsets = update
                    .prior
                    .iter()
                    .zip(&*update.values)
                    .map(|(prior, &mean)| prior.offset_from(mean));
                let row: Vec<f64> = [1.0].into_iter().chain(offsets).collect();
                for (at, product) in products.iter_mut().enumerate() {
                    *product += count * row[at / terms] * row[at % terms];
                }
            }
            let stored = &covars[state / self.spread.sharing * per_covariance..][..per_covariance];
            let covariance = || self.spread.matrices(stored).flatten().collect();
            let mut scatter = self.regress(&products, &mut update, covariance);
            if weight > NO_WEIGHT && count == 0.0 {
                self.pin_constants(&mut update, &mut scatter);
            }
            moments.push((rows(state), scatter));
        }
        let covars = self.coefficients.len()..update.values.len();
        self.spread.update(&moments, &mut update.part(covars));
    }

    /// The derivatives, for scatters that are over so many `rows`.
    pub fn derivatives_over(
        &self,
        values: &[f64],
        statistics: &[f64],
        rows: impl Fn(usize) -> f64,
        out: &mut Derivatives,
    ) {
        let (Design { basis, intercept, .. }, width) = (&self.design, self.spread.width());
        let (len, covars) = (self.design.len(), self.coefficients.len()..values.len());
        let columns: Vec<Vec<f64>> = (0..len).map(|term| basis.column(term, *intercept)).collect();
        let factors =
            self.spread.matrices(&values[covars.clone()]).map(|own| Cholesky::new(&own, width));
        let inverses: Vec<_> =
            factors.map(|own| own.map(|own| (own.inverse_factor(), own.inverse()))).collect();
        for (state, lower) in statistics.chunks_exact(self.terms().pow(2)).enumerate() {
            let Some((whitener, precision)) = &inverses[state / self.spread.sharing] else {
                continue;
            };
            let products = Products {
                values: &mirrored(lower, self.terms()),
                basis,
                intercept: *intercept,
                width,
            };
            let own = state * width * len..(state + 1) * width * len;
            let pulls: Vec<Vec<f64>> =
                (0..width).map(|column| products.row(len + column)[..len].to_vec()).collect();
            for (column, slopes) in out.gradient[own.clone()].chunks_exact_mut(len).enumerate() {
                let pull = combined(&pulls, &precision[column * width..]);
                slopes
                    .iter_mut()
                    .zip(&columns)
                    .for_each(|(slope, term)| *slope += dot(term, &pull));
            }
            // The information is the precision times the terms' products, so its root is a product
            // too. Columns that are independent have a root each.
            let together = if self.spread.has_correlations() { width } else { 1 };
            for first in (0..width).step_by(together) {
                out.add_root(own.start + first * len..own.start + (first + together) * len, || {
                    let root = semidefinite_root(len, |a, b| products.row(a)[b]);
                    let terms: Vec<_> =
                        columns.iter().map(|column| combined(&root, column)).collect();
                    let column = |at: usize| {
                        let weights = (first..first + together)
                            .map(|row| whitener[row * width + first + at / len]);
                        weights
                            .flat_map(|weight| {
                                terms[at % len].iter().map(move |term| weight * term)
                            })
                            .collect()
                    };
                    (0..together * len).map(column).collect()
                });
            }
            let moments = (rows(state), &products.scatter()[..]);
            self.spread.add_derivatives(
                &values[covars.clone()],
                (state, whitener),
                moments,
                &mut out.part(covars.clone()),
            );
        }
    }

    pub fn footprints_over(&self, values: &[f64], rows: impl Fn(usize) -> f64) -> Vec<Footprint> {
        let (width, slopes) = (self.spread.width(), self.design.regressors.len());
        let pair = |at: usize| (if slopes == 0 { values[at] } else { 0.0 }, rows(at / width));
        self.spread.footprints(values, slopes, (0..self.states * width).map(pair))
    }
}

/// A symmetric matrix from its lower triangle.
pub(super) fn mirrored(lower: &[f64], size: usize) -> Vec<f64> {
    let mut matrix = lower.to_vec();
    for (i, row) in lower.chunks_exact(size).enumerate() {
        row[..i].iter().enumerate().for_each(|(j, &entry)| matrix[j * size + i] = entry);
    }
    matrix
}

impl Family for Linear {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.coefficients.clone(), self.spread.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        [&self.emitted[..], &self.design.regressors].concat()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        Ok(self.design.bridged(self.correlated(values)?, Vec::new))
    }

    fn statistics_len(&self) -> usize {
        self.states * self.terms().pow(2)
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        self.update_over(statistics, self.rows(statistics), update);
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        self.derivatives_over(values, statistics, self.rows(statistics), out);
    }

    fn recentre(&self, old: &[f64], new: &[f64], statistics: &mut [f64]) -> bool {
        let (Design { basis, intercept, .. }, terms) = (&self.design, self.terms());
        let (len, width) = (self.design.len(), self.spread.width());
        let columns: Vec<Vec<f64>> = (0..len).map(|term| basis.column(term, *intercept)).collect();
        let changes: Vec<f64> = new.iter().zip(old).map(|(new, old)| new - old).collect();
        let design = terms - width - len..terms - width;
        let each = statistics.chunks_exact_mut(terms * terms).zip(changes.chunks(width * len));
        for (lower, changes) in each {
            // Each residual loses a combination of the terms: first by rows, and then by columns.
            let mut products = mirrored(lower, terms);
            let shifts: Vec<_> = changes.chunks(len).map(|own| combined(&columns, own)).collect();
            for (along, across) in [(terms, 1), (1, terms)] {
                for (residual, shift) in (design.end..).zip(&shifts) {
                    for other in (0..terms).map(|other| other * across) {
                        let lost = design.clone().zip(shift);
                        products[residual * along + other] -=
                            lost.map(|(term, by)| by * products[term * along + other]).sum::<f64>();
                    }
                }
            }
            lower.copy_from_slice(&products);
        }
        true
    }

    fn neutral(&self) -> Vec<f64> {
        let intercepts = self.design.intercept.then_some(self.design.len());
        self.spread.neutral_after(self.coefficients.len(), intercepts)
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        self.spread.log_prior(values, prior)
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        self.footprints_over(values, self.rows(statistics))
    }

    fn observations(&self, statistics: &[f64]) -> Vec<f64> {
        let width = self.spread.width();
        (0..self.states * width).map(|at| self.rows(statistics)(at / width)).collect()
    }

    fn cost(&self) -> f64 {
        cost(self.terms())
    }
}
