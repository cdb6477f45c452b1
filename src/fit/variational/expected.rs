//! The expected logs under a posterior, and its divergence from the prior.
//!
//! The divergences here lack the terms that depend on the prior alone. A zero marks the prior's.

use super::Variational;
use super::factor::{Factor, Gaussians, Law, Owner};
use crate::model::{Shifts, Structure};
use crate::numeric::special::{ln_gamma_lanes, polygamma_lanes};
use crate::simd::elementary::{exp, ln_all};
use crate::simd::lanes::*;

/// The log of the least chance, so that a tiny count does not leave a state no way out.
const LEAST_LOG: f64 = -700.0;

pub(super) struct Expected {
    /// The values at which the ordinary logs are the expected ones, but for the `shifts`.
    pub values: Vec<f64>,
    pub shifts: Vec<Option<Shifts>>,
    pub divergence: f64,
}

/// Digamma and `ln Γ` of each of some positive numbers.
fn gamma_functions(mut all: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
    all.resize(all.len().next_multiple_of(LANES), 1.0);
    let mut logs = all.clone();
    dispatch!(Level::new(), |simd| {
        for (own, log) in all.as_chunks_mut().0.iter_mut().zip(logs.as_chunks_mut().0) {
            let x = Vector::load_array_ref(simd, own);
            (*own, *log) = (polygamma_lanes(x).0.to_array(), ln_gamma_lanes(x).to_array());
        }
    });
    (all, logs)
}

fn exponentials(mut logs: Vec<f64>) -> Vec<f64> {
    logs.resize(logs.len().next_multiple_of(LANES), 0.0);
    dispatch!(Level::new(), |simd| {
        for chunk in logs.as_chunks_mut().0 {
            *chunk = exp(Vector::load_array_ref(simd, chunk).max(LEAST_LOG)).to_array();
        }
    });
    logs
}

/// A posterior's means and strengths.
type Known<'a> = (&'a [f64], &'a [f64]);

impl Variational {
    pub(super) fn expected(
        &self,
        structure: &Structure,
        means: &[f64],
        strengths: &[f64],
    ) -> Expected {
        let shifts = structure.parts.iter().map(|_| None).collect();
        let mut found = Expected { values: means.to_vec(), shifts, divergence: 0.0 };
        for factor in &self.factors {
            let posterior = (means, strengths);
            let shifts = match factor.law {
                Law::Dirichlet { len } => {
                    self.dirichlet(factor, len, posterior, &mut found);
                    continue;
                }
                Law::Gamma => self.gamma(factor, posterior, &mut found),
                Law::NormalWishart(layout) => {
                    self.normal_wishart(factor, layout, strengths, &mut found)
                }
            };
            if let Owner::Part(at) = factor.owner {
                let (family, own) = (&structure.parts[at].family, factor.values.clone());
                found.divergence -= family.log_prior(&means[own.clone()], &self.prior[own]);
                found.shifts[at] = Some(shifts);
            }
        }
        found
    }

    /// With counts α that sum to A, `E ln p = ψ(α) - ψ(A)`, and the divergence is
    /// `ln Γ(A) - Σ ln Γ(α) + Σ (α - α₀) E ln p`.
    fn dirichlet(
        &self,
        factor: &Factor,
        len: usize,
        (means, strengths): Known,
        out: &mut Expected,
    ) {
        let own = factor.values.clone();
        let mut counts: Vec<f64> = own.clone().map(|at| means[at] * strengths[at]).collect();
        let totals: Vec<f64> = counts.chunks_exact(len).map(|row| row.iter().sum()).collect();
        counts.extend(totals);
        // A one stands for what is known, since its `ln Γ` is zero.
        let usable = counts.iter().map(|&count| if count > 0.0 { count } else { 1.0 });
        let (mut logs, log_gammas) = gamma_functions(usable.collect());
        for (row, total) in
            (own.len()..counts.len()).enumerate().filter(|(_, at)| counts[*at] > 0.0)
        {
            let (mut divergence, of_total) = (log_gammas[total], logs[total]);
            for at in (row * len..(row + 1) * len).filter(|&at| counts[at] > 0.0) {
                logs[at] -= of_total;
                divergence +=
                    (counts[at] - self.prior[own.start + at].count) * logs[at] - log_gammas[at];
            }
            out.divergence += divergence;
        }
        logs.truncate(own.len());
        let found = own.zip(exponentials(logs)).filter(|(at, _)| strengths[*at] > 0.0);
        found.for_each(|(at, chance)| out.values[at] = chance);
    }

