//! One linear predictor, and where its coefficients are among a part's values.

use std::sync::Arc;

use super::Link;
use crate::data::rows::Rows;
use crate::params::Update;
use crate::simd::lanes::*;

/// Chunks that are worked on together, so that they hide each other's latency.
const TILE: usize = 4;

#[derive(Clone)]
pub(crate) struct Predictor {
    /// The places of its intercept, and of its first slope.
    pub first: usize,
    pub first_slope: usize,
    /// The covariate of each slope, as a place among those of the design.
    pub covariates: Arc<[usize]>,
    /// The size of a large change in it.
    pub unit: f64,
    /// How its first value gives its intercept, if that value is the parameter itself.
    pub stored: Link,
    /// The range that a fit keeps that value to.
    pub limits: (f64, f64),
}

impl Predictor {
    /// One of logs or log odds, whose coefficients begin at `first`.
    pub fn new(first: usize, covariates: Arc<[usize]>) -> Self {
        let limits = (f64::NEG_INFINITY, f64::INFINITY);
        Self {
            first,
            first_slope: first + 1,
            covariates,
            unit: 1.0,
            stored: Link::Identity,
            limits,
        }
    }

    /// The place of each of its values, and that value's term in the design.
    pub(super) fn places(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        [(self.first, 0)]
            .into_iter()
            .chain((self.first_slope..).zip(self.covariates.iter().map(|own| 1 + own)))
    }

    pub fn intercept(&self, values: &[f64]) -> f64 {
        self.stored.predictor(values[self.first])
    }

    #[inline(always)]
    fn slopes(&self, values: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        self.covariates.iter().copied().zip(values[self.first_slope..].iter().copied())
    }

    /// Its value at one row's covariates.
    pub fn at(&self, values: &[f64], covariates: &[f64]) -> f64 {
        let effects = self.slopes(values).map(|(own, slope)| slope * covariates[own]);
        self.intercept(values) + effects.sum::<f64>()
    }

    /// Writes its value in each row. The design's covariates are the inputs from `first` on.
    pub fn write(&self, values: &[f64], (rows, first): (&Rows, usize), out: &mut [Lanes]) {
        let (intercept, chunks) = (self.intercept(values), rows.chunks());
        let columns = &rows.all()[first * chunks..];
        let (tiles, rest) = out.as_chunks_mut::<TILE>();
        dispatch!(rows.level, |simd| {
            for (tile, out) in tiles.iter_mut().enumerate() {
                *out = self.tile(
                    splat(simd, intercept),
                    values,
                    (&columns[columns.len().min(tile * TILE)..], chunks),
                );
            }
            for (chunk, out) in (tiles.len() * TILE..).zip(rest) {
                [*out] = self.tile(
                    splat(simd, intercept),
                    values,
                    (&columns[columns.len().min(chunk)..], chunks),
                );
            }
        });
    }

    /// Its values in the first `N` chunks of columns that are `stride` apart.
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(
        &self,
        intercept: Vector<S>,
        values: &[f64],
        (columns, stride): (&[Lanes], usize),
    ) -> [Lanes; N] {
        let mut sums = [intercept; N];
        for (covariate, slope) in self.slopes(values) {
            let own = &columns[covariate * stride..][..N];
            for at in 0..N {
                sums[at] = own[at].load(intercept.simd).mul_add(slope, sums[at]);
            }
        }
        let mut out = [Lanes::ZERO; N];
        for at in 0..N {
            out[at] = sums[at].into();
        }
        out
    }

    /// Adds to its intercept, if that is free.
    pub fn shift(&self, by: f64, update: &mut Update) {
        if by != 0.0 {
            let value = self.stored.value(self.intercept(update.values) + by);
            update.set(self.first, value.clamp(self.limits.0, self.limits.1));
        }
    }
}
