//! Vector `exp` and `ln`, good to about one unit in the last place.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::lanes::*;

/// `LN_2_HIGH` has 32 significant bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: f64 = 1023.0;

/// Adding this rounds to a whole number and leaves it, biased, in the low bits.
const BIASED_SHIFT: f64 = 1.5 * INTEGER_SHIFT + EXPONENT_BIAS;

/// Lifts every subnormal number into the normal range.
const SUBNORMAL_LIFT: f64 = 64.0;

/// Evaluates a polynomial whose coefficients run from the highest power down.
///
/// Terms are paired first, which halves the chain of multiply-adds that each wait for the last.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(x: Vector<S>, terms: [f64; N]) -> Vector<S> {
    let square = x * x;
    let mut sum = if N % 2 == 1 { splat(x.simd, terms[0]) } else { x.mul_add(terms[0], terms[1]) };
    for pair in 0..(N - 1) / 2 {
        let at = 2 - N % 2 + 2 * pair;
        sum = sum.mul_add(square, x.mul_add(terms[at], terms[at + 1]));
    }
    sum
}

/// `2^n` for a whole `n` up to 1023. An `n` of -1023 gives zero.
#[inline(always)]
pub(crate) fn power_of_two<S: Simd>(n: Vector<S>) -> Vector<S> {
    Vector::from_bits((n + BIASED_SHIFT).to_bits() << MANTISSA_BITS)
}

/// `x - n * ln 2`, without cancellation.
#[inline(always)]
fn remainder<S: Simd>(x: Vector<S>, n: Vector<S>) -> Vector<S> {
    n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x))
}

/// A Chebyshev fit of `exp` within `ln 2 / 2` of zero.
const EXP_TERMS: [f64; 12] = [
    2.510_038_549_551_032e-8,
    2.762_008_844_540_974_6e-7,
    2.755_726_845_999_706_4e-6,
    2.480_152_129_595_437_6e-5,
    1.984_126_986_305_361_8e-4,
    1.388_888_891_721_371_7e-3,
    8.333_333_333_330_062e-3,
    4.166_666_666_662_413e-2,
    0.166_666_666_666_666_69,
    0.500_000_000_000_000_1,
    1.0,
    1.0,
];

/// `e^x` for `x` up to 709. Results below the normal range are zero.
#[inline(always)]
pub(crate) fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    finish_exp(begin_exp(x))
}

/// The first half of [`exp`]: a remainder and a power of two. A long loop runs faster as two, one
/// for each half, since fewer operations then wait on each other.
#[inline(always)]
pub(crate) fn begin_exp<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let x = x.max(-EXPONENT_BIAS * LN_2);
    let shifted = x.mul_add(LOG2_E, BIASED_SHIFT);
    (remainder(x, shifted - BIASED_SHIFT), Vector::from_bits(shifted.to_bits() << MANTISSA_BITS))
}

#[inline(always)]
pub(crate) fn finish_exp<S: Simd>((remainder, power): (Vector<S>, Vector<S>)) -> Vector<S> {
    polynomial(remainder, EXP_TERMS) * power
}

/// `e^x` as a mantissa and a power of two, for any finite `x`.
#[inline(always)]
pub(crate) fn exp_parts<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let exponent = (x * LOG2_E).round_ties_even();
    // Past 2^53 the remainder is all rounding error, and must only stay small.
    (polynomial(remainder(x, exponent).max(-0.5).min(0.5), EXP_TERMS), exponent)
}

/// Splits a positive normal number into a mantissa in `[1, 2)` and a power of two.
#[inline(always)]
pub(crate) fn split_normal<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let bits = x.to_bits();
    let mantissa = Vector::from_bits(bits & ((1 << MANTISSA_BITS) - 1) | 1f64.to_bits());
    let exponent = Vector::from_bits(bits >> MANTISSA_BITS | INTEGER_SHIFT.to_bits());
    (mantissa, exponent - (INTEGER_SHIFT + EXPONENT_BIAS))
}

