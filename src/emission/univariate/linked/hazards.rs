//! A count with covariates, seen as the chance of stopping at each value once it has got that far.
//!
//! With `p[a]` the chance of `a`, the odds of going on past it are `o[a] = Σ_{b>a} p[b] / p[a]`.
//! They are summed from the top, where the chances themselves would underflow.

use super::density::Varying;
use super::rows::Block;
use crate::data::rows::Rows;
use crate::emission::Hazards;
use crate::emission::univariate::settled;
use crate::linear::{Factors, pairs};
use crate::simd::elementary::exp;
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// A smaller chance of passing the top is lost in one less the others. It is then taken to fall
/// off as it does at the top.
const RESOLVED: f64 = 1e-9;

const LONGEST_ODDS: f64 = 1e300;

/// Columns by count, from zero to one past the top.
struct Table {
    predictors: Pooled<Lanes>,
    logs: Pooled<Lanes>,
    /// One less the chances up to the top.
    beyond: Pooled<Lanes>,
    /// The chances of going on and of stopping, in turn, up to the top.
    forks: Pooled<Lanes>,
}

impl Varying {
    fn table(&self, (rows, first): (&Rows, usize), counts: usize) -> Table {
        let (layout, chunks, level) = (&*self.layout, rows.chunks(), rows.level);
        let mut predictors = Pooled::new(layout.links.len() * chunks);
        self.write_predictors(0, (rows, first), &mut predictors);
        let (mut logs, mut values) = (Pooled::new((counts + 1) * chunks), Pooled::new(chunks));
        for (count, out) in logs.chunks_exact_mut(chunks).enumerate() {
            values.fill(Lanes::splat(count as f64));
            let block = Block { level, values: &values, trials: &values, predictors: &predictors };
            match count as f64 <= layout.support.high {
                true => layout.law.write_logs(block, out),
                false => out.fill(Lanes::splat(f64::NEG_INFINITY)),
            }
        }
        let (mut beyond, mut forks) =
            (Pooled::new(chunks), Pooled::<Lanes>::new(2 * counts * chunks));
        dispatch!(level, |simd| for chunk in 0..chunks {
            let log = |count: usize| logs[count * chunks + chunk];
            let mut left = splat(simd, 1.0);
            for count in 0..counts {
                left -= exp(settled(log(count).load(simd)));
            }
            beyond[chunk] = left.into();
            let mut odds = splat(simd, 0.0);
            for count in (0..counts).rev() {
                let own = log(count).load(simd).max(f64::MIN / 4.0);
                let ratio = exp((settled(log(count + 1).load(simd)) - own).min(690.0));
                odds = if count + 1 < counts {
                    ratio * (odds + 1.0)
                } else {
                    let falling = ratio / (-ratio + 1.0).max(RESOLVED);
                    left.simd_gt(RESOLVED).select(left * exp((-own).min(690.0)), falling)
                }
                .min(LONGEST_ODDS);
                let stopping = (odds + 1.0).recip();
                forks[2 * count * chunks + chunk] = (odds * stopping).into();
                forks[(2 * count + 1) * chunks + chunk] = stopping.into();
            }
        });
        Table { predictors, logs, beyond, forks }
    }

    /// By count and then by predictor: the slope of the log of its chance.
    fn scores(&self, level: Level, table: &Table) -> Pooled<Lanes> {
        let (chunks, predictors) = (table.beyond.len(), &table.predictors[..]);
        let mut scores = Pooled::filled(Lanes::ZERO, table.logs.len() / chunks * predictors.len());
        let (ones, mut values) = (Pooled::filled(Lanes::splat(1.0), chunks), Pooled::new(chunks));
        let curvatures = &mut Pooled::new(pairs(self.layout.links.len()).count() * chunks)[..];
        let possible = (0..).take_while(|&count| f64::from(count) <= self.layout.support.high);
        for (count, slopes) in possible.zip(scores.chunks_exact_mut(predictors.len())) {
            values.fill(Lanes::splat(count.into()));
            let block = Block { level, values: &values, trials: &values, predictors };
            self.layout.law.write_factors(block, &ones, Factors { slopes, curvatures, chunks });
        }
        scores
    }
}

impl Hazards for Varying {
    fn write(&self, inputs: (&Rows, usize), out: &mut [Lanes]) {
        out.copy_from_slice(&self.table(inputs, out.len() / (2 * inputs.0.chunks())).forks);
    }

    /// Each fork is a trial whose log odds have the slope `u = s[a] - E[s[b] | b > a]`, where `s`
    /// is that of the log of a chance.
    fn accumulate(&self, inputs: (&Rows, usize), taken: &[Lanes], statistics: &mut [f64]) {
        let (level, chunks, size) = (inputs.0.level, inputs.0.chunks(), self.layout.links.len());
        let counts = taken.len() / (2 * chunks);
        let table = self.table(inputs, counts);
        let (scores, regressions) = (self.scores(level, &table), &self.layout.regressions);
        let statistics = &mut statistics[..regressions.statistics_len()];
        regressions.accumulate(
            inputs,
            statistics,
            &mut |_, Factors { slopes, curvatures, .. }| {
                slopes.fill(Lanes::ZERO);
                curvatures.fill(Lanes::ZERO);
                dispatch!(level, |simd| for chunk in 0..chunks {
                    let score =
                        |count: usize, at: usize| scores[(count * size + at) * chunks + chunk];
                    let (beyond, mut later) =
                        (table.beyond[chunk].load(simd), [splat(simd, 0.0); 3]);
                    for at in 0..size {
                        // The slopes have a mean of zero, so those past the top cancel the others.
                        let mut sum = splat(simd, 0.0);
                        for count in 0..counts {
                            let chance =
                                exp(settled(table.logs[count * chunks + chunk].load(simd)));
                            sum -=
                                masked(chance.simd_gt(0.0), chance * score(count, at).load(simd));
                        }
                        later[at] = beyond
                            .simd_gt(RESOLVED)
                            .select(sum / beyond, score(counts, at).load(simd));
                    }
                    for count in (0..counts).rev() {
                        let [on, off] =
                            [2 * count, 2 * count + 1].map(|fork| fork * chunks + chunk);
                        let (going, stopping) =
                            (table.forks[on].load(simd), table.forks[off].load(simd));
                        let (went, stopped) = (taken[on].load(simd), taken[off].load(simd));
                        let (is_seen, mut odds) = ((went + stopped).simd_gt(0.0), later);
                        for at in 0..size {
                            odds[at] = score(count, at).load(simd) - later[at];
                            later[at] = odds[at].mul_add(stopping, later[at]);
                            let slope = (stopped * going - went * stopping) * odds[at];
                            slopes[at * chunks + chunk].add(masked(is_seen, slope));
                        }
                        for (pair, (a, b)) in pairs(size).enumerate() {
                            let curvature = (went + stopped) * going * stopping * odds[a] * odds[b];
                            curvatures[pair * chunks + chunk].add(masked(is_seen, curvature));
                        }
                    }
                });
            },
        );
    }
}
