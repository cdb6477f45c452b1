//! The three ways to add and multiply probabilities. The recursions are generic over them.

use bytemuck::{Pod, Zeroable};
use fearless_simd::u64x8;

use super::elementary::{exp, exp_parts, ln_parts, power_of_two, split, split_normal};
use super::lanes::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Scaled,
    Extended,
    MaxPlus,
}

/// Eight probabilities, one to a lane.
pub(crate) trait Semiring: Pod + Send + Sync {
    const KIND: Kind;
    const ZERO: Self;
    const ONE: Self;

    /// From a probability, or in [`MaxPlus`] from its log.
    fn from_weight<S: Simd>(weight: Vector<S>) -> Self;
    fn from_log<S: Simd>(log: Vector<S>) -> Self;

    fn add<S: Simd>(self, simd: S, other: Self) -> Self;
    fn mul<S: Simd>(self, simd: S, other: Self) -> Self;

    /// `self * factor + addend`.
    #[inline(always)]
    fn mul_add<S: Simd>(self, simd: S, factor: Self, addend: Self) -> Self {
        self.mul(simd, factor).add(simd, addend)
    }

    /// The sum of one value or more.
    #[inline(always)]
    fn sum<S: Simd>(simd: S, values: &[Self]) -> Self {
        let mut sum = values[0];
        // In pairs, which halves the chain of sums that each wait for the last.
        let (pairs, last) = values[1..].as_chunks();
        for &[first, second] in pairs {
            sum = sum.add(simd, first.add(simd, second));
        }
        for &value in last {
            sum = sum.add(simd, value);
        }
        sum
    }

    /// A quicker [`Self::sum`] that is good only for its [`Self::rough_recip`].
    #[inline(always)]
    fn rough_sum<S: Simd>(simd: S, values: &[Self]) -> Self {
        Self::sum(simd, values)
    }

    /// `1 / self`. Where the semiring can hold an impossible row, zero times this is zero.
    fn recip<S: Simd>(self, simd: S) -> Self;

    /// A quicker [`Self::recip`] that may be a few times too large.
    #[inline(always)]
    fn rough_recip<S: Simd>(self, simd: S) -> Self {
        self.recip(simd)
    }

    /// The product of a positive `self` and its [`Self::rough_recip`].
    #[inline(always)]
    fn leftover<S: Simd>(self, _simd: S) -> Self {
        Self::ONE
    }

    /// The power of two that [`Self::rough_recip`] takes out, in the semirings that sum.
    #[inline(always)]
    fn exponent<S: Simd>(self, simd: S) -> Vector<S> {
        splat(simd, 0.0)
    }

    /// The same value in canonical form. A recursion must call it every eight steps.
    #[inline(always)]
    fn tidy<S: Simd>(self, _simd: S) -> Self {
        self
    }

    fn select<S: Simd>(mask: Mask<S>, yes: Self, no: Self) -> Self;

    /// The value as an ordinary number.
    fn plain<S: Simd>(self, simd: S) -> Vector<S>;
    fn ln<S: Simd>(self, simd: S) -> Vector<S>;

    /// One lane without loss, as a mantissa (the log in [`MaxPlus`]) and a power of two.
    fn parts(&self, lane: usize) -> (f64, f64);

    /// The same number in every lane, from its [`Self::parts`].
    fn from_parts(parts: (f64, f64)) -> Self;

    /// One lane of a sum as an ordinary number.
    fn plain_lane(&self, lane: usize) -> f64 {
        let (mantissa, exponent) = self.parts(lane);
        mantissa * exponent.exp2()
    }

    /// From one probability per lane.
    #[inline(always)]
    fn from_probability<S: Simd>(probability: Vector<S>) -> Self {
        match Self::KIND {
            Kind::MaxPlus => Self::from_weight(super::elementary::ln(probability)),
            _ => Self::from_weight(probability),
        }
    }
}

/// Ordinary numbers, rescaled at each row. Fast, but a small one can underflow unnoticed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Scaled(Lanes);

impl Scaled {
    /// 2^-770. While every state keeps this much mass, whatever underflowed is below rounding, even
    /// after a density of up to 2^185.
    pub const SAFE: f64 = f64::from_bits((1023 - 770) << 52);
}

impl Semiring for Scaled {
    const KIND: Kind = Kind::Scaled;
    const ZERO: Self = Self(Lanes::ZERO);
    const ONE: Self = Self(Lanes::splat(1.0));

    #[inline(always)]
    fn from_weight<S: Simd>(weight: Vector<S>) -> Self {
        Self(weight.into())
    }

    #[inline(always)]
    fn from_log<S: Simd>(log: Vector<S>) -> Self {
        Self(exp(log).into())
    }

    #[inline(always)]
    fn add<S: Simd>(self, simd: S, other: Self) -> Self {
        Self((self.0.load(simd) + other.0.load(simd)).into())
    }

