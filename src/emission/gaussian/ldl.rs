//! Small positive definite systems, one to a lane.

use crate::simd::elementary::split_normal;
use crate::simd::lanes::*;

/// Factors the lower triangle of a positive definite matrix as `L D Lᵀ`, leaving `Lᵀ` above the
/// diagonal and `1 / D` on it. Returns the determinant as a mantissa and a power of two.
#[inline(always)]
pub(super) fn factorise<S: Simd>(
    simd: S,
    matrix: &mut [Lanes],
    size: usize,
) -> (Vector<S>, Vector<S>) {
    let (mut mantissa, mut exponent) = (splat(simd, 1.0), splat(simd, 0.0));
    for at in 0..size {
        let (above, below) = matrix[..size * size].split_at_mut((at + 1) * size);
        let factors = &mut above[at * size..][..size];
        let pivot = factors[at].load(simd).max(f64::MIN_POSITIVE);
        let (product, scale) = (split_normal(mantissa * pivot), pivot.recip());
        (mantissa, exponent) = (product.0, exponent + product.1);
        factors[at] = scale.into();
        for i in at + 1..size {
            let row = &mut below[(i - at - 1) * size..][..size];
            let first = row[at].load(simd);
            factors[i] = (first * scale).into();
            for j in at + 1..i + 1 {
                row[j] = (-first).mul_add(factors[j].load(simd), row[j].load(simd)).into();
            }
        }
    }
    (mantissa, exponent)
}

/// Solves by substitution. A product with the inverse would square the effect of a bad condition.
#[inline(always)]
pub(super) fn solve<S: Simd>(simd: S, factors: &[Lanes], vector: &mut [Lanes]) {
    solve_several::<S, 1>(simd, factors, vector.as_chunks_mut().0);
}

/// [`solve`] for `N` vectors at once, which then need not wait for each other.
#[inline(always)]
pub(super) fn solve_several<S: Simd, const N: usize>(
    simd: S,
    factors: &[Lanes],
    vectors: &mut [[Lanes; N]],
) {
    let size = vectors.len();
    for i in 1..size {
        let mut values = vectors[i];
        for j in 0..i {
            subtract(factors[j * size + i].load(simd), &vectors[j], &mut values);
        }
        vectors[i] = values;
    }
    for i in (0..size).rev() {
        let (factors, mut values) = (&factors[i * size..][..size], vectors[i]);
        for value in &mut values {
            *value = (value.load(simd) * factors[i].load(simd)).into();
        }
        // The value that was found last is needed last.
        for j in (i + 1..size).rev() {
            subtract(factors[j].load(simd), &vectors[j], &mut values);
        }
        vectors[i] = values;
    }
}

#[inline(always)]
fn subtract<S: Simd, const N: usize>(factor: Vector<S>, known: &[Lanes; N], from: &mut [Lanes; N]) {
    for at in 0..N {
        from[at] =
            (-factor).mul_add(known[at].load(factor.simd), from[at].load(factor.simd)).into();
    }
}

/// Writes `scale` times the inverse of the matrix that was factored, from its last row up.
#[inline(always)]
pub(super) fn invert<S: Simd>(factors: &[Lanes], size: usize, scale: Vector<S>, out: &mut [Lanes]) {
    let simd = scale.simd;
    for i in (0..size).rev() {
        let factors = &factors[i * size..][..size];
        for j in (i..size).rev() {
            let mut value = if j == i { scale * factors[i].load(simd) } else { splat(simd, 0.0) };
            let known = &out[j * size..][..size];
            for k in (i + 1..size).rev() {
                value = (-factors[k].load(simd)).mul_add(known[k].load(simd), value);
            }
            (out[i * size + j], out[j * size + i]) = (value.into(), value.into());
        }
    }
}
