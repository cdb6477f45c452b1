//! The density of independent columns whose parameters differ from row to row.

use std::sync::Arc;

use super::rows::Block;
use super::{Layout, Sums};
use crate::data::rows::Rows;
use crate::emission::links::write_scored;
use crate::emission::univariate::inflation::Masses;
use crate::emission::univariate::{Binomial, Law, UNLIKELY, Values, settled};
use crate::emission::{Density, Hazards};
use crate::linear::{Link, logit};
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::elementary::{exp, exp_all, ln_1p};
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;
use crate::simd::spare::Spare;

pub(super) struct Varying {
    pub layout: Arc<Layout>,
    pub values: Vec<f64>,
}

/// Columns for the work on one state and column at a time.
struct Work<'a> {
    rows: &'a Rows<'a>,
    /// The values that are scored, and otherwise NaN.
    scored: Spare,
    predictors: Spare,
    logs: Spare,
    /// With inflation, for the law and then each inflated value: the log of its chance, and its
    /// share of each row.
    chances: Spare,
    shares: Spare,
}

impl Work<'_> {
    fn block(&self, layout: &Layout) -> Block<'_> {
        let trials = self.rows.column(layout.trials.unwrap_or(0));
        let (values, predictors) = (self.scored.all(), self.predictors.all());
        Block { level: self.rows.level, values, trials, predictors }
    }
}

impl Varying {
    fn work<'a>(&self, rows: &'a Rows<'a>) -> Work<'a> {
        let outcomes = 1 + self.layout.inflation.count();
        let [scored, predictors, logs, chances, shares] =
            [1, self.layout.links.len(), 1, outcomes, outcomes]
                .map(|columns| Spare::new(columns, rows.chunks()));
        Work { rows, scored, predictors, logs, chances, shares }
    }

    /// Writes a pair's values and the predictors of its law.
    fn prepare(&self, pair: usize, work: &mut Work) {
        let (layout, rows) = (&*self.layout, work.rows);
        write_scored(rows, (pair % layout.width, layout.width), work.scored.all_mut());
        self.write_predictors(pair, (rows, layout.width), work.predictors.all_mut());
    }

    /// The covariates are the inputs from `first` on.
    pub fn write_predictors(&self, pair: usize, (rows, first): (&Rows, usize), out: &mut [Lanes]) {
        let layout = &*self.layout;
        let own = layout.predictors(pair).0.iter().zip(&layout.links);
        for (at, ((predictor, link), out)) in
            own.zip(out.chunks_exact_mut(rows.chunks())).enumerate()
        {
            let reach = link.reach();
            predictor.write(&self.values, (rows, first), out);
            dispatch!(rows.level, |simd| {
                if let Some(offset) = layout.offset.filter(|_| at == 0) {
                    for (out, offset) in
                        out.iter_mut().zip(rows.column(first + offset - layout.width))
                    {
                        out.add(offset.load(simd));
                    }
                }
                if *link != Link::Identity {
                    for out in out {
                        *out = out.load(simd).max(-reach).min(reach).into();
                    }
                }
            });
        }
    }

    /// Writes the log-densities of a pair that has been prepared, and any chances and shares.
    fn score(&self, pair: usize, work: &mut Work) {
        let (layout, mut logs) = (&*self.layout, Spare::new(1, work.rows.chunks()));
        layout.law.write_logs(work.block(layout), logs.all_mut());
        work.logs = logs;
        let (inflated, rows) = (layout.predictors(pair).1, work.rows);
        if inflated.is_empty() {
            return;
        }
        work.chances.column_mut(0).fill(Lanes::ZERO);
        for (at, predictor) in inflated.iter().enumerate() {
            predictor.write(&self.values, (rows, layout.width), work.chances.column_mut(1 + at));
        }
        let chunks = rows.chunks();
        logit::to_logs(rows.level, work.chances.all_mut(), chunks);
        let (chances, shares) = (work.chances.all(), work.shares.all_mut());
        let columns = work.scored.all().iter().zip(work.logs.all_mut()).enumerate();
        dispatch!(rows.level, |simd| for (at, (x, log)) in columns {
            let (x, never) = (x.load(simd), splat(simd, f64::NEG_INFINITY));
            let is_inside = x.simd_ge(layout.support.low) & x.simd_le(layout.support.high);
            let own = is_inside.select(settled(log.load(simd)) + chances[at].load(simd), never);
            let mut other = never;
            for (outcome, value) in (1..).zip(layout.inflation.values()) {
                other = x
                    .simd_eq(value as f64)
                    .select(chances[outcome * chunks + at].load(simd), other);
            }
            let ratio = exp(own.min(other) - own.max(other));
            *log = (own.max(other) + ln_1p(ratio)).into();
            let (larger, leads) = ((ratio + 1.0).recip(), own.simd_gt(other));
            shares[at] = leads.select(larger, larger * ratio).into();
            for (outcome, value) in (1..).zip(layout.inflation.values()) {
                let share = leads.select(larger * ratio, larger);
                shares[outcome * chunks + at] = masked(x.simd_eq(value as f64), share).into();
            }
        });
    }

    /// Replaces the shares by their expected counts, given the state's `weights`.
    fn weigh(&self, weights: &[Lanes], work: &mut Work) {
        let is_inflated = self.layout.inflation.count() > 0;
        dispatch!(work.rows.level, |simd| {
            for shares in work.shares.all_mut().chunks_exact_mut(weights.len()) {
                for ((share, weight), x) in shares.iter_mut().zip(weights).zip(work.scored.all()) {
                    let (weight, own) = (weight.load(simd), share.load(simd));
                    let count = if is_inflated { weight * own } else { weight };
                    *share = masked(present(x.load(simd)) & weight.simd_gt(0.0), count).into();
                }
            }
        });
    }

