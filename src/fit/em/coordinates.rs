//! Coordinates in which any step stays inside the domain, or is easily put back.
//!
//! Probabilities go by their square roots. A maximum at zero is then a smooth one like any other,
//! where in logs it would be infinitely far away.

use crate::fit::constraints::normalise_free;
use crate::model::Structure;
use crate::params::Domain;

/// Turns values into coordinates.
pub(super) fn unbind(structure: &Structure, values: &mut [f64]) {
    for block in &structure.blocks {
        let own = values[block.range()].iter_mut();
        match block.domain {
            Domain::Real | Domain::Covariance => {}
            Domain::Positive | Domain::Rate => own.for_each(|x| *x = x.max(f64::MIN_POSITIVE).ln()),
            Domain::Probability => own.for_each(|x| *x = x.sqrt().asin()),
            Domain::Simplex => own.for_each(|x| *x = x.sqrt()),
        }
    }
}

/// Turns coordinates into values where they are `free`, and takes those of `update` elsewhere.
pub(super) fn bind(structure: &Structure, free: &[bool], values: &mut [f64], update: &[f64]) {
    for block in &structure.blocks {
        let (own, free) = (&mut values[block.range()], &free[block.range()]);
        match block.domain {
            Domain::Real | Domain::Covariance => {}
            Domain::Positive | Domain::Rate => {
                own.iter_mut().for_each(|x| *x = x.clamp(-690.0, 690.0).exp())
            }
            Domain::Probability => own.iter_mut().for_each(|x| *x = x.sin().powi(2)),
            Domain::Simplex => own.iter_mut().for_each(|x| *x *= *x),
        }
        let (least, most) =
            if block.domain == Domain::Simplex { (0.0, f64::INFINITY) } else { block.limits };
        for ((value, &free), &kept) in own.iter_mut().zip(free).zip(&update[block.range()]) {
            *value = if free { value.clamp(least, most) } else { kept };
        }
        if block.domain == Domain::Simplex && free.contains(&true) {
            let rows =
                own.chunks_exact_mut(block.row_len()).zip(free.chunks_exact(block.row_len()));
            rows.for_each(|(row, free)| normalise_free(row, free));
        }
    }
}

/// Turns a gradient in the `values` into one in their coordinates, by the chain rule.
pub(super) fn unbind_gradient(
    structure: &Structure,
    free: &[bool],
    values: &[f64],
    gradient: &mut [f64],
) {
    for block in &structure.blocks {
        let own = gradient[block.range()].iter_mut().zip(&values[block.range()]);
        match block.domain {
            Domain::Real | Domain::Covariance => {}
            Domain::Positive | Domain::Rate => own.for_each(|(slope, x)| *slope *= x),
            Domain::Probability => own.for_each(|(slope, x)| *slope *= 2.0 * (x - x * x).sqrt()),
            Domain::Simplex => {
                for first in block.range().step_by(block.row_len()) {
                    // What one share gains, the others of its row lose.
                    let row = (first..first + block.row_len()).filter(|&at| free[at]);
                    let total: f64 = row.clone().map(|at| gradient[at] * values[at]).sum();
                    let mean = total / row.clone().map(|at| values[at]).sum::<f64>();
                    row.for_each(|at| {
                        gradient[at] = 2.0 * values[at].sqrt() * (gradient[at] - mean)
                    });
                }
            }
        }
    }
}
