//! Conditions the patterns of gaps that few rows have: row by row, with states in the lanes.

use super::conditional::Wanted;
use super::gaps::Gaps;
use super::stretch::Stretch;
use super::transposed::{Gap, Needs, TransposedStates};
use crate::simd::lanes::*;
use crate::simd::spare::{Pooled, Spare};

/// The rows of a pattern that are solved together, so that they need not wait for each other.
const TOGETHER: usize = 4;

pub(super) struct Rare {
    /// For each missing value: its mean, or with regressors its mean residual.
    means: Scattered,
    /// For each row, if they are wanted.
    corrections: Scattered,
}

/// Each state's values for some places in a panel.
struct Scattered {
    places: Pooled<usize>,
    values: Pooled<Lanes>,
}

impl Scattered {
    fn new(len: usize) -> Self {
        Self { places: Pooled::new(len), values: Pooled::new(len) }
    }

    fn entries_mut(&mut self) -> Entries<'_> {
        self.places.iter_mut().zip(&mut *self.values)
    }

    fn in_lane(&self, lane: usize) -> impl Iterator<Item = (usize, f64)> {
        self.places.iter().zip(&*self.values).map(move |(&place, all)| (place, all.0[lane]))
    }
}

/// Those that are still to be written.
type Entries<'a> = std::iter::Zip<std::slice::IterMut<'a, usize>, std::slice::IterMut<'a, Lanes>>;

#[inline(always)]
fn push(entries: &mut Entries, place: usize, values: Lanes) {
    if let Some(entry) = entries.next() {
        (*entry.0, *entry.1) = (place, values);
    }
}

impl Rare {
    pub fn new(
        states: &TransposedStates,
        stretch: &Stretch,
        gaps: &Gaps,
        wanted: &mut Wanted,
    ) -> Self {
        let corrected = if matches!(wanted, Wanted::Corrections) { gaps.rare_rows } else { 0 };
        let (mut means, mut corrections) =
            (Scattered::new(gaps.rare_values), Scattered::new(corrected));
        let (inputs, mut out) =
            (Inputs::new(states, stretch), [means.entries_mut(), corrections.entries_mut()]);
        for size in gaps.rare_sizes() {
            with_constant!(SIZE = size, [1, 2, 3, 4; 0], {
                dispatch!(stretch.level(), |simd| {
                    inputs.add_patterns::<_, SIZE>(simd, (gaps, size), wanted, &mut out)
                })
            });
        }
        Self { means, corrections }
    }

    pub fn fill(&self, lane: usize, panel: &mut [Lanes]) {
        let panel: &mut [f64] = bytemuck::cast_slice_mut(panel);
        self.means.in_lane(lane).for_each(|(place, mean)| panel[place] = mean);
    }

    pub fn correct(&self, lane: usize, logs: &mut [Lanes]) {
        let logs: &mut [f64] = bytemuck::cast_slice_mut(logs);
        self.corrections.in_lane(lane).for_each(|(row, correction)| logs[row] += correction);
    }
}

/// A stretch's values one at a time, and the states to measure them under.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    states: &'a TransposedStates,
    /// Columns that are `stride` apart.
    values: &'a [f64],
    stride: usize,
    /// Columns that are `len` long, as the stretch is.
    regressors: &'a [f64],
    len: usize,
}

impl<'a> Inputs<'a> {
    fn new(states: &'a TransposedStates, stretch: &'a Stretch) -> Self {
        let ((values, stride), len) = (stretch.values(), stretch.chunks.len() * LANES);
        let (values, regressors) = (bytemuck::cast_slice(values), stretch.regressors());
        Self { states, values, stride: stride * LANES, regressors, len }
    }

