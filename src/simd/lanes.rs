//! Eight `f64` that move together, in memory ([`Lanes`]) and in registers ([`Vector`]).
//!
//! A function generic over `S: Simd` must be `#[inline(always)]` and keep vector work out of
//! closures. Only then is it compiled for the instruction set that `dispatch!` picked.
//!
//! If either side is NaN, a vector's `max` and `min` give the right side on x86-64 and NaN on NEON.
//! Where that result is kept, use `max_precise` and `min_precise`.

use bytemuck::{Pod, Zeroable};
pub(crate) use fearless_simd::Level;
pub(crate) use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8, mask64x8};

/// Runs `$body` compiled for an instruction set. Unlike the library's syntax, rustfmt reads this.
macro_rules! dispatch {
    ($level:expr, |$simd:ident| $body:expr) => {
        fearless_simd::dispatch!($level, $simd => $body)
    };
}

/// Runs `$body` with a constant that equals `$value` if that is listed, and is otherwise the last.
macro_rules! with_constant {
    ($name:ident = $value:expr, [$($listed:literal),+ ; $other:literal], $body:expr) => {
        match $value {
            $($listed => {
                const $name: usize = $listed;
                $body
            })+
            _ => {
                const $name: usize = $other;
                $body
            }
        }
    };
}

pub(crate) use {dispatch, with_constant};

/// The width is the same on every processor, so that work is split the same way everywhere.
pub(crate) const LANES: usize = 8;

pub(crate) type Vector<S> = f64x8<S>;
pub(crate) type Mask<S> = mask64x8<S>;

/// Adding this leaves a small whole number in the low bits of the mantissa.
pub(crate) const INTEGER_SHIFT: f64 = 4_503_599_627_370_496.0;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub const ZERO: Self = Self::splat(0.0);

    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        Vector::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, addend: Vector<S>) {
        *self = (self.load(addend.simd) + addend).into();
    }
}

impl<S: Simd> From<Vector<S>> for Lanes {
    #[inline(always)]
    fn from(vector: Vector<S>) -> Self {
        Self(vector.to_array())
    }
}

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f64) -> Vector<S> {
    Vector::splat(simd, value)
}

/// How many of the lanes one register holds.
#[inline(always)]
pub(crate) fn register_lanes<S: Simd>(_: S) -> usize {
    S::f64s::LEN
}

/// `value` where `keep` is set, and zero elsewhere even if `value` is NaN.
#[inline(always)]
pub(crate) fn masked<S: Simd>(keep: Mask<S>, value: Vector<S>) -> Vector<S> {
    keep.select(value, splat(value.simd, 0.0))
}

/// The lanes that hold a value rather than NaN.
#[inline(always)]
pub(crate) fn present<S: Simd>(value: Vector<S>) -> Mask<S> {
    value.simd_eq(value)
}

/// `std::array::from_fn` for hot loops, where the library's version is not always inlined.
#[inline(always)]
pub(crate) fn per_lane<T>(value: impl Fn(usize) -> T) -> [T; LANES] {
    [value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)]
}

/// Whole numbers from 0 to `last` as indices, with `last` standing in for NaN.
#[inline(always)]
pub(crate) fn indices<S: Simd>(values: Vector<S>, last: usize) -> [usize; LANES] {
    let known = present(values).select(values, splat(values.simd, last as f64));
    let bits = (known + INTEGER_SHIFT).to_bits().to_array();
    per_lane(|lane| bits[lane] as u32 as usize)
}

