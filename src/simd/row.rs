//! Vectors over a few states and their square matrices, with the states across a register.

use bytemuck::Pod;
use fearless_simd::{f64x2, f64x4, f64x8};

use super::lanes::*;

/// A value for each state, padded with zeros to the width of a vector.
pub(crate) trait Row: Pod + Send + Sync + AsRef<[f64]> + AsMut<[f64]> {
    type Vector<S: Simd>: SimdFloat<S, Element = f64>;

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> Self::Vector<S> {
        SimdBase::from_slice(simd, self.as_ref())
    }

    #[inline(always)]
    fn of<S: Simd>(vector: Self::Vector<S>) -> Self {
        let mut row = Self::zeroed();
        vector.store_slice(row.as_mut());
        row
    }

    #[inline(always)]
    fn from_values(values: impl IntoIterator<Item = f64>) -> Self {
        let mut row = Self::zeroed();
        row.as_mut().iter_mut().zip(values).for_each(|(to, value)| *to = value);
        row
    }

    #[inline(always)]
    fn scaled<S: Simd>(&self, simd: S, factor: f64) -> Self {
        Self::of(self.load(simd) * factor)
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S) -> f64 {
        self.load(simd).reduce_sum()
    }

    /// The product of this row and a matrix.
    #[inline(always)]
    fn times<S: Simd, const K: usize>(&self, simd: S, matrix: &[Self; K]) -> Self {
        let weights = self.as_ref();
        // Two sums halve the chain of operations that the next n-gram waits for.
        let mut sums = [matrix[0].load(simd) * weights[0], matrix[1].load(simd) * weights[1]];
        for i in 2..K {
            sums[i % 2] = matrix[i].load(simd).mul_add(weights[i], sums[i % 2]);
        }
        Self::of(sums[0] + sums[1])
    }
}

impl Row for [f64; 2] {
    type Vector<S: Simd> = f64x2<S>;
}

impl Row for [f64; 4] {
    type Vector<S: Simd> = f64x4<S>;
}

impl Row for [f64; 8] {
    type Vector<S: Simd> = f64x8<S>;
}

#[inline(always)]
pub(crate) fn product<S: Simd, R: Row, const K: usize>(
    simd: S,
    left: &[R; K],
    right: &[R; K],
) -> [R; K] {
    let mut product = [R::zeroed(); K];
    for i in 0..K {
        product[i] = left[i].times(simd, right);
    }
    product
}

#[inline(always)]
pub(crate) fn add<S: Simd, R: Row, const K: usize>(simd: S, total: &mut [R; K], part: &[R; K]) {
    for i in 0..K {
        total[i] = R::of(total[i].load(simd) + part[i].load(simd));
    }
}

/// Adds the product of a column and a row.
#[inline(always)]
pub(crate) fn add_outer<S: Simd, R: Row, const K: usize>(
    simd: S,
    total: &mut [R; K],
    column: &R,
    row: &R,
) {
    for i in 0..K {
        total[i] = R::of(row.load(simd).mul_add(column.as_ref()[i], total[i].load(simd)));
    }
}

/// The matrix with these entries.
#[inline(always)]
pub(crate) fn from_fn<R: Row, const K: usize>(entry: impl Fn(usize, usize) -> f64) -> [R; K] {
    std::array::from_fn(|i| R::from_values((0..K).map(|j| entry(i, j))))
}

#[inline(always)]
pub(crate) fn identity<R: Row, const K: usize>() -> [R; K] {
    from_fn(|i, j| f64::from(i == j))
}
