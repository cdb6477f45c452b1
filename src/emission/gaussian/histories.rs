//! The density of a centred autoregression. Given the history of its states, a row is a plain
//! regression on the lags and on the covariates of those rows.

use std::sync::Arc;

use super::correlated::Correlated;
use super::linear::Design;
use crate::data::rows::Rows;
use crate::emission::{Density, Points, TailSums};
use crate::error::Result;
use crate::numeric::basis::Basis;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// The sizes of a centred autoregression, and the order of the variables in its statistics: the
/// [`Self::marked`] terms, the [`Self::lagged`] values and the [`Self::residual`]s. A change in any
/// coefficient changes the residuals by a linear combination of these.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub states: usize,
    pub lags: usize,
    pub width: usize,
    /// The terms of a mean: one, and the covariates.
    pub known: usize,
}

impl Layout {
    pub fn histories(self) -> usize {
        self.states.saturating_pow(u32::try_from(self.lags).unwrap_or(u32::MAX).saturating_add(1))
    }

    /// The number of coefficients of one state and column.
    pub fn row_len(self) -> usize {
        self.known + self.lags * self.width
    }

    /// Where a term of the mean is among those.
    pub fn term(self, term: usize) -> usize {
        if term == 0 { 0 } else { self.lags * self.width + term }
    }

    /// Whether a coefficient is that of a lag.
    pub fn is_lag(self, at: usize) -> bool {
        (1..=self.lags * self.width).contains(&(at % self.row_len()))
    }

    /// The number of coefficients in all the means.
    pub fn means(self) -> usize {
        self.states * self.width * self.known
    }

    /// The state, column and term of each.
    pub fn mean_entries(self) -> impl Iterator<Item = (usize, usize, usize)> + Clone {
        let Self { width, known, .. } = self;
        (0..self.means()).map(move |at| (at / known / width, at / known % width, at % known))
    }

    /// A centred term of the row `lag` back if that row is in `state`, and otherwise zero.
    pub fn marked(self, lag: usize, state: usize, term: usize) -> usize {
        (lag * self.states + state) * self.known + term
    }

    /// A column's centred value, `lag` rows back.
    pub fn lagged(self, lag: usize, column: usize) -> usize {
        self.marked(self.lags + 1, 0, 0) + (lag - 1) * self.width + column
    }

    pub fn residual(self, column: usize) -> usize {
        self.lagged(self.lags + 1, column)
    }

    /// The number of variables.
    pub fn size(self) -> usize {
        self.residual(self.width)
    }
}

pub(super) struct Histories {
    layout: Layout,
    /// The states of each history, latest first.
    paths: Vec<usize>,
    /// Each state's and column's mean at the centres of the `basis`, and its slopes.
    means: Vec<f64>,
    basis: Arc<Basis>,
    /// With a state for each history.
    regressions: Box<dyn Density>,
}

impl Histories {
    /// It has every history, or only those that `are_steady` in one state. `means` are the terms of
    /// the `coefficients` at the design's centres, and `matrices` the distinct covariances.
    pub fn new(
        (layout, are_steady): (Layout, bool),
        design: &Design,
        (coefficients, means): (&[f64], &[f64]),
        matrices: Vec<Vec<f64>>,
    ) -> Result<Self> {
        let (Layout { states, lags, width, known }, len) = (layout, layout.row_len());
        let count = if are_steady { states } else { layout.histories() };
        let mut paths = vec![0; count * (lags + 1)];
        // Each path is the one before it plus one, in base K or else in every digit.
        for first in (lags + 1..paths.len()).step_by(lags + 1) {
            paths.copy_within(first - lags - 1..first, first);
            for state in paths[first..=first + lags].iter_mut().rev() {
                *state = if *state + 1 == states { 0 } else { *state + 1 };
                if *state > 0 && !are_steady {
                    break;
                }
            }
        }
        let mean =
            |state: usize, column: usize| &means[(state * width + column) * known..][..known];
        let (terms, centres) = (1 + design.regressors.len(), &design.basis.centres);
        let mut expanded = vec![0.0; count * width * terms];
        for (path, rows) in
            paths.chunks_exact(lags + 1).zip(expanded.chunks_exact_mut(width * terms))
        {
            for (column, row) in rows.chunks_exact_mut(terms).enumerate() {
                let own = &coefficients[(path[0] * width + column) * len..][..len];
                row[..len].copy_from_slice(own);
                row[0] = mean(path[0], column)[0];
                for (lag, slopes) in own[1..].chunks_exact(width).take(lags).enumerate() {
                    for (other, slope) in slopes.iter().enumerate() {
                        let earlier = mean(path[lag + 1], other);
                        row[0] += slope * (centres[other] - earlier[0]);
                        let lagged = row[len + lag * (known - 1)..].iter_mut();
                        lagged.zip(&earlier[1..]).for_each(|(to, by)| *to -= slope * by);
                    }
                }
            }
        }
        let sharing = count / matrices.len();
        let complete = Correlated::new(expanded, design.basis.clone(), (width, sharing), matrices)?;
        let levels = || {
            let states = paths.chunks_exact(lags + 1).flat_map(|path| &path[1..]);
            states.flat_map(|&state| (0..width).map(move |at| mean(state, at)[0])).collect()
        };
        let regressions = design.bridged(complete, levels);
        Ok(Self { layout, paths, means: means.to_vec(), basis: design.basis.clone(), regressions })
    }