    /// With shape a and rate b, the rate `exp(ψ(a)) / b` has the expected log, and the shift makes
    /// up the expected rate. The divergence is `(a - a₀) ψ(a) - ln Γ(a) + a₀ ln a - a`, less the log
    /// prior of the mean.
    fn gamma(&self, factor: &Factor, (means, strengths): Known, out: &mut Expected) -> Shifts {
        let own = factor.values.clone();
        let shape = |at: usize| if strengths[at] > 0.0 { means[at] * strengths[at] } else { 1.0 };
        let shapes: Vec<f64> = own.clone().map(shape).collect();
        let (log_shapes, (digammas, log_gammas)) = (ln_all(&shapes), gamma_functions(shapes));
        let (totals, mut logs) = (exponentials(digammas.clone()), vec![0.0; own.len()]);
        for (index, at) in own.enumerate().filter(|(_, at)| strengths[*at] > 0.0) {
            let (shape, assumed) = (shape(at), self.prior[at].sum);
            out.values[at] = totals[index] / strengths[at];
            logs[index] = out.values[at] - means[at];
            out.divergence += (shape - assumed) * digammas[index] - log_gammas[index] - shape
                + assumed * log_shapes[index];
        }
        Shifts { logs, group: 1 }
    }

    /// A row loses `1 / 2β` for each mean, and half of the `gap` between the log of the expected
    /// precision and its expected log. A Wishart of size d has `gap = Σ ψ((ν - i) / 2) - d ln(ν / 2)`.
    /// The divergence is less the log prior of the means and covariances.
    fn normal_wishart(
        &self,
        factor: &Factor,
        layout: Gaussians,
        strengths: &[f64],
        out: &mut Expected,
    ) -> Shifts {
        let (first, size) = (factor.values.start, layout.size);
        let wisharts = (first + layout.means..factor.values.end).step_by(layout.len);
        let half = |at: usize| match strengths[at] > 0.0 {
            true => layout.freedom(strengths[at]) / 2.0,
            false => size as f64,
        };
        let halves: Vec<f64> = wisharts.clone().map(half).collect();
        let steps = halves.iter().flat_map(|half| (0..size).map(move |i| half - i as f64 / 2.0));
        let (log_halves, (digammas, log_gammas)) =
            (ln_all(&halves), gamma_functions(steps.collect()));
        let mut gaps = vec![0.0; halves.len()];
        for (index, at) in wisharts.enumerate().filter(|(_, at)| strengths[*at] > 0.0) {
            let sum = |terms: &[f64]| terms[index * size..][..size].iter().sum::<f64>();
            let (half, log, size) = (halves[index], log_halves[index], size as f64);
            let (gap, assumed) =
                (sum(&digammas) - size * log, layout.freedom(self.prior[at].count));
            out.divergence +=
                (half - assumed / 2.0) * gap + size * half * (log - 1.0) - sum(&log_gammas);
            gaps[index] = gap / size;
        }
        let betas = &strengths[first..][..layout.means];
        let mut logs = ln_all(betas);
        for (mean, (log, &beta)) in logs.iter_mut().zip(betas).enumerate() {
            let mut shift = gaps[layout.variance_of(mean) / layout.len] / 2.0;
            if beta > 0.0 {
                out.divergence += (*log + self.prior[first + mean].count / beta) / 2.0;
                shift -= 0.5 / beta;
            }
            *log = shift;
        }
        // A gap in correlated columns is filled in, so the row takes the shifts of all of them.
        let group = if layout.has_correlations { layout.width } else { 1 };
        Shifts { logs: logs.chunks(group).map(|logs| logs.iter().sum()).collect(), group }
    }
}
