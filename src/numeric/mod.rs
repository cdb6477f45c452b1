//! Numerical building blocks. Nothing here knows what a hidden Markov model is.

pub(crate) mod basis;
pub(crate) mod groups;
pub(crate) mod kmeans;
pub(crate) mod linalg;
pub(crate) mod moments;
pub(crate) mod random;
pub(crate) mod segments;
pub(crate) mod solve;
pub(crate) mod special;

/// Scales `values` to sum to one and returns their old sum. All zeros stay as they are.
pub(crate) fn normalise(values: &mut [f64]) -> f64 {
    let total: f64 = values.iter().sum();
    if total > 0.0 {
        values.iter_mut().for_each(|value| *value /= total);
    }
    total
}

/// Adds `part` to `total`, element by element.
pub(crate) fn add_to(total: &mut [f64], part: &[f64]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
}

/// The sum of products, as far as the shorter goes.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    if a.is_empty() {
        return rest;
    }
    // Separate sums need not wait for each other.
    let sums = a
        .iter()
        .zip(b)
        .fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|at| sums[at] + a[at] * b[at]));
    sums.iter().sum::<f64>() + rest
}

/// `weight * ln(probability)`, taking `0 * ln(0)` as zero and staying finite.
pub(crate) fn weighted_ln(weight: f64, probability: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { weight * probability.max(f64::MIN_POSITIVE).ln() }
}