    #[inline(always)]
    fn mul<S: Simd>(self, simd: S, other: Self) -> Self {
        Self((self.0.load(simd) * other.0.load(simd)).into())
    }

    #[inline(always)]
    fn mul_add<S: Simd>(self, simd: S, factor: Self, addend: Self) -> Self {
        Self(self.0.load(simd).mul_add(factor.0.load(simd), addend.0.load(simd)).into())
    }

    #[inline(always)]
    fn recip<S: Simd>(self, simd: S) -> Self {
        Self(self.0.load(simd).recip().into())
    }

    /// A power of two, which takes no division and adds no rounding.
    #[inline(always)]
    fn rough_recip<S: Simd>(self, simd: S) -> Self {
        let power = self.0.load(simd).to_bits() & f64::INFINITY.to_bits();
        Self(Vector::from_bits(u64x8::splat(simd, 2 * 1f64.to_bits()) - power).into())
    }

    #[inline(always)]
    fn leftover<S: Simd>(self, simd: S) -> Self {
        Self(split_normal(self.0.load(simd)).0.into())
    }

    #[inline(always)]
    fn exponent<S: Simd>(self, simd: S) -> Vector<S> {
        split_normal(self.0.load(simd)).1
    }

    #[inline(always)]
    fn select<S: Simd>(mask: Mask<S>, yes: Self, no: Self) -> Self {
        Self(select_lanes(mask, yes.0, no.0))
    }

    #[inline(always)]
    fn plain<S: Simd>(self, simd: S) -> Vector<S> {
        self.0.load(simd)
    }

    /// Only for values that passed the [`Self::SAFE`] test.
    #[inline(always)]
    fn ln<S: Simd>(self, simd: S) -> Vector<S> {
        ln_parts(split_normal(self.0.load(simd)))
    }

    fn parts(&self, lane: usize) -> (f64, f64) {
        (self.0.0[lane], 0.0)
    }

    fn from_parts((mantissa, exponent): (f64, f64)) -> Self {
        Self(Lanes::splat(mantissa * exponent.exp2()))
    }
}

/// A mantissa and an exponent of its own for every number, so nothing underflows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Extended {
    mantissa: Lanes,
    exponent: Lanes,
}

impl Extended {
    /// The exponent of zero: below any other, yet finite after the few sums between tidyings.
    const NOTHING: f64 = -1e306;

    /// A term this many bits below another adds nothing to it, even if their mantissas have drifted.
    const NEGLIGIBLE: f64 = -400.0;

    /// The mantissa must be zero or a normal number.
    #[inline(always)]
    pub fn new<S: Simd>(mantissa: Vector<S>, exponent: Vector<S>) -> Self {
        Self { mantissa: mantissa.into(), exponent: exponent.into() }
    }

    #[inline(always)]
    fn or_zero<S: Simd>(positive: Mask<S>, (mantissa, exponent): (Vector<S>, Vector<S>)) -> Self {
        let nothing = splat(exponent.simd, Self::NOTHING);
        Self::new(masked(positive, mantissa), positive.select(exponent, nothing).max(nothing))
    }
}

impl Semiring for Extended {
    const KIND: Kind = Kind::Extended;
    const ZERO: Self = Self { mantissa: Lanes::ZERO, exponent: Lanes::splat(Self::NOTHING) };
    const ONE: Self = Self { mantissa: Lanes::splat(1.0), exponent: Lanes::ZERO };

    #[inline(always)]
    fn from_weight<S: Simd>(weight: Vector<S>) -> Self {
        Self::or_zero(weight.simd_gt(0.0), split(weight))
    }

    #[inline(always)]
    fn from_log<S: Simd>(log: Vector<S>) -> Self {
        Self::or_zero(log.simd_gt(Self::NOTHING / 2.0), exp_parts(log))
    }

    #[inline(always)]
    fn add<S: Simd>(self, simd: S, other: Self) -> Self {
        let (own, others) = (self.exponent.load(simd), other.exponent.load(simd));
        let top = own.max(others);
        let own = power_of_two((own - top).max(Self::NEGLIGIBLE));
        let others = power_of_two((others - top).max(Self::NEGLIGIBLE));
        Self::new(self.mantissa.load(simd).mul_add(own, other.mantissa.load(simd) * others), top)
    }

    #[inline(always)]
    fn mul<S: Simd>(self, simd: S, other: Self) -> Self {
        Self::new(
            self.mantissa.load(simd) * other.mantissa.load(simd),
            self.exponent.load(simd) + other.exponent.load(simd),
        )
    }

    #[inline(always)]
    fn recip<S: Simd>(self, simd: S) -> Self {
        let mantissa = self.mantissa.load(simd);
        Self::or_zero(mantissa.simd_gt(0.0), (mantissa.recip(), -self.exponent.load(simd)))
    }

