//! Convolutions in each lane with one side eight long, so that its values or sums stay in registers.

use super::lanes::*;

/// The length of the short side.
pub(crate) const TAPS: usize = 8;

pub(crate) type Taps = [Lanes; TAPS];

/// A register's worth of the lanes.
#[inline(always)]
fn part<S: Simd>(simd: S, lanes: &Lanes, at: usize) -> S::f64s {
    S::f64s::from_slice(simd, &lanes.0[at * S::f64s::LEN..][..S::f64s::LEN])
}

#[inline(always)]
fn store<S: Simd>(value: S::f64s, lanes: &mut Lanes, at: usize) {
    value.store_slice(&mut lanes.0[at * S::f64s::LEN..][..S::f64s::LEN]);
}

#[inline(always)]
fn parts<S: Simd>(simd: S, taps: &Taps, at: usize) -> [S::f64s; TAPS] {
    let mut parts = [S::f64s::splat(simd, 0.0); TAPS];
    for tap in 0..TAPS {
        parts[tap] = part(simd, &taps[tap], at);
    }
    parts
}

/// `out[t] = Σ_d values[d] · table[d + t]`.
#[inline(always)]
pub(crate) fn correlate<S: Simd>(simd: S, values: &[Lanes], table: &[f64]) -> Taps {
    let mut out = [Lanes::ZERO; TAPS];
    for at in 0..LANES / S::f64s::LEN {
        let mut sums = [S::f64s::splat(simd, 0.0); TAPS];
        for (value, table) in values.iter().zip(table.windows(TAPS)) {
            let value = part(simd, value, at);
            for tap in 0..TAPS {
                sums[tap] = value.mul_add(table[tap], sums[tap]);
            }
        }
        for tap in 0..TAPS {
            store::<S>(sums[tap], &mut out[tap], at);
        }
    }
    out
}

/// `out[d] += Σ_t taps[t] · table[d + t]`.
#[inline(always)]
pub(crate) fn add_correlation<S: Simd>(simd: S, taps: &Taps, table: &[f64], out: &mut [Lanes]) {
    for at in 0..LANES / S::f64s::LEN {
        let taps = parts(simd, taps, at);
        for (out, table) in out.iter_mut().zip(table.windows(TAPS)) {
            let mut sum = part(simd, out, at);
            for tap in 0..TAPS {
                sum = taps[tap].mul_add(table[tap], sum);
            }
            store::<S>(sum, out, at);
        }
    }
}

/// `out[d + t] += values[d] · taps[t]`, for every `d` and `t`.
#[inline(always)]
pub(crate) fn add_convolution<S: Simd>(simd: S, values: &[Lanes], taps: &Taps, out: &mut [Lanes]) {
    let (out, beyond) = out.split_at_mut(values.len());
    for at in 0..LANES / S::f64s::LEN {
        let taps = parts(simd, taps, at);
        // What the values so far add to the next outputs. The last stays zero.
        let mut ahead = [S::f64s::splat(simd, 0.0); TAPS];
        for (value, out) in values.iter().zip(&mut *out) {
            let value = part(simd, value, at);
            store::<S>(value.mul_add(taps[0], ahead[0]) + part(simd, out, at), out, at);
            for tap in 1..TAPS {
                ahead[tap - 1] = value.mul_add(taps[tap], ahead[tap]);
            }
        }
        for (out, sum) in beyond.iter_mut().zip(ahead) {
            store::<S>(sum + part(simd, out, at), out, at);
        }
    }
}
