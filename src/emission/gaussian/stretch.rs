//! A few chunks of rows, made ready for every state of a correlated Gaussian.

use std::ops::Range;

use super::gaps::Gaps;
use crate::data::rows::Rows;
use crate::numeric::basis::Basis;
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

/// The most chunks in a stretch, which covers any block of a sweep and bounds longer samples.
pub(super) const LONGEST: usize = 96;

/// With regressors, each state reads all the inputs again, so they should stay in the cache.
const CACHED_CHUNKS: usize = 448;

/// In a shorter stretch, the fixed cost of each state would show.
const SHORTEST: usize = 28;

/// The slopes that stay in registers through one pass over a column.
const MOST_TERMS: usize = 8;

pub(super) struct Stretch<'a> {
    rows: Rows<'a>,
    pub chunks: Range<usize>,
    /// `[1, centred regressors]`, all zero in a row where nothing is observed.
    pub design: Spare,
    /// Whether no input is missing.
    pub is_whole: bool,
}

impl<'a> Stretch<'a> {
    /// The rows' inputs are the emitted columns, and then a regressor for each of the `centres`.
    pub fn all(rows: &Rows<'a>, centres: &[f64]) -> impl Iterator<Item = Self> {
        let (rows, end) = (*rows, rows.chunks());
        let most = if centres.is_empty() {
            LONGEST
        } else {
            (CACHED_CHUNKS / rows.width()).clamp(SHORTEST, LONGEST)
        };
        let len = end.div_ceil(end.div_ceil(most));
        (0..end)
            .step_by(len)
            .map(move |first| Self::new(rows, first..end.min(first + len), centres))
    }

    fn new(rows: Rows<'a>, chunks: Range<usize>, centres: &[f64]) -> Self {
        let (width, len) = (rows.width() - centres.len(), chunks.len());
        let mut design = Spare::new(1 + centres.len(), len);
        let (ones, regressors) = design.all_mut().split_at_mut(len);
        let is_observed = (0..width).any(|column| !rows.has_gaps(column));
        let is_whole = (0..rows.width()).all(|input| !rows.has_gaps(input));
        dispatch!(rows.level, |simd| {
            ones.fill(Lanes::splat(f64::from(is_observed)));
            let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
            for (chunk, out) in (chunks.start..).zip(&mut *ones).filter(|_| !is_observed) {
                let mut any = Mask::splat(simd, false);
                for column in 0..width {
                    any |= present(rows.column(column)[chunk].load(simd));
                    if any.all_true() {
                        break;
                    }
                }
                *out = masked(any, one).into();
            }
            for input in (width..rows.width()).filter(|&input| rows.has_gaps(input)) {
                for (out, value) in ones.iter_mut().zip(&rows.column(input)[chunks.start..]) {
                    *out = masked(present(value.load(simd)), out.load(simd)).into();
                }
            }
            for (term, (out, &centre)) in regressors.chunks_exact_mut(len).zip(centres).enumerate()
            {
                let values = &rows.column(width + term)[chunks.start..];
                for ((out, value), one) in out.iter_mut().zip(values).zip(&*ones) {
                    let centred = value.load(simd) - centre;
                    *out = if is_whole {
                        centred
                    } else {
                        masked(one.load(simd).simd_gt(zero), centred)
                    }
                    .into();
                }
            }
        });
        Self { rows, chunks, design, is_whole }
    }

    /// The rows that are partly observed, if there are any, grouped to suit so many `states`.
    pub fn gaps(&self, states: usize) -> Option<Gaps> {
        let (rows, width) = (&self.rows, self.width());
        let has_gaps = width > 1 && (0..width).any(|column| rows.has_gaps(column));
        has_gaps
            .then(|| Gaps::find(rows, (width, self.chunks.start), self.design.column(0), states))?
    }

    #[inline]
    pub fn level(&self) -> Level {
        self.rows.level
    }

