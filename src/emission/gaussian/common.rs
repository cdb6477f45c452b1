//! Conditions a pattern of gaps that many rows share: a state at a time, with rows in the lanes.

use super::conditional::Wanted;
use super::gaps::TILE;
use super::pattern::{Pattern, RowSet};
use super::transposed::{Gap, TransposedStates};
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

pub(super) struct Common<'a> {
    level: Level,
    states: &'a TransposedStates,
    rows: &'a RowSet,
    /// The first `size` are missing.
    columns: Vec<usize>,
    size: usize,
    is_missing: Vec<bool>,
    factors: Pooled<Lanes>,
    correction: Lanes,
}

impl<'a> Common<'a> {
    pub fn new(
        level: Level,
        states: &'a TransposedStates,
        (pattern, rows): (Pattern, &'a RowSet),
        wanted: &mut Wanted,
    ) -> Self {
        let (size, needs) = (pattern.size(), states.needs(pattern.size()));
        let (mut columns, mut is_missing) = (vec![0; needs.listed], vec![false; states.width]);
        pattern.list(size, &mut columns);
        columns[..size].iter().for_each(|&column| is_missing[column] = true);
        let mut factors = Pooled::new(needs.factors);
        let correction = dispatch!(level, |simd| {
            let (gap, correction) = states.factor(simd, (&columns, size), &mut factors);
            if let Wanted::Uncertainty(weights, sums) = wanted {
                let weighted = (gap, totals(simd, weights, rows));
                states.add_covariance(weighted, &mut Pooled::new(needs.work), sums);
            }
            correction
        });
        Self { level, states, rows, columns, size, is_missing, factors, correction }
    }

    /// Writes the means under the state in one lane.
    pub fn fill(&self, lane: usize, centres: &[f64], panel: &mut [Lanes]) {
        with_constant!(SIZE = self.size, [1, 2, 3, 4; 0], {
            dispatch!(self.level, |simd| self.fill_tiles::<_, SIZE>(simd, lane, centres, panel))
        });
    }

    /// `SIZE` is the number of missing columns if it is small enough to unroll, and otherwise zero.
    #[inline(always)]
    fn fill_tiles<S: Simd, const SIZE: usize>(
        &self,
        simd: S,
        lane: usize,
        centres: &[f64],
        panel: &mut [Lanes],
    ) {
        let (width, columns) = (self.states.width, &self.columns[..]);
        let (missing, observed) =
            if SIZE > 0 { (&columns[..SIZE], &[][..]) } else { columns.split_at(self.size) };
        let (centres, is_missing, len) =
            (&centres[..width], &self.is_missing[..width], panel.len() / width);
        let mut work = Pooled::new(self.factors.len() + columns.len() * TILE);
        let ((factors, spare), mut unrolled) =
            (work.split_at_mut(self.factors.len()), [[Lanes::ZERO; TILE]; SIZE]);
        let pulls = if SIZE > 0 { &mut unrolled } else { spare.as_chunks_mut().0 };
        for (own, all) in factors.iter_mut().zip(&*self.factors) {
            *own = Lanes::splat(all.0[lane]);
        }
        let gap = Gap { missing, observed, factors };
        // The last tile overlaps the one before it rather than being short.
        for first in (0..len).step_by(TILE).map(|first| first.min(len - TILE)) {
            self.states.pull(
                simd,
                (gap, Some(lane)),
                pulls,
                #[inline(always)]
                |column| {
                    if is_missing[column] {
                        return None;
                    }
                    let (values, mut residuals) =
                        (&panel[column * len + first..][..TILE], [splat(simd, 0.0); TILE]);
                    for at in 0..TILE {
                        residuals[at] = values[at].load(simd) - centres[column];
                    }
                    Some(residuals)
                },
            );
            for (pulls, &column) in pulls.iter().zip(missing) {
                let out = &mut panel[column * len + first..][..TILE];
                for at in 0..TILE {
                    let mean = splat(simd, centres[column]) - pulls[at].load(simd);
                    out[at] =
                        self.rows.mask(simd, first + at).select(mean, out[at].load(simd)).into();
                }
            }
        }
    }

    pub fn correct(&self, lane: usize, logs: &mut [Lanes]) {
        dispatch!(self.level, |simd| {
            let correction = splat(simd, self.correction.0[lane]);
            for (chunk, log) in logs.iter_mut().enumerate() {
                log.add(masked(self.rows.mask(simd, chunk), correction));
            }
        });
    }
}

/// Each state's weight on some rows.
#[inline(always)]
fn totals<S: Simd>(simd: S, weights: &[&[Lanes]; LANES], rows: &RowSet) -> Vector<S> {
    let mut sums = [splat(simd, 0.0); LANES];
    for chunk in 0..weights[0].len() {
        for lane in 0..LANES {
            sums[lane] += masked(rows.mask(simd, chunk), weights[lane][chunk].load(simd));
        }
    }
    let mut totals = Lanes::ZERO;
    for lane in 0..LANES {
        totals.0[lane] = sums[lane].reduce_sum();
    }
    totals.load(simd)
}
