//! Hamilton's autoregression, in which each lag enters less the mean of its own row's state:
//!
//! `y[t] - M(s[t]) x[t] = Σ Φ_l(s[t]) (y[t-l] - M(s[t-l]) x[t-l]) + noise`,
//!
//! where `x` is one and the covariates. This is its family and M-step. Its density is in
//! [`super::histories`].

use std::ops::Range;

use super::Spread;
use super::histories::{Histories, Layout};
use super::least_squares::Products;
use super::linear::{Design, coefficient_block, cost, mirrored};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::data::terms::{Learned, Terms};
use crate::emission::{Density, Family, Footprint, Guess, Setting};
use crate::error::{Result, ensure};
use crate::limits::MAX_HISTORIES;
use crate::numeric::basis::{Basis, Direction};
use crate::numeric::dot;
use crate::numeric::linalg::{Cholesky, combined, pseudo_inverse, semidefinite_root};
use crate::numeric::random::Random;
use crate::params::{Derivatives, NO_WEIGHT, ParameterBlock, Prior, Update};

/// Its statistics are, for each state, the lower triangle of the weighted cross products of the
/// variables in its [`Layout`].
pub(super) struct Centred {
    coefficients: ParameterBlock,
    spread: Spread,
    layout: Layout,
    /// That of the plain regression which each history is.
    design: Design,
    /// The centres of the covariates.
    basis: Basis,
    emitted: Vec<Input>,
}

/// One state's cross products, kept up to date as its variables are changed.
struct Moments {
    values: Vec<f64>,
    size: usize,
}

impl Moments {
    fn row(&self, variable: usize) -> &[f64] {
        &self.values[variable * self.size..][..self.size]
    }

    /// The products of some of the variables.
    fn among(&self, kept: impl Iterator<Item = usize> + Clone) -> Vec<f64> {
        let mut products = Vec::with_capacity(kept.clone().count().pow(2));
        kept.clone().for_each(|i| products.extend(kept.clone().map(|j| self.row(i)[j])));
        products
    }

    /// Takes `by` times a variable from a later one.
    fn subtract(&mut self, target: usize, source: usize, by: f64) {
        let (earlier, own) = self.values.split_at_mut(target * self.size);
        let pairs = own[..self.size].iter_mut().zip(&earlier[source * self.size..]);
        pairs.for_each(|(own, other)| *own -= by * other);
        self.values.chunks_exact_mut(self.size).for_each(|row| row[target] -= by * row[source]);
    }
}

impl Layout {
    /// One row of [`Centred::loadings`].
    fn loading(self, loadings: &[f64], lag: usize, column: usize) -> &[f64] {
        &loadings[(lag * self.width + column) * self.width..][..self.width]
    }
}

fn only_centring(centres: Vec<f64>) -> Basis {
    Basis { sds: vec![1.0; centres.len()], centres, loadings: Vec::new() }
}

impl Centred {
    pub fn new(
        setting: &Setting,
        spread: Spread,
        terms: &Terms,
        learned: Option<&Learned>,
    ) -> Result<Self> {
        ensure!(terms.lags > 0, "centred=True centres the lags, and there are none: set lags");
        ensure!(
            terms.intercept,
            "centred=True takes each state's mean from the lags, so it needs intercept=True"
        );
        ensure!(
            setting.components.is_none(),
            "a Mixture cannot hold a centred Regression, as a lag's mean would depend on the \
             component of its row: use more states, or centred=False"
        );
        let (states, lags, width) = (setting.states, terms.lags, spread.width());
        let layout = Layout { states, lags, width, known: 1 + terms.covariates.len() };
        // Too many histories are refused once the model is laid out, and for that reason.
        let histories = Setting { states: layout.histories().min(MAX_HISTORIES), ..*setting };
        let design = Design::new(&histories, terms, learned)?;
        let centres = design.basis.centres[lags * width..terms.len()].to_vec();
        Ok(Self {
            coefficients: coefficient_block(setting, &spread, &terms.regressors(), true),
            spread,
            layout,
            design,
            basis: only_centring(centres),
            emitted: setting.inputs(Support::REAL),
        })
    }

    fn covars(&self) -> Range<usize> {
        self.coefficients.len()..self.coefficients.len() + self.spread.block.len()
    }

    /// Each state's and column's mean at the covariates' centres, and its slopes in them.
    fn means(&self, values: &[f64]) -> Vec<f64> {
        let mut means = Vec::with_capacity(self.layout.means());
        for row in values[..self.coefficients.len()].chunks_exact(self.layout.row_len()) {
            let slopes = &row[self.layout.term(1)..];
            means.push(row[0] + dot(slopes, &self.basis.centres));
            means.extend(slopes);
        }
        means
    }

