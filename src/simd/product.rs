//! Matrix products on lanes, tiled so that the sums stay in registers.

use std::ops::Range;

use super::lanes::*;
use super::panel::Panel;
use super::semiring::{Kind, Semiring};

/// A square matrix cut into bands of rows, each stored column by column as [`Self::apply`] reads
/// it.
pub(crate) struct Packed {
    heights: Vec<usize>,
    values: Vec<f64>,
}

impl Packed {
    /// From a row-major matrix of at least two rows, for registers that hold so many lanes.
    pub fn new(matrix: &[f64], size: usize, register_lanes: usize) -> Self {
        let is_one_register = register_lanes == LANES;
        let (mut heights, mut values, mut top) = (Vec::new(), Vec::with_capacity(size * size), 0);
        while top < size {
            // Eight registers of sums hide the latency of a fused multiply-add.
            let height = match size - top {
                16 | 24.. if is_one_register => 16,
                8 | 10.. if is_one_register => 8,
                left @ ..=6 => left,
                7..=9 => 4,
                10 | 13 | 14 | 15 | 19 | 20 => 5,
                _ => 6,
            };
            for column in 0..size {
                values.extend((top..top + height).map(|row| matrix[row * size + column]));
            }
            heights.push(height);
            top += height;
        }
        Self { heights, values }
    }

    /// `out = matrix * x` in every lane. `before` is told each band of rows as its turn comes.
    #[inline(always)]
    pub fn apply<S: Simd, A: Semiring>(
        &self,
        simd: S,
        x: &[A],
        mut out: &mut [A],
        before: impl Fn(Range<usize>),
    ) {
        let (mut values, mut top) = (&self.values[..], 0);
        for &height in &self.heights {
            before(top..top + height);
            top += height;
            let (band, rows);
            ((band, values), (rows, out)) =
                (values.split_at(height * x.len()), out.split_at_mut(height));
            match height {
                2 => apply_band::<S, A, 2>(simd, band, x, rows),
                3 => apply_band::<S, A, 3>(simd, band, x, rows),
                4 => apply_band::<S, A, 4>(simd, band, x, rows),
                5 => apply_band::<S, A, 5>(simd, band, x, rows),
                6 => apply_band::<S, A, 6>(simd, band, x, rows),
                8 => apply_band::<S, A, 8>(simd, band, x, rows),
                _ => apply_band::<S, A, 16>(simd, band, x, rows),
            }
        }
    }
}

/// A function of its own, because inlined among other heights its sums are spilled.
#[inline(never)]
fn apply_band<S: Simd, A: Semiring, const ROWS: usize>(
    simd: S,
    band: &[f64],
    x: &[A],
    out: &mut [A],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let mut sums = [A::ZERO; ROWS];
            // A sum written as `w · 1 + x` has the same bits, and leaves the adders to the maxima.
            let is_fused = A::KIND == Kind::MaxPlus && register_lanes(simd) > 2;
            let one = splat(simd, if is_fused { std::hint::black_box(1.0) } else { 1.0 });
            for (weights, x) in band.as_chunks::<ROWS>().0.iter().zip(x) {
                for row in 0..ROWS {
                    let weight = splat(simd, weights[row]);
                    sums[row] = match is_fused {
                        true => {
                            sums[row].add(simd, A::from_weight(weight.mul_add(one, x.ln(simd))))
                        }
                        false => x.mul_add(simd, A::from_weight(weight), sums[row]),
                    };
                }
            }
            out.copy_from_slice(&sums);
        },
    )
}

/// `out = x * matrix` in one lane, with the vector running across the outputs instead.
///
/// For the semirings that are one [`Lanes`] wide, and at least eight outputs.
#[inline(always)]
pub(crate) fn apply_in_lane<S: Simd, A: Semiring>(
    simd: S,
    matrix: &[f64],
    lane: usize,
    x: &[A],
    out: &mut [A],
) {
    // The last tile overlaps the one before it rather than being short.
    let len = out.len();
    if len >= 4 * LANES {
        for first in (0..len).step_by(4 * LANES) {
            lane_tile::<S, A, 4>(simd, matrix, lane, first.min(len - 4 * LANES), x, out);
        }
    } else {
        for first in (0..len).step_by(LANES) {
            lane_tile::<S, A, 1>(simd, matrix, lane, first.min(len - LANES), x, out);
        }
    }
}

