//! The priors of a variational fit: the caller's, and weak ones on the scale of the data.

use super::factor::{Factor, Law, Owner};
use crate::data::profile::Scale;
use crate::error::{Result, ensure};
use crate::fit::FitOptions;
use crate::model::Structure;
use crate::numeric::linalg::least_ratio;
use crate::params::{Parameters, Prior, is_symmetric, place, select};

/// The rows that are assumed at the mean of the data.
const MEAN_COUNT: f64 = 1e-3;

/// The share of the data's variance that a state is assumed to have. Any more would widen the
/// states that are far narrower than the distances between them.
const VARIANCE_SHARE: f64 = 1e-3;

/// With n rows it is at least this over n², since among few rows some lie that close by chance.
const CHANCE_CLOSENESS: f64 = 100.0;

/// The events that are assumed of a Poisson rate, as in Jeffreys's prior.
const EVENTS: f64 = 0.5;

/// The prior on every value. A count that the caller gives without its sum keeps the default mean.
pub(super) fn settled(
    structure: &Structure,
    factors: &[Factor],
    options: &FitOptions,
    (scales, rows): (&[Scale], usize),
) -> Result<Vec<Prior>> {
    let share = (CHANCE_CLOSENESS / (rows as f64).powi(2)).clamp(VARIANCE_SHARE, 1.0);
    let mut means = structure.values_from(&Parameters::new())?;
    let mut counts = vec![0.0; means.len()];
    for factor in factors {
        let (own, counts) = (&mut means[factor.values.clone()], &mut counts[factor.values.clone()]);
        match (factor.law, factor.owner) {
            (Law::Dirichlet { len }, owner) => {
                // A state uses few of many moves, but may well use many of many symbols.
                let power = if matches!(owner, Owner::Part(_)) { -0.5 } else { -1.0 };
                counts.fill(options.pseudocount.unwrap_or((len as f64).powf(power)));
                own.fill(0.0);
            }
            (Law::Gamma, Owner::Part(at)) => {
                let columns = structure.spec.emissions[at].columns.iter().cycle();
                for ((mean, count), &column) in own.iter_mut().zip(counts).zip(columns) {
                    // A column of zeros is as if it had that many events in a million rows.
                    *mean = scales[column].mean.max(EVENTS * 1e-6);
                    *count = EVENTS / *mean;
                }
            }
            (Law::NormalWishart(layout), _) => {
                counts[..layout.means].fill(MEAN_COUNT);
                counts[layout.means..].fill(layout.size as f64 / layout.freedom(1.0));
                own[layout.means..].iter_mut().for_each(|entry| *entry *= share);
            }
            _ => {}
        }
    }
    let mut sums = vec![None; means.len()];
    for (name, given) in &options.pseudocounts {
        let summed = name.strip_suffix("_sum");
        for selected in select(&structure.blocks, summed.unwrap_or(name))? {
            for (at, value) in selected.spread(given, "pseudocount")? {
                if summed.is_some() { sums[at] = Some(value) } else { counts[at] = value }
            }
        }
    }
    let states = structure.spec.states;
    let stays = counts[states..structure.chain_values.end].iter_mut().step_by(states + 1);
    stays.for_each(|count| *count += options.stickiness);
    let entries = counts.into_iter().zip(sums).zip(means);
    Ok(entries
        .map(|((count, sum), mean)| Prior { count, sum: sum.unwrap_or(count * mean) })
        .collect())
}

/// Refuses a prior that is not a distribution, and a part of one that is `fixed` without the rest.
pub(super) fn check(
    structure: &Structure,
    factors: &[Factor],
    (prior, strengths): (&[Prior], &[f64]),
    fixed: &[bool],
) -> Result<()> {
    let name = |at: usize| place(&structure.blocks, at);
    let is_whole = |row: std::ops::Range<usize>| {
        let (first, is_fixed) = (row.start, row.clone().any(|at| fixed[at]));
        ensure!(
            !is_fixed || row.into_iter().all(|at| fixed[at] || strengths[at] == 0.0),
            "a variational fit cannot fix only some of the values that go with {}: fix all of \
             them, or use algorithm=\"em\"",
            name(first)
        );
        Ok(())
    };
    for factor in factors {
        for at in factor.values.clone().filter(|&at| strengths[at] > 0.0) {
            ensure!(
                prior[at].count > 0.0 && (prior[at].sum > 0.0 || !matches!(factor.law, Law::Gamma)),
                "a variational fit needs a proper prior, but the pseudocount for {} is not \
                 positive: raise it, or leave it out",
                name(at)
            );
        }
        match factor.law {
            Law::Dirichlet { len } => factor.rows(len).try_for_each(is_whole)?,
            Law::NormalWishart(layout) if layout.size > 1 => {
                let (first, covars) = (factor.values.start, factor.values.start + layout.means);
                let means = (first..covars).step_by(layout.width).map(|at| at..at + layout.width);
                let matrices = (covars..factor.values.end).step_by(layout.len);
                for row in means.chain(matrices.map(|at| at..at + layout.len)) {
                    let (at, least) = (row.start, layout.size as f64 - 1.0);
                    is_whole(row.clone())?;
                    ensure!(
                        at < covars
                            || !layout.has_correlations
                            || strengths[at] == 0.0
                            || is_scale(&prior[row.clone()]),
                        "the pseudocount covars_sum for {} must be a symmetric, positive definite matrix",
                        name(at)
                    );
                    ensure!(
                        prior[row].iter().all(|own| own.count == prior[at].count),
                        "the pseudocount for {} must be the same for all of a state's columns",
                        name(at)
                    );
                    let freedom = layout.freedom(prior[at].count.min(strengths[at]));
                    ensure!(
                        at < covars || strengths[at] == 0.0 || freedom > least,
                        "{} has {freedom} degrees of freedom, but a Wishart over {} columns needs \
                         more than {least}: raise its count",
                        name(at),
                        layout.size
                    );
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether the sums of a square prior are symmetric, and positive definite beyond rounding.
fn is_scale(prior: &[Prior]) -> bool {
    let (size, sums) = (prior.len().isqrt(), prior.iter().map(|own| own.sum).collect::<Vec<_>>());
    let on_diagonal = |at: usize| if at.is_multiple_of(size + 1) { sums[at] } else { 0.0 };
    let diagonal: Vec<f64> = (0..sums.len()).map(on_diagonal).collect();
    is_symmetric(&sums, size) && least_ratio(&sums, &diagonal) > 1e-12
}