    /// The density over all histories, or over those in which the state never changes.
    fn histories(&self, values: &[f64], are_steady: bool) -> Result<Histories> {
        let matrices = self.spread.matrices(&values[self.covars()]).collect();
        Histories::new(
            (self.layout, are_steady),
            &self.design,
            (values, &self.means(values)),
            matrices,
        )
    }

    /// Each state's products, with the lags measured from the means of their own rows.
    fn moments(&self, values: &[f64], statistics: &[f64]) -> Vec<Moments> {
        let (layout, size, mut means) = (self.layout, self.layout.size(), self.means(values));
        let centres = self.design.basis.centres[..layout.width].iter().cycle();
        means.iter_mut().step_by(layout.known).zip(centres).for_each(|(mean, by)| *mean -= by);
        let of_state = |lower: &[f64]| {
            let mut moments = Moments { values: mirrored(lower, size), size };
            self.centre_lags(&mut moments, &means);
            moments
        };
        statistics.chunks_exact(size * size).map(of_state).collect()
    }

    fn centre_lags(&self, moments: &mut Moments, means: &[f64]) {
        let layout = self.layout;
        for ((state, column, term), &mean) in layout.mean_entries().zip(means) {
            for lag in 1..=layout.lags {
                moments.subtract(layout.lagged(lag, column), layout.marked(lag, state, term), mean);
            }
        }
    }

    /// What a rise in a mean takes from the residuals of a state: a row for each lag from zero on,
    /// and each column.
    fn loadings(&self, values: &[f64], state: usize) -> Vec<f64> {
        let (Layout { width, lags, .. }, len) = (self.layout, self.layout.row_len());
        let mut loadings = vec![0.0; (lags + 1) * width * width];
        for (column, row) in values[state * width * len..].chunks(len).take(width).enumerate() {
            loadings[column * (width + 1)] = 1.0;
            (0..lags * width).for_each(|at| loadings[(width + at) * width + column] = -row[1 + at]);
        }
        loadings
    }

    fn factors(&self, values: &[f64]) -> Option<Vec<Cholesky>> {
        let matrices = self.spread.matrices(&values[self.covars()]);
        matrices.map(|matrix| Cholesky::new(&matrix, self.layout.width)).collect()
    }

    /// Adds one state's part of the gradient in the [`Self::means`], and of their information.
    fn add_normal_equations(
        &self,
        (moments, loadings, precision): (&Moments, &[f64], &[f64]),
        gradient: &mut [f64],
        mut information: Option<&mut [f64]>,
    ) {
        let (layout, Layout { states, width, known, lags }) = (self.layout, self.layout);
        let mut weighted = vec![0.0; width];
        for (own, loading) in loadings.chunks_exact(width).enumerate() {
            let rows = precision.chunks_exact(width);
            weighted.iter_mut().zip(rows).for_each(|(to, row)| *to = dot(row, loading));
            // Each of these rows of the loadings meets the marked terms of its own lag.
            let terms = |row: usize| {
                let (first, column) = (layout.marked(row / width, 0, 0), row % width);
                (0..states).map(move |at| (first + at * known, (at * width + column) * known))
            };
            for (variable, at) in terms(own) {
                for term in 0..known {
                    let products = &moments.row(variable + term)[layout.residual(0)..];
                    gradient[at + term] += dot(&weighted, products);
                }
            }
            let Some(information) = &mut information else { continue };
            for other in 0..(lags + 1) * width {
                let weight = dot(&weighted, &loadings[other * width..]);
                for (variable, at) in terms(own) {
                    for term in 0..known {
                        let sums = &mut information[(at + term) * gradient.len()..];
                        let products = moments.row(variable + term);
                        for (from, to) in terms(other) {
                            (0..known).for_each(|i| sums[to + i] += weight * products[from + i]);
                        }
                    }
                }
            }
        }
    }

    /// The ways in which the free means may move: `along` the [`Self::means`], with a `change` in
    /// the values.
    fn mean_directions(&self, free: &[bool]) -> Vec<Direction> {
        let (layout, len, mut found) = (self.layout, self.layout.row_len(), Vec::new());
        for (row, free) in free[..self.coefficients.len()].chunks_exact(len).enumerate() {
            let free: Vec<bool> = (0..layout.known).map(|term| free[layout.term(term)]).collect();
            for mut direction in self.basis.directions(&free) {
                direction.along.iter_mut().for_each(|(at, _)| *at += row * layout.known);
                direction.change.iter_mut().for_each(|(at, _)| *at = row * len + layout.term(*at));
                found.push(direction);
            }
        }
        found
    }