    /// The number of emitted columns.
    #[inline]
    pub fn width(&self) -> usize {
        self.rows.width() + 1 - self.design.columns()
    }

    /// The values from the first row on, and how far apart the columns are.
    #[inline]
    pub fn values(&self) -> (&[Lanes], usize) {
        (&self.rows.all()[self.chunks.start..], self.rows.chunks())
    }

    /// The weights, with zero in the rows where nothing is observed.
    pub fn observed_weights<'b>(
        &self,
        weights: &'b [Lanes],
        spare: &'b mut [Lanes],
    ) -> &'b [Lanes] {
        if self.is_whole {
            return weights;
        }
        dispatch!(self.rows.level, |simd| {
            for ((out, weight), observed) in spare.iter_mut().zip(weights).zip(self.design.all()) {
                *out = (weight.load(simd) * observed.load(simd)).into();
            }
        });
        spare
    }

    /// The design in the coordinates of a basis, unless it is in them already.
    pub fn transformed(&self, basis: &Basis) -> Option<Spare> {
        (!basis.only_centres()).then(|| {
            let len = self.chunks.len();
            let mut design = Spare::new(self.design.columns(), len);
            design.all_mut().copy_from_slice(self.design.all());
            let regressors = &mut design.all_mut()[len..];
            dispatch!(self.rows.level, |simd| basis.transform(simd, regressors, len));
            design
        })
    }

    /// The centred regressors, by column.
    #[inline]
    pub fn regressors(&self) -> &[f64] {
        bytemuck::cast_slice(&self.design.all()[self.chunks.len()..])
    }

    /// Writes one state's residuals by column, and zero where a value or its row is not observed.
    /// `coefficients` holds each column's weights on the design.
    pub fn write_residuals(&self, coefficients: &[f64], out: &mut [Lanes]) {
        let (level, len) = (self.rows.level, self.chunks.len());
        let (observed, regressors) = self.design.all().split_at(len);
        let columns =
            coefficients.chunks_exact(self.design.columns()).zip(out.chunks_exact_mut(len));
        for (column, (coefficients, out)) in columns.enumerate() {
            let mut source =
                Some((&self.rows.column(column)[self.chunks.clone()], coefficients[0]));
            let (mut regressors, mut slopes) = (regressors, &coefficients[1..]);
            while source.is_some() || !slopes.is_empty() {
                let (terms, count) = ((regressors, slopes), slopes.len().min(MOST_TERMS));
                let mask = (!self.is_whole && count == slopes.len()).then_some(observed);
                with_constant!(N = count, [0, 1, 2, 3, 4, 5, 6, 7; 8], {
                    dispatch!(level, |simd| subtract_terms::<_, N>(simd, source, terms, mask, out))
                });
                (source, regressors, slopes) = (None, &regressors[count * len..], &slopes[count..]);
            }
        }
    }
}

/// Takes `N` regressors times their slopes from a column less its centre, or else from `out`. With
/// a `mask`, what is missing there or in the column becomes zero.
#[inline(always)]
fn subtract_terms<S: Simd, const N: usize>(
    simd: S,
    source: Option<(&[Lanes], f64)>,
    (regressors, slopes): (&[Lanes], &[f64]),
    mask: Option<&[Lanes]>,
    out: &mut [Lanes],
) {
    let len = out.len();
    let terms: [_; N] = std::array::from_fn(|at| (&regressors[at * len..][..len], -slopes[at]));
    let source = source.map(|(values, centre)| (&values[..len], centre));
    let mask = mask.map(|mask| &mask[..len]);
    for chunk in 0..len {
        let mut residual = match source {
            Some((values, centre)) => values[chunk].load(simd) - centre,
            None => out[chunk].load(simd),
        };
        for (regressor, slope) in terms {
            residual = regressor[chunk].load(simd).mul_add(slope, residual);
        }
        if let Some(mask) = mask {
            residual = masked(present(residual), residual) * mask[chunk].load(simd);
        }
        out[chunk] = residual.into();
    }
}
