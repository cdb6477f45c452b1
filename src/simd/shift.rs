//! Takes `exp` of columns of logs, after shifting each row so that nothing overflows.

use super::elementary::{begin_exp, finish_exp, ln};
use super::grid::Order;
use super::lanes::*;
use super::spare::Pooled;

/// The most that a log may be above its shift. `exp` of it is under 2^185.
const LARGEST_SHIFTED: f64 = 128.0;

/// The chunks whose `exp` is begun before any is finished.
const STRETCH: usize = 24;

/// Chunks that are worked on together, so that they hide each other's latency.
const TILE: usize = 4;

/// Writes each row's largest log. It is finite, so that subtracting it never gives NaN.
#[inline(always)]
fn find_peaks<S: Simd>(simd: S, columns: &[Lanes], peaks: &mut [Lanes]) {
    let chunks = peaks.len();
    let (tiles, rest) = peaks.as_chunks_mut::<TILE>();
    for (tile, peaks) in tiles.iter_mut().enumerate() {
        *peaks = largest(simd, columns, tile * TILE, chunks);
    }
    for (chunk, peak) in (tiles.len() * TILE..).zip(rest) {
        [*peak] = largest(simd, columns, chunk, chunks);
    }
}

#[inline(always)]
fn largest<S: Simd, const N: usize>(
    simd: S,
    columns: &[Lanes],
    mut first: usize,
    stride: usize,
) -> [Lanes; N] {
    let mut best = [Lanes::splat(f64::MIN); N];
    while let Some(logs) = columns.get(first..first + N) {
        for at in 0..N {
            best[at] = best[at].load(simd).max(logs[at].load(simd)).into();
        }
        first += stride;
    }
    best
}

/// Moves each row's largest log out of `columns` and into `peaks`.
#[inline(always)]
pub(crate) fn subtract_peak<S: Simd>(simd: S, columns: &mut [Lanes], peaks: &mut [Lanes]) {
    find_peaks(simd, columns, peaks);
    for column in columns.chunks_exact_mut(peaks.len()) {
        for (log, peak) in column.iter_mut().zip(&*peaks) {
            log.add(-peak.load(simd));
        }
    }
}

/// Like [`subtract_peak`], and then takes `exp` of what is left, in place.
#[inline(always)]
pub(crate) fn exp_below_peak<S: Simd>(simd: S, columns: &mut [Lanes], peaks: &mut [Lanes]) {
    find_peaks(simd, columns, peaks);
    let halves = &mut Pooled::new(STRETCH)[..];
    for column in columns.chunks_exact_mut(peaks.len()) {
        for (logs, peaks) in column.chunks_mut(STRETCH).zip(peaks.chunks(STRETCH)) {
            begin_exps(simd, logs, peaks, halves);
            finish_exps(simd, &halves[..logs.len()], logs, 1);
        }
    }
}

/// Writes into a grid by step the `exp` of each row less its entry in `shifts`. That is the row's
/// first log, which saves an `exp`, unless another is far above it. Then it is the largest.
#[inline(always)]
pub(crate) fn shifted_exp<S: Simd>(
    simd: S,
    columns: &[Lanes],
    shifts: &mut [Lanes],
    grid: &mut [Lanes],
) {
    let (first, rest) = columns.split_at(shifts.len());
    let width = columns.len() / shifts.len();
    // With no other log to be far from, a first one of minus infinity would go unnoticed.
    if width > 1 && exp_into(simd, rest, first, (&mut grid[1..], width)) {
        grid.chunks_exact_mut(width).for_each(|row| row[0] = Lanes::splat(1.0));
        shifts.copy_from_slice(first);
    } else {
        find_peaks(simd, columns, shifts);
        exp_into(simd, columns, shifts, (grid, width));
    }
}

/// Writes the `exp` of columns less the `shifts` into a grid whose steps are `width` apart. Gives
/// up at a log that is too far above its shift.
#[inline(always)]
fn exp_into<S: Simd>(
    simd: S,
    columns: &[Lanes],
    shifts: &[Lanes],
    (grid, width): (&mut [Lanes], usize),
) -> bool {
    let stretch = Order::by_step(width).steps_at_once(STRETCH);
    let halves = &mut Pooled::new(STRETCH)[..];
    for (first, own_shifts) in (0..).step_by(stretch).zip(shifts.chunks(stretch)) {
        for (column, logs) in columns.chunks_exact(shifts.len()).enumerate() {
            if !begin_exps(simd, &logs[first..], own_shifts, halves) {
                return false;
            }
            finish_exps(
                simd,
                &halves[..own_shifts.len()],
                &mut grid[first * width + column..],
                width,
            );
        }
    }
    true
}

/// Says whether no log is too far above its shift.
#[inline(always)]
fn begin_exps<S: Simd>(
    simd: S,
    logs: &[Lanes],
    shifts: &[Lanes],
    halves: &mut [[Lanes; 2]],
) -> bool {
    let mut is_near = Mask::splat(simd, true);
    for ((log, shift), halves) in logs.iter().zip(shifts).zip(halves) {
        let shifted = log.load(simd) - shift.load(simd);
        is_near &= shifted.simd_le(LARGEST_SHIFTED);
        let (remainder, power) = begin_exp(shifted);
        *halves = [remainder.into(), power.into()];
    }
    is_near.all_true()
}

#[inline(always)]
fn finish_exps<S: Simd>(simd: S, halves: &[[Lanes; 2]], out: &mut [Lanes], apart: usize) {
    for (at, [remainder, power]) in halves.iter().enumerate() {
        out[at * apart] = finish_exp((remainder.load(simd), power.load(simd))).into();
    }
}

/// Turns `columns` of logs into shares that sum to one in each row, and returns in `log_totals`
/// the log of what they summed to.
#[inline(always)]
pub(crate) fn softmax<S: Simd>(simd: S, columns: &mut [Lanes], log_totals: &mut [Lanes]) {
    exp_below_peak(simd, columns, log_totals);
    let chunks = log_totals.len();
    for chunk in 0..chunks {
        let mut total = splat(simd, 0.0);
        for column in columns.chunks_exact(chunks) {
            total += column[chunk].load(simd);
        }
        log_totals[chunk].add(ln(total));
        let scale = total.max(1.0).recip();
        for column in columns.chunks_exact_mut(chunks) {
            column[chunk] = (column[chunk].load(simd) * scale).into();
        }
    }
}