    /// Generalised least squares in all the states' means at once, given the lags.
    fn update_means(&self, moments: &mut [Moments], precisions: &[Vec<f64>], update: &mut Update) {
        let (layout, len, directions) =
            (self.layout, self.layout.means(), self.mean_directions(update.free));
        if directions.is_empty() {
            return;
        }
        let loadings: Vec<_> =
            (0..layout.states).map(|at| self.loadings(update.values, at)).collect();
        let (mut gradient, mut information) = (vec![0.0; len], vec![0.0; len * len]);
        for (state, (moments, loadings)) in moments.iter().zip(&loadings).enumerate() {
            let own = (moments, &loadings[..], &precisions[state / self.spread.sharing][..]);
            self.add_normal_equations(own, &mut gradient, Some(&mut information));
        }
        let product = |a: &Direction, b: &Direction| {
            let entry = a.project(|i| b.project(|j| information[i * len + j]));
            if entry.is_finite() { entry } else { 0.0 }
        };
        let matrix: Vec<f64> =
            directions.iter().flat_map(|a| directions.iter().map(|b| product(a, b))).collect();
        let slopes: Vec<f64> =
            directions.iter().map(|way| way.project(|at| gradient[at])).collect();
        let (inverse, mut steps) = (pseudo_inverse(&matrix, slopes.len()), vec![0.0; len]);
        for (direction, row) in directions.iter().zip(inverse.chunks_exact(slopes.len())) {
            let distance = Some(dot(row, &slopes)).filter(|by| by.is_finite()).unwrap_or(0.0);
            direction.along.iter().for_each(|&(at, by)| steps[at] += by * distance);
            for &(at, by) in &direction.change {
                update.set(at, update.values[at] + by * distance);
            }
        }
        for (moments, loadings) in moments.iter_mut().zip(&loadings) {
            self.centre_lags(moments, &steps);
            for ((state, column, term), step) in layout.mean_entries().zip(&steps) {
                for lag in 0..=layout.lags {
                    for (output, by) in layout.loading(loadings, lag, column).iter().enumerate() {
                        let source = layout.marked(lag, state, term);
                        moments.subtract(layout.residual(output), source, by * step);
                    }
                }
            }
        }
    }

    /// Least squares in one state's lags, given the means. Returns the scatter that is left.
    fn update_lags(
        &self,
        (state, moments): (usize, &Moments),
        precision: &[f64],
        update: &mut Update,
    ) -> Vec<f64> {
        let (layout, len, width) = (self.layout, self.layout.row_len(), self.layout.width);
        // The regression has a term for each coefficient, and those of the mean are held.
        let (one, mut update) = (
            layout.marked(0, state, 0),
            update.part(state * width * len..(state + 1) * width * len),
        );
        let terms = [one, one].into_iter().chain(layout.lagged(1, 0)..layout.residual(0));
        let terms =
            terms.chain(one + 1..one + layout.known).chain(layout.residual(0)..moments.size);
        let values = &moments.among(terms);
        let products =
            Products { values, basis: &only_centring(vec![0.0; len]), intercept: false, width };
        let free: Vec<bool> =
            update.free.iter().enumerate().map(|(at, free)| *free && layout.is_lag(at)).collect();
        if values[0] <= NO_WEIGHT || !free.contains(&true) {
            return products.scatter();
        }
        let mut update = Update { free: &free, ..update.part(0..free.len()) };
        products.regress(&mut update, || Some(precision.to_vec()))
    }

    fn rows(&self, statistics: &[f64], state: usize) -> f64 {
        let size = self.layout.size();
        statistics[state * size * size + self.layout.marked(0, state, 0) * (size + 1)]
    }

    /// The columns of a root of one state's information, in all the means and then in its lags.
    /// Each is the change in the whitened residuals, times a root of the variables' products.
    fn root(&self, moments: &Moments, loadings: &[f64], whitener: &[f64]) -> Vec<Vec<f64>> {
        let (layout, len) = (self.layout, self.layout.residual(0));
        let root = semidefinite_root(len, |a, b| moments.row(a)[b]);
        let add = |column: &mut [f64], loading: &[f64], variable: &[f64]| {
            for (out, row) in column.chunks_exact_mut(len).zip(whitener.chunks(layout.width)) {
                let weight = dot(row, loading);
                out.iter_mut().zip(variable).for_each(|(out, entry)| *out += weight * entry);
            }
        };
        let of_mean = |(state, column, term): (usize, usize, usize)| {
            let (mut sum, weights) = (vec![0.0; layout.width * len], self.basis.column(term, true));
            for lag in 0..=layout.lags {
                let variable = combined(&root[layout.marked(lag, state, 0)..], &weights);
                add(&mut sum, layout.loading(loadings, lag, column), &variable);
            }
            sum
        };
        let mut columns: Vec<_> = layout.mean_entries().map(of_mean).collect();
        for unit in loadings.chunks(layout.width).take(layout.width) {
            for variable in &root[layout.lagged(1, 0)..] {
                let mut column = vec![0.0; layout.width * len];
                add(&mut column, unit, variable);
                columns.push(column);
            }
        }
        columns
    }
}