#[inline(always)]
fn lane_tile<S: Simd, A: Semiring, const VECTORS: usize>(
    simd: S,
    matrix: &[f64],
    lane: usize,
    first: usize,
    x: &[A],
    out: &mut [A],
) {
    let mut sums = [A::ZERO; VECTORS];
    for (row, x) in matrix.chunks_exact(out.len()).zip(x) {
        let x = A::from_weight(splat(simd, x.parts(lane).0));
        let weights = row[first..first + VECTORS * LANES].as_chunks().0;
        for tile in 0..VECTORS {
            let weight = A::from_weight(Vector::load_array_ref(simd, &weights[tile]));
            sums[tile] = x.mul_add(simd, weight, sums[tile]);
        }
    }
    let out: &mut [Lanes] = bytemuck::cast_slice_mut(&mut out[first..]);
    for (out, &sum) in out.iter_mut().zip(bytemuck::cast_slice::<A, f64>(&sums)) {
        out.0[lane] = sum;
    }
}

/// Adds to the row-major `out[i][j]` the sum over rows of `a`'s column `i` times `b`'s column `j`.
pub(crate) fn add_cross_products(level: Level, a: &Panel, b: &Panel, out: &mut [f64]) {
    cross_products(level, (a.all(), b.all()), a.chunks(), |pair, sum| out[pair] += sum);
}

/// Gives `put` the sum over rows of each of `a`'s columns times each of `b`'s, with the pair's
/// place in row-major order.
#[inline]
pub(crate) fn cross_products(
    level: Level,
    (a, b): (&[Lanes], &[Lanes]),
    chunks: usize,
    mut put: impl FnMut(usize, f64),
) {
    const HEIGHT: usize = 3;
    const WIDTH: usize = 4;
    /// How much of `b` to keep in the first-level cache while `a` streams past.
    const RESIDENT_CHUNKS: usize = 320;
    let band = (RESIDENT_CHUNKS / chunks).max(1).next_multiple_of(WIDTH);
    let (height, width, len) = (a.len() / chunks, b.len() / chunks, chunks * LANES);
    let (a, b) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
    dispatch!(level, |simd| {
        for start in (0..width).step_by(band) {
            for i in (0..height).step_by(HEIGHT) {
                for j in (start..width.min(start + band)).step_by(WIDTH) {
                    let sides = [(a, i, height), (b, j, width)];
                    match width - j {
                        1 => cross_tile::<_, HEIGHT, 1>(simd, sides, len, &mut put),
                        _ => cross_tile::<_, HEIGHT, WIDTH>(simd, sides, len, &mut put),
                    }
                }
            }
        }
    });
}

/// Each side is its columns of `len` values, the tile's first, and how many there are. A tile at
/// the edge repeats the last column and drops those sums.
#[inline(always)]
fn cross_tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    [(a, top, rows), (b, left, columns)]: [(&[f64], usize, usize); 2],
    len: usize,
    put: &mut impl FnMut(usize, f64),
) {
    let width = S::f64s::LEN;
    let (mut lefts, mut rights) = ([&a[..len]; HEIGHT], [&b[..len]; WIDTH]);
    for i in 0..HEIGHT {
        lefts[i] = &a[(top + i).min(rows - 1) * len..][..len];
    }
    for j in 0..WIDTH {
        rights[j] = &b[(left + j).min(columns - 1) * len..][..len];
    }
    let mut sums = [[S::f64s::splat(simd, 0.0); WIDTH]; HEIGHT];
    for step in 0..len / width {
        let at = step * width;
        for j in 0..WIDTH {
            let right = S::f64s::from_slice(simd, &rights[j][at..at + width]);
            for i in 0..HEIGHT {
                let left = S::f64s::from_slice(simd, &lefts[i][at..at + width]);
                sums[i][j] = left.mul_add(right, sums[i][j]);
            }
        }
    }
    for i in 0..HEIGHT {
        for j in 0..WIDTH {
            if top + i < rows && left + j < columns {
                put((top + i) * columns + left + j, sums[i][j].reduce_sum());
            }
        }
    }
}