    /// Takes the patterns of one size. `SIZE` is that if it is small enough to unroll, and
    /// otherwise zero.
    #[inline(always)]
    fn add_patterns<S: Simd, const SIZE: usize>(
        self,
        simd: S,
        (gaps, size): (&Gaps, usize),
        wanted: &mut Wanted,
        [means, corrections]: &mut [Entries; 2],
    ) {
        let (mut columns, mut spare) = (Vec::new(), Spare::new(0, 0));
        let members = &mut Pooled::new(gaps.rare_rows)[..];
        for (pattern, rows) in gaps.rare(size) {
            let size = if SIZE > 0 { SIZE } else { pattern.size() };
            let mut unrolled = ([0; SIZE], [[Lanes::ZERO; SIZE]; 2 * TOGETHER]);
            let (columns, (factors, work)) = if SIZE > 0 {
                (&mut unrolled.0[..], unrolled.1.as_flattened_mut().split_at_mut(SIZE * SIZE))
            } else {
                let Needs { listed, factors, work } = self.states.needs(size);
                columns.resize(listed, 0);
                spare.reshape(1, factors + work.max(listed * TOGETHER));
                (&mut columns[..], spare.all_mut().split_at_mut(factors))
            };
            pattern.list(size, columns);
            let (gap, correction) = self.states.factor(simd, (columns, size), factors);
            let rows = collected(rows, members);
            let (tiles, rest) = rows.as_chunks::<TOGETHER>();
            for &tile in tiles {
                self.add_means(simd, gap, tile, work, means);
            }
            for &row in rest {
                self.add_means(simd, gap, [row], work, means);
            }
            match wanted {
                Wanted::Corrections => {
                    rows.iter().for_each(|&row| push(corrections, row, correction));
                }
                Wanted::Uncertainty(weights, sums) => {
                    let mut total = splat(simd, 0.0);
                    for &row in rows {
                        total += Lanes(per_lane(|lane| weights[lane][row / LANES].0[row % LANES]))
                            .load(simd);
                    }
                    self.states.add_covariance((gap, total), work, sums);
                }
            }
        }
    }

    #[inline(always)]
    fn add_means<S: Simd, const N: usize>(
        self,
        simd: S,
        gap: Gap,
        rows: [usize; N],
        work: &mut [Lanes],
        means: &mut Entries,
    ) {
        let pulls = work.as_chunks_mut::<N>().0;
        let is_constant = self.regressors.is_empty();
        if is_constant {
            self.states.pull(
                simd,
                (gap, None),
                pulls,
                #[inline(always)]
                |column| self.residuals::<S, N, false>(simd, rows, column),
            );
        } else {
            self.states.pull(
                simd,
                (gap, None),
                pulls,
                #[inline(always)]
                |column| self.residuals::<S, N, true>(simd, rows, column),
            );
        }
        for (&column, pulls) in gap.missing.iter().zip(&*pulls) {
            let centre = if is_constant { &self.states.coefficients[column] } else { &Lanes::ZERO };
            for at in 0..N {
                let mean = centre.load(simd) - pulls[at].load(simd);
                push(means, column * self.len + rows[at], mean.into());
            }
        }
    }

    /// Several rows skip a missing column. One gives it zeros, as a branch would not be foreseen.
    #[inline(always)]
    fn residuals<S: Simd, const N: usize, const REGRESSES: bool>(
        self,
        simd: S,
        rows: [usize; N],
        column: usize,
    ) -> Option<[Vector<S>; N]> {
        if N > 1 && self.values[column * self.stride + rows[0]].is_nan() {
            return None;
        }
        let (width, mut residuals) = (self.states.width, [splat(simd, 0.0); N]);
        let (centres, slopes) = self.states.coefficients.split_at(width);
        for at in 0..N {
            let value = splat(simd, self.values[column * self.stride + rows[at]]);
            let mut residual = value - centres[column].load(simd);
            let (mut regressor, mut slope) = (rows[at], column);
            while REGRESSES && regressor < self.regressors.len() {
                residual = slopes[slope].load(simd).mul_add(-self.regressors[regressor], residual);
                (regressor, slope) = (regressor + self.len, slope + width);
            }
            residuals[at] = if N > 1 { residual } else { masked(present(value), residual) };
        }
        Some(residuals)
    }
}

/// Following a linked list is slow enough to do only once.
#[inline(always)]
fn collected(rows: impl Iterator<Item = usize>, room: &mut [usize]) -> &[usize] {
    let mut len = 0;
    for row in rows {
        (room[len], len) = (row, len + 1);
    }
    &room[..len]
}