    fn add_sums(&self, pair: usize, work: &Work, sums: &mut Sums) {
        let layout = &*self.layout;
        let centre = layout.predicted(&self.values, pair, &layout.centre);
        if layout.law.width(layout.parameters(centre)).is_none() {
            return;
        }
        let weights = work.shares.column(0);
        dispatch!(work.rows.level, |simd| {
            sums.weight += column_sum(simd, weights);
            sums.total += column_sum(simd, work.shares.all());
            for at in 0..layout.links.len() {
                let mut sum = splat(simd, 0.0);
                for (weight, own) in weights.iter().zip(work.predictors.column(at)) {
                    let weight = weight.load(simd);
                    sum += masked(weight.simd_gt(0.0), weight * (own.load(simd) - centre[at]));
                }
                sums.excess[at] += sum.reduce_sum();
            }
        });
    }

    /// Asks something of a state's distribution in a column, given the inputs of a row.
    fn ask<T>(
        &self,
        (state, column, row): (usize, usize, &[f64]),
        question: impl FnOnce(&dyn Law, Values, Masses) -> T,
    ) -> T {
        let (layout, pair) = (&*self.layout, state * self.layout.width + column);
        let values = layout.parameters(layout.predicted(&self.values, pair, row));
        let (inflated, mut masses) = (layout.predictors(pair).1, Masses::default());
        if !inflated.is_empty() {
            let mut chances = [0.0, f64::NEG_INFINITY, f64::NEG_INFINITY];
            for (predictor, value) in inflated.iter().zip(layout.inflation.values()) {
                chances[1 + value] = predictor.at(&self.values, &row[layout.width..]);
            }
            logit::row_to_chances(&mut chances);
            masses = Masses([chances[1], chances[2]]);
        }
        match layout.trials {
            Some(input) => question(&Binomial { trials: row[input] }, values, masses),
            None => question(&*layout.law, values, masses),
        }
    }
}

impl Density for Varying {
    fn hazards(&self) -> Option<&dyn Hazards> {
        Some(self)
    }

    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let (mut work, chunks) = (self.work(rows), rows.chunks());
        for pair in 0..self.layout.pairs() {
            self.prepare(pair, &mut work);
            self.score(pair, &mut work);
            let out = &mut out[pair / self.layout.width * chunks..][..chunks];
            dispatch!(rows.level, |simd| {
                for ((out, log), x) in out.iter_mut().zip(work.logs.all()).zip(work.scored.all()) {
                    out.add(masked(present(x.load(simd)), settled(log.load(simd))));
                }
            });
        }
    }

    fn write_plain(&self, rows: &Rows, (out, order): (&mut [Lanes], Order)) -> bool {
        let layout = &*self.layout;
        if layout.width > 1 || layout.support.high != 1.0 || !layout.support.whole {
            return false;
        }
        let mut work = self.work(rows);
        let [mut chances, mut best] = [1; 2].map(|columns| Spare::new(columns, rows.chunks()));
        best.all_mut().fill(Lanes::ZERO);
        for state in 0..layout.pairs() {
            self.prepare(state, &mut work);
            if !layout.law.write_plain(work.block(layout), chances.all_mut()) {
                return false;
            }
            let columns = chances.all().iter().zip(best.all_mut()).enumerate();
            dispatch!(rows.level, |simd| for (chunk, (own, best)) in columns {
                out[order.at(chunk, state)] = *own;
                *best = best.load(simd).max(own.load(simd)).into();
            });
        }
        dispatch!(rows.level, |simd| {
            let mut least = splat(simd, 1.0);
            for best in best.all() {
                least = least.min(best.load(simd));
            }
            least.simd_ge(UNLIKELY).all_true()
        })
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let (layout, mut work, chunks) = (&*self.layout, self.work(rows), rows.chunks());
        let (own, sums) = statistics.split_at_mut(layout.regressions.statistics_len());
        let (sums, groups): (&mut [Sums], _) =
            (bytemuck::cast_slice_mut(sums), layout.groups_per_pair());
        layout.regressions.accumulate((rows, layout.width), own, &mut |group, factors| {
            let pair = group / groups;
            if !group.is_multiple_of(groups) {
                exp_all(rows.level, work.chances.all_mut());
                let (columns, fitted) = ((work.chances.all(), work.shares.all()), &[1, 2]);
                return logit::write_factors(
                    rows.level,
                    columns,
                    &fitted[..layout.inflation.count()],
                    factors,
                );
            }
            self.prepare(pair, &mut work);
            if groups > 1 {
                self.score(pair, &mut work);
            }
            self.weigh(&weights[pair / layout.width * chunks..][..chunks], &mut work);
            layout.law.write_factors(work.block(layout), work.shares.column(0), factors);
            self.add_sums(pair, &work, &mut sums[pair]);
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        for column in 0..self.layout.width {
            row[column] = self.ask((state, column, row), |law, values, masses| {
                masses.draw((law, values), self.layout.support, random)
            });
        }
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        self.ask((state, column, row), |law, values, masses| masses.tails(law.tails(values, x), x))
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        self.ask((state, column, row), |law, values, masses| masses.mean(law.mean(values)))
    }

    fn resultant(&self, state: usize, column: usize, row: &[f64]) -> (f64, f64) {
        self.ask((state, column, row), |law, values, _| law.resultant(values))
    }
}