impl Family for Centred {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.coefficients.clone(), self.spread.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        [&self.emitted[..], &self.design.regressors].concat()
    }

    fn memory(&self) -> usize {
        self.layout.lags
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(self.histories(values, false)?))
    }

    fn statistics_len(&self) -> usize {
        self.layout.size().saturating_pow(2).saturating_mul(self.layout.states)
    }

    /// The residuals are linear in the means and in the lags, but not in both. So it maximises over
    /// one and then the other.
    fn update(&self, statistics: &[f64], update: &mut Update) {
        let (Layout { states, width, .. }, mut found) = (self.layout, Vec::new());
        if (0..states).all(|state| self.rows(statistics, state) <= NO_WEIGHT) {
            found.resize(states, (0.0, vec![0.0; width * width]));
        } else if let Some(factors) = self.factors(update.values) {
            let precisions: Vec<_> = factors.iter().map(Cholesky::inverse).collect();
            let mut moments = self.moments(update.values, statistics);
            self.update_means(&mut moments, &precisions, update);
            for (state, moments) in moments.iter().enumerate() {
                let precision = &precisions[state / self.spread.sharing];
                let scatter = self.update_lags((state, moments), precision, update);
                found.push((self.rows(statistics, state), scatter));
            }
        }
        self.spread.update(&found, &mut update.part(self.covars()));
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        let (layout, len, width) = (self.layout, self.layout.row_len(), self.layout.width);
        let Some(factors) = self.factors(values) else { return };
        let inverses: Vec<_> =
            factors.iter().map(|own| (own.inverse_factor(), own.inverse())).collect();
        let (mut in_means, residuals) =
            (vec![0.0; layout.means()], layout.residual(0)..layout.size());
        let means = layout
            .mean_entries()
            .map(|(state, column, term)| (state * width + column) * len + layout.term(term));
        for (state, moments) in self.moments(values, statistics).iter().enumerate() {
            let ((whitener, precision), loadings) =
                (&inverses[state / self.spread.sharing], self.loadings(values, state));
            self.add_normal_equations((moments, &loadings, precision), &mut in_means, None);
            let lags =
                (state * width * len..(state + 1) * width * len).filter(|&at| layout.is_lag(at));
            for at in lags.clone() {
                let products = &moments.row(layout.lagged(1, 0) + at % len - 1)[residuals.clone()];
                out.gradient[at] += dot(products, &precision[at / len % width * width..]);
            }
            out.add_root(means.clone().chain(lags), || self.root(moments, &loadings, whitener));
            let scatter = moments.among(residuals.clone());
            self.spread.add_derivatives(
                &values[self.covars()],
                (state, whitener),
                (self.rows(statistics, state), &scatter),
                &mut out.part(self.covars()),
            );
        }
        for (index, at) in means.enumerate() {
            let term = index % layout.known;
            out.gradient[at] += dot(&self.basis.column(term, true), &in_means[index - term..]);
        }
    }

    fn neutral(&self) -> Vec<f64> {
        self.spread.neutral_after(self.coefficients.len(), Some(self.layout.row_len()))
    }

    /// A guess says nothing of earlier states, so each row's lags are taken to share its own. The
    /// means come first, so that they are those of the guess.
    fn start(&self, guess: &Guess, update: &mut Update, _random: &mut Random) -> Result<()> {
        let is_lag = |at: usize| at < self.coefficients.len() && self.layout.is_lag(at);
        let all = update.free;
        let no_lags: Vec<bool> = (0..all.len()).map(|at| all[at] && !is_lag(at)).collect();
        for free in [&no_lags[..], all] {
            let mut statistics = vec![0.0; self.statistics_len()];
            let steady = self.histories(update.values, true)?;
            steady.accumulate(&guess.rows, guess.weights, &mut statistics);
            self.update(&statistics, &mut Update { free, ..update.part(0..all.len()) });
        }
        Ok(())
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        self.spread.log_prior(values, prior)
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let Layout { states, width, .. } = self.layout;
        let pairs = (0..states * width).map(|at| (0.0, self.rows(statistics, at / width)));
        self.spread.footprints(values, self.layout.row_len() - 1, pairs)
    }

    fn cost(&self) -> f64 {
        cost(1 + self.design.regressors.len() + self.layout.width)
    }
}
