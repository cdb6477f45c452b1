//! Rows of counts, given their total. With gaps, the counts that are seen given *their* total.

use super::univariate::{Binomial, Law};
use super::{Density, Family, Setting};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::Result;
use crate::numeric::random::Random;
use crate::numeric::special::{Tails, by_size, deviance_lanes, ln_factorial, stirling_rest_lanes};
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};
use crate::simd::elementary::ln;
use crate::simd::lanes::*;

pub(super) struct Multinomial {
    block: ParameterBlock,
    inputs: Vec<Input>,
    trials: u32,
}

impl Multinomial {
    pub fn new(setting: &Setting, trials: u32) -> Self {
        let block =
            setting.block("probs", &[setting.columns.len()], Domain::Simplex, Role::Location);
        Self { block, inputs: setting.inputs(Support::COUNT), trials }
    }
}

impl Family for Multinomial {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (width, logs) = (self.block.row_len(), values.iter().map(|p| p.ln()).collect());
        Ok(Box::new(Shares { width, plain: values.to_vec(), logs, trials: self.trials }))
    }

    fn statistics_len(&self) -> usize {
        self.block.len()
    }

    fn update(&self, counts: &[f64], update: &mut Update) {
        let width = self.block.row_len();
        for first in (0..counts.len()).step_by(width) {
            update.set_shares(first..first + width, |column| counts[first + column]);
        }
    }

    fn derivatives(&self, values: &[f64], counts: &[f64], out: &mut Derivatives) {
        out.add_counts(0, values, |at| counts[at]);
    }

    fn recentre(&self, _: &[f64], _: &[f64], _: &mut [f64]) -> bool {
        true
    }

    fn neutral(&self) -> Vec<f64> {
        vec![1.0 / self.block.row_len() as f64; self.block.len()]
    }

    fn cost(&self) -> f64 {
        1.0 + 0.6 * self.block.row_len() as f64
    }
}

struct Shares {
    width: usize,
    plain: Vec<f64>,
    logs: Vec<f64>,
    trials: u32,
}

impl Shares {
    fn state(&self, state: usize) -> &[f64] {
        &self.plain[state * self.width..][..self.width]
    }

    /// The probability that a state gives to the columns that are seen in each row of a chunk.
    #[inline(always)]
    fn seen_share<S: Simd>(&self, simd: S, rows: &Rows, state: usize, chunk: usize) -> Vector<S> {
        let mut share = splat(simd, 0.0);
        for (column, &probability) in self.state(state).iter().enumerate() {
            share +=
                masked(present(rows.column(column)[chunk].load(simd)), splat(simd, probability));
        }
        share.max(f64::MIN_POSITIVE)
    }

    /// The log-density in its saddle-point form.
    #[inline(always)]
    fn large_log<S: Simd>(&self, simd: S, rows: &Rows, state: usize, chunk: usize) -> Vector<S> {
        let (total, share) =
            (seen_total(simd, rows, chunk), self.seen_share(simd, rows, state, chunk));
        let mut log = stirling_rest_lanes(total);
        for (column, &probability) in self.state(state).iter().enumerate() {
            let count = rows.column(column)[chunk].load(simd);
            let mean = splat(simd, probability) / share * total;
            log -= masked(
                present(count),
                stirling_rest_lanes(count) + deviance_lanes(count, mean, count - mean),
            );
        }
        log
    }
}

#[inline(always)]
fn seen_count<S: Simd>(simd: S, rows: &Rows, column: usize, chunk: usize) -> Vector<S> {
    let count = rows.column(column)[chunk].load(simd);
    masked(present(count), count)
}

#[inline(always)]
fn seen_total<S: Simd>(simd: S, rows: &Rows, chunk: usize) -> Vector<S> {
    let mut total = splat(simd, 0.0);
    for column in 0..rows.width() {
        total += seen_count(simd, rows, column, chunk);
    }
    total
}

fn has_gaps(rows: &Rows) -> bool {
    (0..rows.width()).any(|column| rows.has_gaps(column))
}

impl Density for Shares {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let gaps = has_gaps(rows);
        dispatch!(rows.level, |simd| {
            for chunk in 0..rows.chunks() {
                let total = seen_total(simd, rows, chunk);
                let mut orderings = ln_factorial(total);
                for column in 0..self.width {
                    orderings -= ln_factorial(seen_count(simd, rows, column, chunk));
                }
                for (state, logs) in self.logs.chunks_exact(self.width).enumerate() {
                    let mut log = orderings;
                    for column in 0..self.width {
                        let count = rows.column(column)[chunk].load(simd);
                        log += masked(count.simd_gt(0.0), count * logs[column]);
                    }
                    if gaps {
                        log -= total * ln(self.seen_share(simd, rows, state, chunk));
                    }
                    let log = by_size(
                        total,
                        log,
                        #[inline(always)]
                        move || self.large_log(simd, rows, state, chunk),
                    );
                    out[state * rows.chunks() + chunk].add(masked(total.simd_gt(0.0), log));
                }
            }
        });
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], counts: &mut [f64]) {
        let gaps = has_gaps(rows);
        let mut trials = vec![Lanes::ZERO; rows.chunks()];
        dispatch!(rows.level, |simd| {
            for (state, weights) in weights.chunks_exact(rows.chunks()).enumerate() {
                // A missing count is expected to be its share of the trials that the rest imply.
                for chunk in 0..if gaps { rows.chunks() } else { 0 } {
                    let seen = seen_total(simd, rows, chunk) * weights[chunk].load(simd);
                    trials[chunk] = (seen / self.seen_share(simd, rows, state, chunk)).into();
                }
                for (column, &probability) in self.state(state).iter().enumerate() {
                    let mut sum = splat(simd, 0.0);
                    for ((count, weight), trials) in
                        rows.column(column).iter().zip(weights).zip(&trials)
                    {
                        let count = count.load(simd) * weight.load(simd);
                        sum += present(count).select(count, trials.load(simd) * probability);
                    }
                    counts[state * self.width + column] += sum.reduce_sum();
                }
            }
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        let (mut trials, mut left) = (f64::from(self.trials), 1.0);
        for (count, &probability) in row[..self.width - 1].iter_mut().zip(self.state(state)) {
            *count = Binomial { trials }.draw([(probability / left).min(1.0), 0.0, 0.0], random);
            (trials, left) = (trials - *count, (left - probability).max(0.0));
        }
        row[self.width - 1] = trials;
    }

    /// Given the total of what is seen in `row`, or the usual trials if nothing is.
    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        let seen = row.iter().zip(self.state(state)).filter(|(count, _)| !count.is_nan());
        let totals =
            seen.map(|(&count, &share)| (count, share)).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
        let (trials, share) = totals.unwrap_or((self.trials.into(), 1.0));
        Binomial { trials }.tails([(self.state(state)[column] / share).min(1.0), 0.0, 0.0], x)
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        f64::from(self.trials) * self.state(state)[column]
    }
}
