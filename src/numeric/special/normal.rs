//! The standard normal's tails and quantile on lanes, with their relative accuracy however far out.
//!
//! Each rests on a ratio of polynomials that was fitted, in high precision, to a relative error
//! under 1e-16. No coefficient is negative, so nothing cancels.

use std::f64::consts::LN_2;

use crate::simd::elementary::{begin_exp, finish_exp, ln_parts, polynomial, split_normal};
use crate::simd::lanes::*;

/// The probability at or below each value, and above it.
type TailsLanes<S> = [Vector<S>; 2];

/// No float is as small as the tail beyond this.
const FURTHEST: f64 = 38.6;

/// `P(Z > z) exp(z² / 2)`, from zero to [`FURTHEST`].
const MILLS: ([f64; 10], [f64; 11]) = (
    [
        1.379_331_391_326_849e-6,
        3.711_426_598_698_374e-5,
        4.889_042_402_525_097e-4,
        4.079_008_781_238_731e-3,
        0.023_574_563_642_417_792,
        0.097_544_631_284_412_28,
        0.288_991_976_414_891_55,
        0.593_574_932_309_008_6,
        0.774_552_920_901_559_2,
        0.5,
    ],
    [
        3.457_471_065_596_473e-6,
        9.303_166_851_298_157e-5,
        1.228_958_663_471_721e-3,
        0.010_317_590_400_693_707,
        0.060_311_254_469_214_34,
        0.254_546_614_364_812_6,
        0.781_071_946_074_155_5,
        1.712_857_035_583_207_1,
        2.559_777_271_210_134_8,
        2.346_990_402_605_974_2,
        1.0,
    ],
);

/// `z / -ln 2p` in powers of `√(-ln p) - 0.75`, for any normal float `p = P(Z > z)` up to a half.
const QUANTILE: ([f64; 12], [f64; 13]) = (
    [
        1.107_971_819_710_270_7e-8,
        2.479_668_964_032_102_4e-6,
        1.654_648_164_059_478_5e-4,
        4.658_634_128_782_619e-3,
        0.064_983_699_052_753_5,
        0.498_109_572_682_062_1,
        2.261_835_902_845_773_7,
        6.346_454_898_582_89,
        10.981_960_723_293_591,
        11.195_454_446_656_19,
        6.080_528_329_037_206,
        1.345_771_718_048_882_4,
    ],
    [
        7.834_534_807_422_202e-9,
        1.759_276_014_229_407_3e-6,
        1.183_404_401_604_370_5e-4,
        3.385_917_263_711_860_5e-3,
        0.048_630_198_702_204_12,
        0.391_269_800_256_930_26,
        1.912_577_799_592_383,
        5.969_642_857_167_988,
        12.076_500_309_826_896,
        15.619_084_331_407_679,
        12.357_317_554_115_35,
        5.411_560_631_097_983,
        1.0,
    ],
);

/// The tails at `z`, or anything for NaN.
#[inline(always)]
pub(crate) fn normal_tails_lanes<S: Simd>(z: Vector<S>) -> TailsLanes<S> {
    let size = z.abs().min(FURTHEST);
    // The square of 26 bits is exact. Rounding `z²` would cost the far tail three digits.
    let high = Vector::from_bits(size.to_bits() & (u64::MAX << 27));
    let (remainder, power) = begin_exp(high * high * -0.5);
    let bell = finish_exp((((high - size) * 0.5).mul_add(size + high, remainder), power));
    let outer = bell * (polynomial(size, MILLS.0) / polynomial(size, MILLS.1));
    let (inner, is_low) = (splat(z.simd, 1.0) - outer, z.simd_lt(0.0));
    [is_low.select(outer, inner), is_low.select(inner, outer)]
}

/// The values that have these tails, or NaN where they are.
#[inline(always)]
pub(crate) fn normal_quantile<S: Simd>([below, above]: TailsLanes<S>) -> Vector<S> {
    let smaller = below.min(above).max(f64::MIN_POSITIVE);
    let log = -ln_parts(split_normal(smaller + smaller));
    let root = (log + LN_2).sqrt() - 0.75;
    let size = log * (polynomial(root, QUANTILE.0) / polynomial(root, QUANTILE.1));
    present(below + above).select(size.copysign(below - above), splat(below.simd, f64::NAN))
}