    /// One exponent for all terms, so that none waits for the sum before it.
    #[inline(always)]
    fn sum<S: Simd>(simd: S, values: &[Self]) -> Self {
        let (top, mut sum) = (Self::rough_sum(simd, values).exponent.load(simd), splat(simd, 0.0));
        for value in values {
            let share = power_of_two((value.exponent.load(simd) - top).max(Self::NEGLIGIBLE));
            sum = value.mantissa.load(simd).mul_add(share, sum);
        }
        Self::new(sum, top)
    }

    #[inline(always)]
    fn rough_sum<S: Simd>(simd: S, values: &[Self]) -> Self {
        let mut top = splat(simd, Self::NOTHING);
        for value in values {
            top = top.max(value.exponent.load(simd));
        }
        Self::new(splat(simd, 1.0), top)
    }

    #[inline(always)]
    fn rough_recip<S: Simd>(self, simd: S) -> Self {
        Self::new(splat(simd, 1.0), -self.exponent(simd))
    }

    #[inline(always)]
    fn leftover<S: Simd>(self, _simd: S) -> Self {
        Self { exponent: Lanes::ZERO, ..self }
    }

    #[inline(always)]
    fn exponent<S: Simd>(self, simd: S) -> Vector<S> {
        let exponent = self.exponent.load(simd);
        masked(exponent.simd_gt(Self::NOTHING), exponent)
    }

    #[inline(always)]
    fn tidy<S: Simd>(self, simd: S) -> Self {
        let raw = self.mantissa.load(simd);
        let (mantissa, carry) = split_normal(raw);
        Self::or_zero(raw.simd_gt(0.0), (mantissa, self.exponent.load(simd) + carry))
    }

    #[inline(always)]
    fn select<S: Simd>(mask: Mask<S>, yes: Self, no: Self) -> Self {
        Self {
            mantissa: select_lanes(mask, yes.mantissa, no.mantissa),
            exponent: select_lanes(mask, yes.exponent, no.exponent),
        }
    }

    #[inline(always)]
    fn plain<S: Simd>(self, simd: S) -> Vector<S> {
        self.mantissa.load(simd) * power_of_two(self.exponent.load(simd).max(-1023.0).min(1000.0))
    }

    #[inline(always)]
    fn ln<S: Simd>(self, simd: S) -> Vector<S> {
        let Self { mantissa, exponent } = self.tidy(simd);
        let log = ln_parts((mantissa.load(simd), exponent.load(simd)));
        mantissa.load(simd).simd_gt(0.0).select(log, splat(simd, f64::NEG_INFINITY))
    }

    fn parts(&self, lane: usize) -> (f64, f64) {
        (self.mantissa.0[lane], self.exponent.0[lane])
    }

    #[inline(always)]
    fn from_parts((mantissa, exponent): (f64, f64)) -> Self {
        Self { mantissa: Lanes::splat(mantissa), exponent: Lanes::splat(exponent) }
    }
}

/// Logs, with the maximum in place of the sum. It turns the forward pass into Viterbi's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct MaxPlus(pub Lanes);

impl Semiring for MaxPlus {
    const KIND: Kind = Kind::MaxPlus;
    const ZERO: Self = Self(Lanes::splat(f64::NEG_INFINITY));
    const ONE: Self = Self(Lanes::ZERO);

    #[inline(always)]
    fn from_weight<S: Simd>(weight: Vector<S>) -> Self {
        Self(weight.into())
    }

    #[inline(always)]
    fn from_log<S: Simd>(log: Vector<S>) -> Self {
        Self(log.into())
    }

    #[inline(always)]
    fn add<S: Simd>(self, simd: S, other: Self) -> Self {
        Self(self.0.load(simd).max(other.0.load(simd)).into())
    }

    #[inline(always)]
    fn mul<S: Simd>(self, simd: S, other: Self) -> Self {
        Self((self.0.load(simd) + other.0.load(simd)).into())
    }

    #[inline(always)]
    fn recip<S: Simd>(self, simd: S) -> Self {
        Self((-self.0.load(simd).max(f64::MIN)).into())
    }

    #[inline(always)]
    fn select<S: Simd>(mask: Mask<S>, yes: Self, no: Self) -> Self {
        Self(select_lanes(mask, yes.0, no.0))
    }

    #[inline(always)]
    fn plain<S: Simd>(self, simd: S) -> Vector<S> {
        exp(self.0.load(simd))
    }

    #[inline(always)]
    fn ln<S: Simd>(self, simd: S) -> Vector<S> {
        self.0.load(simd)
    }

    fn parts(&self, lane: usize) -> (f64, f64) {
        (self.0.0[lane], 0.0)
    }

    fn from_parts((log, _): (f64, f64)) -> Self {
        Self(Lanes::splat(log))
    }
}

#[inline(always)]
fn select_lanes<S: Simd>(mask: Mask<S>, yes: Lanes, no: Lanes) -> Lanes {
    let simd = mask.token();
    mask.select(yes.load(simd), no.load(simd)).into()
}
