//! Weighted first and second moments of several columns about given centres.

use super::add_to;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;
use crate::simd::spare::Spare;

/// A column of values, and the centre to measure them from.
pub(crate) type Centred<'a> = (&'a [f64], f64);

/// Adds to the row-major `out` the lower triangle of the weighted products of `[1, columns]`.
pub(crate) fn add_moments(level: Level, columns: &[Centred], weights: &[Lanes], out: &mut [f64]) {
    out[0] += dispatch!(level, |simd| column_sum(simd, weights));
    let weights: &[f64] = bytemuck::cast_slice(weights);
    let mut weighted = Spare::new(3, weights.len() / LANES);
    let weighted: &mut [f64] = bytemuck::cast_slice_mut(weighted.all_mut());
    let subtracts = columns.iter().any(|&(_, centre)| centre != 0.0);
    for (top, height) in bands(columns.len()) {
        let add = with_constant!(HEIGHT = height, [1, 2; 3], {
            if subtracts { add_band::<HEIGHT, true> } else { add_band::<HEIGHT, false> }
        });
        add(level, (columns, top), weights, weighted, out);
    }
}

/// The first column and the size of each band: three, or two where that avoids a band of one.
fn bands(columns: usize) -> impl Iterator<Item = (usize, usize)> {
    let size = move |first: usize| if columns - first == 4 { 2 } else { 3.min(columns - first) };
    let firsts = std::iter::successors(Some(0), move |&first| Some(first + size(first)));
    firsts.take_while(move |&first| first < columns).map(move |first| (first, size(first)))
}

/// The products of `HEIGHT` columns from `top` on with themselves and with all earlier ones.
fn add_band<const HEIGHT: usize, const SUBTRACTS: bool>(
    level: Level,
    (columns, top): (&[Centred], usize),
    weights: &[f64],
    weighted: &mut [f64],
    out: &mut [f64],
) {
    let terms = 1 + columns.len();
    let own: [_; HEIGHT] = std::array::from_fn(|at| columns[top + at]);
    let weighted = &mut weighted[..HEIGHT * weights.len()];
    let (firsts, seconds) =
        dispatch!(level, |simd| weigh::<_, HEIGHT, SUBTRACTS>(simd, own, weights, weighted));
    let out = &mut out[(1 + top) * terms..];
    for i in 0..HEIGHT {
        out[i * terms] += firsts[i];
        add_to(&mut out[i * terms + 1 + top..], &seconds[i][..=i]);
    }
    for (left, width) in bands(columns.len()).take_while(|&(left, _)| left < top) {
        let (columns, out) = (&columns[left..], (&mut out[1 + left..], terms));
        with_constant!(WIDTH = width, [2; 3], {
            dispatch!(level, |simd| {
                add_tile::<_, HEIGHT, WIDTH, SUBTRACTS>(simd, weighted, columns, out)
            })
        });
    }
}

/// Writes the columns' offsets times the weights, a register of each in turn. Returns the sums of
/// those, and the lower triangle of the columns' own products.
#[inline(always)]
fn weigh<S: Simd, const N: usize, const SUBTRACTS: bool>(
    simd: S,
    columns: [Centred; N],
    weights: &[f64],
    weighted: &mut [f64],
) -> ([f64; N], [[f64; N]; N]) {
    let (width, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let (mut sums, mut values) = ([zero; N], [weights; N]);
    let mut squares = [[zero; N]; N];
    for i in 0..N {
        values[i] = &columns[i].0[..weights.len()];
    }
    for (step, weighted) in (0..weights.len() / width).zip(weighted.chunks_exact_mut(N * width)) {
        let weight = S::f64s::from_slice(simd, &weights[step * width..][..width]);
        let mut offsets = [zero; N];
        for i in 0..N {
            let value = S::f64s::from_slice(simd, &values[i][step * width..][..width]);
            offsets[i] = if SUBTRACTS { value - columns[i].1 } else { value };
            let product = offsets[i] * weight;
            product.store_slice(&mut weighted[i * width..][..width]);
            sums[i] += product;
            for j in 0..=i {
                squares[i][j] = product.mul_add(offsets[j], squares[i][j]);
            }
        }
    }
    let (mut firsts, mut seconds) = ([0.0; N], [[0.0; N]; N]);
    for i in 0..N {
        firsts[i] = sums[i].reduce_sum();
        for j in 0..=i {
            seconds[i][j] = squares[i][j].reduce_sum();
        }
    }
    (firsts, seconds)
}

#[inline(always)]
fn add_tile<S: Simd, const HEIGHT: usize, const WIDTH: usize, const SUBTRACTS: bool>(
    simd: S,
    weighted: &[f64],
    columns: &[Centred],
    (out, stride): (&mut [f64], usize),
) {
    let (width, len) = (S::f64s::LEN, weighted.len() / HEIGHT);
    let (mut values, mut centres) = ([&weighted[..len]; WIDTH], [0.0; WIDTH]);
    for j in 0..WIDTH {
        (values[j], centres[j]) = (&columns[j].0[..len], columns[j].1);
    }
    // A small tile takes two steps at once, to have enough sums in flight.
    let (mut sums, turns) = (
        [[[S::f64s::splat(simd, 0.0); WIDTH]; HEIGHT]; 2],
        1 + usize::from(HEIGHT * WIDTH <= 4 && width < LANES),
    );
    let span = turns * width;
    for (step, weighted) in (0..len / span).zip(weighted.chunks_exact(HEIGHT * span)) {
        for turn in 0..turns {
            for j in 0..WIDTH {
                let right = &values[j][step * span..][..span][turn * width..][..width];
                let right = S::f64s::from_slice(simd, right);
                let right = if SUBTRACTS { right - centres[j] } else { right };
                for i in 0..HEIGHT {
                    let left = S::f64s::from_slice(
                        simd,
                        &weighted[(turn * HEIGHT + i) * width..][..width],
                    );
                    sums[turn][i][j] = left.mul_add(right, sums[turn][i][j]);
                }
            }
        }
    }
    for i in 0..HEIGHT {
        let row = &mut out[i * stride..][..WIDTH];
        for j in 0..WIDTH {
            row[j] +=
                if turns == 2 { sums[0][i][j] + sums[1][i][j] } else { sums[0][i][j] }.reduce_sum();
        }
    }
}
