//! The family of Gaussians whose means are linear in some regressors, and its M-step.
//!
//! A correlated Gaussian with constant means is the case of an intercept alone.

use super::Spread;
use super::correlated::Correlated;
use crate::data::input::Input;
use crate::data::support::Support;
use crate::emission::{Density, Family, Footprint, Setting};
use crate::error::{Result, ensure};
use crate::limits::MAX_FEATURES;
use crate::math::dot;
use crate::math::linalg::{pseudo_inverse, submatrix};
use crate::parameter::{Domain, NO_WEIGHT, Prior, Slot, Update};

/// What the means depend on.
pub(in crate::emission) struct Design {
    regressors: Vec<Input>,
    /// Subtracted from the regressors to keep their cross products well conditioned.
    centres: Vec<f64>,
    intercept: bool,
}

impl Design {
    pub fn new(
        setting: &Setting,
        lags: usize,
        covariates: &[usize],
        intercept: bool,
    ) -> Result<Self> {
        ensure!(
            lags.saturating_mul(setting.columns.len()) <= MAX_FEATURES,
            "lags is {lags}: lags times columns may be at most {MAX_FEATURES}"
        );
        let emitted = setting.inputs(Support::REAL);
        let lagged =
            (1..=lags as isize).flat_map(|lag| emitted.iter().map(move |&i| Input { lag, ..i }));
        let covariates = covariates.iter().map(|&column| Input::new(column, Support::REAL));
        let regressors: Vec<Input> = lagged.chain(covariates).collect();
        ensure!(
            intercept || !regressors.is_empty(),
            "Regression needs an intercept, lags or covariates"
        );
        let centre = |input: &Input| if intercept { setting.scale(input.column).mean } else { 0.0 };
        Ok(Self { centres: regressors.iter().map(centre).collect(), regressors, intercept })
    }

    fn len(&self) -> usize {
        usize::from(self.intercept) + self.regressors.len()
    }
}

/// Its statistics are, for each state, the lower triangle of the weighted cross products of
/// `[1, centred regressors, residuals]`.
pub(super) struct Linear {
    coefficients: Slot,
    spread: Spread,
    design: Design,
    emitted: Vec<Input>,
    states: usize,
}

impl Linear {
    pub fn new(setting: &Setting, spread: Spread, design: Option<Design>) -> Self {
        let coefficients = match &design {
            Some(design) => {
                // An intercept has no units of its own: it moves with the slopes and the origin.
                let sds = design
                    .regressors
                    .iter()
                    .map(|input| setting.scale(input.column).variance.sqrt());
                let per: Vec<f64> =
                    design.intercept.then_some(0.0).into_iter().chain(sds).collect();
                let units =
                    spread.sds().into_iter().flat_map(|sd| per.iter().map(move |per| sd / per));
                setting
                    .slot("coef", &[spread.width(), design.len()], Domain::Real)
                    .in_units(units.collect())
            }
            None => setting
                .slot("means", &[spread.width()], Domain::Real)
                .conjugate()
                .in_units(spread.sds()),
        };
        let constant = Design { regressors: Vec::new(), centres: Vec::new(), intercept: true };
        let (design, emitted) = (design.unwrap_or(constant), setting.inputs(Support::REAL));
        Self { coefficients, spread, design, emitted, states: setting.count() }
    }

    fn terms(&self) -> usize {
        1 + self.design.regressors.len() + self.spread.width()
    }

    /// Moves one state's coefficients by least squares, and returns the scatter that is left.
    fn regress(&self, products: &[f64], update: &mut Update) -> Vec<f64> {
        let (terms, width, len) = (self.terms(), self.spread.width(), self.design.len());
        let all: Vec<usize> = (usize::from(!self.design.intercept)..terms).collect();
        let (regressors, residuals) = all.split_at(len);
        let mut scatter = submatrix(products, terms, residuals);
        if !update.free[0] || products[0] <= NO_WEIGHT {
            return scatter;
        }
        let inverse = pseudo_inverse(&submatrix(products, terms, regressors), len);
        let explained =
            |column: usize| &products[residuals[column] * terms + regressors[0]..][..len];
        for column in 0..width {
            let mut step: Vec<f64> =
                inverse.chunks_exact(len).map(|row| dot(row, explained(column))).collect();
            for other in 0..=column {
                scatter[column * width + other] -= dot(&step, explained(other));
                scatter[other * width + column] = scatter[column * width + other];
            }
            if self.design.intercept {
                step[0] -= dot(&step[1..], &self.design.centres);
            }
            for (at, step) in (column * len..).zip(step) {
                update.set(at, update.values[at] + step);
            }
        }
        scatter
    }
}

impl Family for Linear {
    fn slots(&self) -> Vec<Slot> {
        vec![self.coefficients.clone(), self.spread.slot.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        [&self.emitted[..], &self.design.regressors].concat()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (coefficients, covars) = values.split_at(self.coefficients.len());
        let Design { centres, intercept, .. } = &self.design;
        let mut centred = Vec::with_capacity(coefficients.len());
        for row in coefficients.chunks_exact(self.design.len()) {
            let (constant, slopes) = row.split_at(usize::from(*intercept));
            centred.push(constant.iter().sum::<f64>() + dot(slopes, centres));
            centred.extend(slopes);
        }
        Ok(Box::new(Correlated::new(centred, centres.clone(), &self.spread, covars)?))
    }

    fn statistics_len(&self) -> usize {
        self.states * self.terms().pow(2)
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        let (terms, per_state) = (self.terms(), self.coefficients.len() / self.states);
        let mut moments = Vec::with_capacity(self.states);
        for (state, lower) in statistics.chunks_exact(terms * terms).enumerate() {
            let mirrored = |i: usize| (0..terms).map(move |j| lower[i.max(j) * terms + i.min(j)]);
            let mut products: Vec<f64> = (0..terms).flat_map(mirrored).collect();
            let own = state * per_state..(state + 1) * per_state;
            let (weight, mut update) = (products[0], update.part(own));
            if weight > NO_WEIGHT && update.prior[0].count > 0.0 {
                // Only constant means have a prior, so the terms are one and the residuals.
                let offsets = update
                    .prior
                    .iter()
                    .zip(&*update.values)
                    .map(|(prior, &mean)| prior.offset_from(mean));
                let row: Vec<f64> = [1.0].into_iter().chain(offsets).collect();
                for (at, product) in products.iter_mut().enumerate() {
                    *product += update.prior[0].count * row[at / terms] * row[at % terms];
                }
            }
            moments.push((weight, self.regress(&products, &mut update)));
        }
        let covars = self.coefficients.len()..update.values.len();
        self.spread.update(&moments, &mut update.part(covars));
    }

    fn neutral(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.coefficients.len()];
        if self.design.intercept {
            let intercepts = values.iter_mut().step_by(self.design.len());
            intercepts
                .zip(self.spread.scales.iter().cycle())
                .for_each(|(v, scale)| *v = scale.mean);
        }
        values.extend(self.spread.neutral());
        values
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        self.spread.log_prior(values, prior)
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let (width, slopes) = (self.spread.width(), self.design.regressors.len());
        let rows = statistics.iter().step_by(statistics.len() / self.states);
        let pairs = rows.flat_map(|&rows| std::iter::repeat_n(rows, width)).zip(values);
        let pairs = pairs.map(|(rows, &mean)| (if slopes == 0 { mean } else { 0.0 }, rows));
        self.spread.footprints(values, slopes, pairs)
    }

    fn cost(&self) -> f64 {
        1.5 + 0.06 * self.terms().pow(2) as f64
    }
}
