//! Searches in one dimension.

/// The smallest `x` in `low..=high` at which the monotonic `reached` holds, to the last bit.
pub(crate) fn first_reaching(low: f64, high: f64, reached: impl Fn(f64) -> bool) -> f64 {
    // Halving the count of floats between the ends takes at most 64 steps, whatever the range.
    let flip = |bits: i64| if bits < 0 { i64::MIN - bits } else { bits };
    let value = |rank: i64| f64::from_bits(flip(rank) as u64);
    let (mut low, mut high) = (flip(low.to_bits() as i64), flip(high.to_bits() as i64));
    while low < high {
        let middle = (low >> 1) + (high >> 1) + (low & high & 1);
        if reached(value(middle)) { high = middle } else { low = middle + 1 }
    }
    value(high)
}

/// The positive `x` within `bounds` at which `slope`, which falls as `x` rises, crosses zero.
/// It is the nearer bound if there is no crossing.
pub(crate) fn peak_of(slope: impl Fn(f64) -> f64, guess: f64, bounds: (f64, f64)) -> f64 {
    let at = |log: f64| slope(log.exp());
    let (lowest, highest) = (bounds.0.ln(), bounds.1.ln());
    let mut near = guess.ln().max(lowest).min(highest);
    let mut near_slope = at(near);
    let mut step = 0.05f64.copysign(near_slope);
    let (mut far, mut far_slope) = (near, near_slope);
    while near_slope * far_slope > 0.0 {
        (near, near_slope) = (far, far_slope);
        far = (near + step).max(lowest).min(highest);
        if far == near {
            return far.exp();
        }
        (far_slope, step) = (at(far), 4.0 * step);
    }
    // False position, halving the stale end so that both ends close in (the Illinois method).
    for _ in 0..100 {
        let next = far - far_slope * (far - near) / (far_slope - near_slope);
        if !next.is_finite() || (next - far).abs() < 1e-13 {
            break;
        }
        let next_slope = at(next);
        if next_slope * far_slope < 0.0 {
            (near, near_slope) = (far, far_slope);
        } else {
            near_slope /= 2.0;
        }
        (far, far_slope) = (next, next_slope);
    }
    far.exp()
}

/// A Newton step uphill, at most one unit long. It stays uphill where the curvature is wrong.
pub(crate) fn uphill_step(slope: f64, curvature: f64) -> f64 {
    let step = slope / (-curvature).max(slope.abs());
    if step.is_finite() { step } else { 0.0 }
}