/// Adds to `out[i * width + j]`, lane by lane, the sum over steps of `a[i]` times `b[j]`, for two
/// grids by step that are at least two wide.
pub(crate) fn add_lanewise_products(
    level: Level,
    (a, b): (&[Lanes], &[Lanes]),
    width: usize,
    out: &mut [Lanes],
) {
    dispatch!(level, |simd| {
        let mut top = 0;
        while top < width {
            let height = match width - top {
                left @ ..=4 => left,
                5 | 6 | 9 => 3,
                _ => 4,
            };
            let mut left = 0;
            while left < width {
                let tile = ((a, top), (b, left), width);
                left += match (height, matches!(width - left, 2 | 4)) {
                    (2, true) => lanewise_tile::<_, 2, 2>(simd, tile, out),
                    (2, false) => lanewise_tile::<_, 2, 3>(simd, tile, out),
                    (3, true) => lanewise_tile::<_, 3, 2>(simd, tile, out),
                    (3, false) => lanewise_tile::<_, 3, 3>(simd, tile, out),
                    (_, true) => lanewise_tile::<_, 4, 2>(simd, tile, out),
                    (_, false) => lanewise_tile::<_, 4, 3>(simd, tile, out),
                };
            }
            top += height;
        }
    });
}

/// A grid, and the first of its columns that a tile covers.
type Side<'a> = (&'a [Lanes], usize);

/// A register's worth of lanes at a time, so that all the sums fit. Returns its width.
#[inline(always)]
fn lanewise_tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    ((a, top), (b, left), width): (Side, Side, usize),
    out: &mut [Lanes],
) -> usize {
    let out = &mut out[top * width + left..][..(HEIGHT - 1) * width + WIDTH];
    for part in 0..LANES / S::f64s::LEN {
        let lanes = part * S::f64s::LEN..(part + 1) * S::f64s::LEN;
        let mut sums = [[S::f64s::splat(simd, 0.0); WIDTH]; HEIGHT];
        for (a, b) in a.chunks_exact(width).zip(b.chunks_exact(width)) {
            let (a, b) = (&a[top..top + HEIGHT], &b[left..left + WIDTH]);
            for i in 0..HEIGHT {
                let a = S::f64s::from_slice(simd, &a[i].0[lanes.clone()]);
                for j in 0..WIDTH {
                    let b = S::f64s::from_slice(simd, &b[j].0[lanes.clone()]);
                    sums[i][j] = a.mul_add(b, sums[i][j]);
                }
            }
        }
        for i in 0..HEIGHT {
            for j in 0..WIDTH {
                let out = &mut out[i * width + j].0[lanes.clone()];
                (S::f64s::from_slice(simd, out) + sums[i][j]).store_slice(out);
            }
        }
    }
    WIDTH
}

/// The sum over all rows of one column.
#[inline(always)]
pub(crate) fn column_sum<S: Simd>(simd: S, column: &[Lanes]) -> f64 {
    sum_of(simd, column).reduce_sum()
}

/// The sum in each lane.
#[inline(always)]
pub(crate) fn sum_of<S: Simd>(simd: S, column: &[Lanes]) -> Vector<S> {
    let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
    let (pairs, last) = column.as_chunks();
    for [first, second] in pairs {
        (even, odd) = (even + first.load(simd), odd + second.load(simd));
    }
    for chunk in last {
        even += chunk.load(simd);
    }
    even + odd
}
