//! The multinomial logit: the chances of several outcomes are in proportion to the `exp` of their
//! predictors. Columns are `chunks` long, with one for each outcome.

use super::{Factors, pairs};
use crate::numeric::normalise;
use crate::simd::lanes::*;
use crate::simd::shift::softmax;
use crate::simd::spare::{Pooled, Spare};

/// Turns one row's predictors into chances.
pub(crate) fn row_to_chances(logits: &mut [f64]) {
    let peak = logits.iter().copied().fold(f64::MIN, f64::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - peak).exp());
    normalise(logits);
}

/// Turns columns of predictors into chances, and writes the log of what divided them.
fn divide(level: Level, logits: &mut [Lanes], log_totals: &mut [Lanes]) {
    dispatch!(level, |simd| softmax(simd, logits, log_totals));
}

/// Turns columns of predictors into chances.
pub(crate) fn to_chances(level: Level, logits: &mut [Lanes], chunks: usize) {
    divide(level, logits, &mut Pooled::new(chunks));
}

/// Turns them into the logs of the chances.
pub(crate) fn to_logs(level: Level, logits: &mut [Lanes], chunks: usize) {
    let mut totals = Pooled::new(chunks);
    divide(level, &mut Pooled::copy_of(logits), &mut totals);
    dispatch!(level, |simd| for column in logits.chunks_exact_mut(chunks) {
        for (logit, total) in column.iter_mut().zip(&*totals) {
            logit.add(-total.load(simd));
        }
    });
}

/// Writes the derivatives of `Σ count ln chance` in the predictors of the `fitted` outcomes.
pub(crate) fn write_factors(
    level: Level,
    (chances, counts): (&[Lanes], &[Lanes]),
    fitted: &[usize],
    out: Factors,
) {
    let Factors { slopes, curvatures, chunks } = out;
    let column = |outcome: usize| outcome * chunks..(outcome + 1) * chunks;
    let mut totals = Spare::new(1, chunks);
    let totals = totals.all_mut();
    totals.fill(Lanes::ZERO);
    dispatch!(level, |simd| {
        for counts in counts.chunks_exact(chunks) {
            for (total, count) in totals.iter_mut().zip(counts) {
                total.add(count.load(simd));
            }
        }
        // The chances of a row that counts for nothing may be NaN.
        for (&outcome, slopes) in fitted.iter().zip(slopes.chunks_exact_mut(chunks)) {
            let (counts, chances) = (&counts[column(outcome)], &chances[column(outcome)]);
            for at in 0..chunks {
                let total = totals[at].load(simd);
                let slope = counts[at].load(simd) - total * chances[at].load(simd);
                slopes[at] = masked(total.simd_gt(0.0), slope).into();
            }
        }
        for ((j, l), curvatures) in pairs(fitted.len()).zip(curvatures.chunks_exact_mut(chunks)) {
            let (first, second) = (&chances[column(fitted[j])], &chances[column(fitted[l])]);
            for at in 0..chunks {
                let (total, rest) = (totals[at].load(simd), -second[at].load(simd));
                let curvature = total * first[at].load(simd) * (rest + f64::from(j == l));
                curvatures[at] = masked(total.simd_gt(0.0), curvature).into();
            }
        }
    });
}