    /// Puts each lag that is NaN at its mean, as suits those from before a sample's first row.
    fn settle(&self, history: usize, row: &mut [f64]) {
        let Layout { lags, width, known, .. } = self.layout;
        let (regressors, path) = (&mut row[width..], &self.paths[history * (lags + 1) + 1..]);
        for (at, value) in regressors.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
            *value = match at < lags * width {
                true => self.means[(path[at / width] * width + at % width) * known],
                false => self.basis.centres[at],
            };
        }
    }
}

/// Adds the statistics of each history's regression into those of its state.
struct Fold {
    layout: Layout,
    /// The size of a regression's `[1, lags, covariates at each lag, residuals]`.
    terms: usize,
    /// The variables that the current history does not make zero, in order.
    variables: Vec<usize>,
    /// Each pair of places among those, with the place of their product in the regression's.
    pairs: Vec<[usize; 3]>,
}

impl Fold {
    fn new(layout: Layout) -> Self {
        let Layout { lags, width, known, .. } = layout;
        let (terms, marked) = (1 + (lags + 1) * (width + known - 1), (lags + 1) * known);
        let of_marked = |at: usize| match at % known {
            0 => 0,
            term => layout.term(term) + at / known * (known - 1),
        };
        let places = (0..marked).map(of_marked).chain(1..=lags * width).chain(terms - width..terms);
        let places: Vec<usize> = places.collect();
        let mut pairs = Vec::with_capacity(places.len().pow(2));
        for (a, &i) in places.iter().enumerate() {
            let earlier = places[..=a].iter().enumerate();
            pairs.extend(earlier.map(|(b, &j)| [a, b, i.max(j) * terms + i.min(j)]));
        }
        let variables = (0..marked).chain(layout.lagged(1, 0)..layout.size()).collect();
        Self { layout, terms, variables, pairs }
    }

    fn add(&mut self, path: &[usize], products: &[f64], statistics: &mut [f64]) {
        let (layout, size) = (self.layout, self.layout.size());
        for (lag, &state) in path.iter().enumerate() {
            for term in 0..layout.known {
                self.variables[lag * layout.known + term] = layout.marked(lag, state, term);
            }
        }
        let (sums, variables) = (&mut statistics[path[0] * size * size..], &self.variables[..]);
        for &[a, b, place] in &self.pairs {
            sums[variables[a] * size + variables[b]] += products[place];
        }
    }
}

impl Density for Histories {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.regressions.add_log(rows, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.regressions.write_log(rows, out);
    }

    fn bridges_gaps(&self) -> bool {
        self.regressions.bridges_gaps()
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let (paths, mut fold) =
            (self.paths.chunks_exact(self.layout.lags + 1), Fold::new(self.layout));
        let mut each = Pooled::filled(0.0, paths.len() * fold.terms.pow(2));
        self.regressions.accumulate(rows, weights, &mut each);
        for (path, products) in paths.zip(each.chunks_exact(fold.terms.pow(2))) {
            fold.add(path, products, statistics);
        }
    }

    fn draw(&self, history: usize, row: &mut [f64], random: &mut Random) {
        self.settle(history, row);
        self.regressions.draw(history, row, random);
    }

    fn tails(&self, history: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        self.regressions.tails(history, column, x, row)
    }

    fn add_tails(&self, history: usize, points: &Points, sums: &mut TailSums) {
        self.regressions.add_tails(history, points, sums);
    }

    fn mean(&self, history: usize, column: usize, row: &[f64]) -> f64 {
        let mut row = row.to_vec();
        self.settle(history, &mut row);
        self.regressions.mean(history, column, &row)
    }
}