/// Transposes an 8 x 8 tile.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(simd: S, rows: [&[f64; LANES]; LANES]) -> [Lanes; LANES] {
    let mut columns = [Lanes::ZERO; LANES];
    if register_lanes(simd) == LANES {
        // Where a vector is one register, three perfect shuffles take a quarter of the loads.
        let mut vectors = [splat(simd, 0.0); LANES];
        for row in 0..LANES {
            vectors[row] = Vector::load_array_ref(simd, rows[row]);
        }
        for _ in 0..LANES.ilog2() {
            let before = vectors;
            for row in 0..LANES / 2 {
                (vectors[2 * row], vectors[2 * row + 1]) =
                    before[row].interleave(before[row + LANES / 2]);
            }
        }
        for column in 0..LANES {
            columns[column] = vectors[column].into();
        }
        return columns;
    }
    for pair in 0..LANES / 2 {
        let pairs = per_lane(|row| &rows[row].as_chunks().0[pair]);
        [columns[2 * pair], columns[2 * pair + 1]] = unzip(simd, pairs);
    }
    columns
}

/// The firsts and the seconds of eight pairs.
#[inline(always)]
pub(crate) fn unzip<S: Simd>(simd: S, pairs: [&[f64; 2]; LANES]) -> [Lanes; 2] {
    let top = unzip_four(simd, [pairs[0], pairs[1], pairs[2], pairs[3]]);
    let bottom = unzip_four(simd, [pairs[4], pairs[5], pairs[6], pairs[7]]);
    [top[0].combine(bottom[0]).into(), top[1].combine(bottom[1]).into()]
}

/// The same for four pairs, by 128-bit shuffles, which are cheap everywhere.
#[inline(always)]
pub(crate) fn unzip_four<S: Simd>(simd: S, [a, b, c, d]: [&[f64; 2]; 4]) -> [f64x4<S>; 2] {
    let x = f64x2::load_array_ref(simd, a).combine(f64x2::load_array_ref(simd, c));
    let y = f64x2::load_array_ref(simd, b).combine(f64x2::load_array_ref(simd, d));
    let odd = fearless_simd::mask64x4::from_bitmask(simd, 0b1010);
    [odd.select(y.slide_within_blocks::<1>(y), x), odd.select(y, x.slide_within_blocks::<1>(x))]
}

/// Transposes the tile whose rows are `first`, `first + stride`, and so on.
#[inline(always)]
pub(crate) fn transpose_strided<S: Simd>(
    simd: S,
    rows: &[Lanes],
    first: usize,
    stride: usize,
) -> [Lanes; LANES] {
    let rows = &rows[first..=first + (LANES - 1) * stride];
    transpose(simd, per_lane(|row| &rows[row * stride].0))
}

/// Reusable aligned memory, viewed as any type made of [`Lanes`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer(Vec<Lanes>);

impl Buffer {
    /// Room for `len` values. What they hold is left over from earlier use.
    #[inline]
    pub fn sized<T: Pod>(&mut self, len: usize) -> &mut [T] {
        let needed = len * (size_of::<T>() / size_of::<Lanes>());
        if self.0.len() < needed {
            self.0.resize(needed, Lanes::ZERO);
        }
        bytemuck::cast_slice_mut(&mut self.0[..needed])
    }

    /// The first `len` values, which [`Self::sized`] must have made room for.
    #[inline]
    pub fn view<T: Pod>(&self, len: usize) -> &[T] {
        bytemuck::cast_slice(&self.0[..len * (size_of::<T>() / size_of::<Lanes>())])
    }

    pub fn bytes(&self) -> usize {
        self.0.len() * size_of::<Lanes>()
    }
}

/// Every instruction set that this processor can run, best last.
pub(crate) fn available_levels() -> Vec<(&'static str, Level)> {
    // On aarch64 the baseline is NEON, and there is no other.
    let levels = [
        Some(("baseline", Level::baseline())),
        #[cfg(target_arch = "x86_64")]
        Level::new().as_sse4_2().map(|simd| ("sse4.2", simd.level())),
        #[cfg(target_arch = "x86_64")]
        Level::new().as_avx2().map(|simd| ("avx2", simd.level())),
        #[cfg(target_arch = "x86_64")]
        Level::new().as_avx512().map(|simd| ("avx512", simd.level())),
    ];
    levels.into_iter().flatten().collect()
}

/// The positions of the set bits, lowest first.
#[inline]
pub(crate) fn set_bits(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut bits = bits.into();
    std::iter::from_fn(move || {
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        bit
    })
}