/// Like [`split_normal`], for subnormal numbers too.
#[inline(always)]
pub(crate) fn split<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let lift = masked(x.simd_lt(f64::MIN_POSITIVE), splat(x.simd, SUBNORMAL_LIFT));
    let (mantissa, exponent) = split_normal(x * power_of_two(lift));
    (mantissa, exponent - lift)
}

/// `ln(mantissa * 2^exponent)` for a mantissa in `[1, 2)`.
#[inline(always)]
pub(crate) fn ln_parts<S: Simd>((mantissa, exponent): (Vector<S>, Vector<S>)) -> Vector<S> {
    /// A Chebyshev fit of `(2 atanh(f) / f - 2) / f²` in powers of `f²`.
    const TERMS: [f64; 7] = [
        0.146_170_375_487_916_5,
        0.153_316_740_301_678_6,
        0.181_828_905_566_956_02,
        0.222_222_111_151_441_6,
        0.285_714_286_260_958_9,
        0.399_999_999_998_992_4,
        0.666_666_666_666_667,
    ];
    let halve = masked(mantissa.simd_gt(SQRT_2), splat(mantissa.simd, 1.0));
    let (centre, exponent) = (halve + 1.0, exponent + halve);
    let f = (mantissa - centre) / (mantissa + centre);
    let square = f * f;
    let tail = (f * square).mul_add(polynomial(square, TERMS), exponent * LN_2_LOW);
    exponent.mul_add(LN_2_HIGH, f.mul_add(2.0, tail))
}

/// `ln x` for a finite `x`, and minus infinity unless `x` is positive.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.simd_gt(0.0).select(ln_parts(split(x)), splat(x.simd, f64::NEG_INFINITY))
}

/// The [`ln`] of each value, with the bits that the kernels would give it.
pub(crate) fn ln_all(values: &[f64]) -> Vec<f64> {
    let mut logs = values.to_vec();
    logs.resize(values.len().next_multiple_of(LANES), 1.0);
    dispatch!(Level::new(), |simd| {
        for chunk in logs.as_chunks_mut().0 {
            *chunk = ln(Vector::load_array_ref(simd, chunk)).to_array();
        }
    });
    logs.truncate(values.len());
    logs
}

/// Replaces logs by their [`exp`].
pub(crate) fn exp_all(level: Level, logs: &mut [Lanes]) {
    dispatch!(level, |simd| for log in logs {
        *log = exp(log.load(simd)).into();
    });
}

/// `ln(1 + x)`, accurate for small `x`.
#[inline(always)]
pub(crate) fn ln_1p<S: Simd>(x: Vector<S>) -> Vector<S> {
    let sum = x + 1.0;
    ln(sum) + (x - (sum - 1.0)) / sum
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() <= 5e-16 * expected.abs(), "{found} vs {expected}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn agree_with_the_standard_library(x in -708.0..709.0f64, small in -0.9..2.0f64) {
            for (_, level) in available_levels() {
                assert_close(dispatch!(level, |s| exp(splat(s, x))[0]), x.exp());
                assert_close(dispatch!(level, |s| ln(splat(s, x.exp()))[0]), x.exp().ln());
                assert_close(dispatch!(level, |s| ln_1p(splat(s, small))[0]), small.ln_1p());
            }
        }
    }

    #[test]
    fn handle_the_ends_of_the_range() {
        for (_, level) in available_levels() {
            dispatch!(level, |s| {
                assert_eq!(exp(splat(s, f64::NEG_INFINITY))[0], 0.0);
                assert_eq!(exp(splat(s, 0.0))[0], 1.0);
                assert_eq!(ln(splat(s, 0.0))[0], f64::NEG_INFINITY);
                assert_eq!(ln(splat(s, 1.0))[0], 0.0);
                assert_close(ln(splat(s, 5e-324))[0], 5e-324f64.ln());
            });
        }
    }
}
