//! The distribution of a regression's regressors and their further lags: from a sample of them, or
//! from the parameters of an autoregression.

use super::correlated::Correlated;
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::data::rows::{Loaded, Rows};
use crate::data::terms::Normal;
use crate::emission::Density;
use crate::numeric::dot;
use crate::numeric::linalg::{rescaled, solve, stationary_covariance};
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::shift::softmax;

const MOST_STEPS: usize = 100;

/// EM stops when the log-likelihood of a row moves by less than this for each column.
const SETTLED: f64 = 1e-4;

/// The share of its variance that each column keeps to itself, so that collinear ones factor.
const RIDGE: f64 = 1e-11;

/// Weighted rows of the context, in standard units.
struct Sample<'a> {
    rows: Rows<'a>,
    /// They sum to one.
    weights: &'a [f64],
    /// The number of rows that they stand for.
    count: f64,
    /// For each column: the variance of its noise, judged by its steps from row to row.
    noise: Vec<f64>,
}

impl<'a> Sample<'a> {
    fn new(inputs: &[Input], rows: Rows<'a>, weights: &'a [f64], count: f64) -> Self {
        let noise = |(at, input): (usize, &Input)| {
            let is_beside =
                |other: &Input| other.column == input.column && other.lag.abs_diff(input.lag) == 1;
            let beside = rows.values(inputs.iter().position(is_beside).unwrap_or(at));
            let pairs = rows.values(at).iter().zip(beside).zip(weights);
            let steps =
                pairs.map(|((a, b), weight)| (a - b, weight)).filter(|(step, _)| !step.is_nan());
            let sum = |power| steps.clone().map(|(step, by)| by * step.powi(power)).sum::<f64>();
            let variance = || sum(2) / sum(0) - (sum(1) / sum(0)).powi(2);
            if sum(2) > 0.0 { variance().max(0.0) / 2.0 } else { 1.0 }
        };
        Self { rows, weights, count, noise: inputs.iter().enumerate().map(noise).collect() }
    }

    /// Runs EM, and returns the mixture with its BIC.
    fn fit(&self, mut mixture: Vec<Normal>) -> Option<(Vec<Normal>, f64)> {
        let (rows, len) = (&self.rows, self.rows.width());
        let mut shares = Panel::zeros(mixture.len(), rows.chunks());
        let (mut logs, mut score) = (Panel::zeros(1, rows.chunks()), f64::NEG_INFINITY);
        for _ in 0..MOST_STEPS {
            let means = mixture.iter().flat_map(|each| each.mean.clone()).collect();
            let matrices = mixture.iter().map(|each| each.covariance.clone());
            let density = Correlated::new(means, Default::default(), (len, 1), matrices).ok()?;
            for (at, each) in mixture.iter().enumerate() {
                shares.values_mut(at).fill(each.share.ln());
            }
            density.add_log(rows, shares.all_mut());
            dispatch!(rows.level, |simd| softmax(simd, shares.all_mut(), logs.all_mut()));
            let last = std::mem::replace(&mut score, dot(logs.values(0), self.weights));
            if score - last < SETTLED * len as f64 {
                break;
            }
            for at in 0..mixture.len() {
                shares.values_mut(at).iter_mut().zip(self.weights).for_each(|(to, by)| *to *= by);
            }
            let mut sums = vec![0.0; mixture.len() * (len + 1).pow(2)];
            density.accumulate(rows, shares.all(), &mut sums);
            for (each, sums) in mixture.iter_mut().zip(sums.chunks_exact((len + 1).pow(2))) {
                self.update(each, sums)?;
            }
            // A row with no values adds to no component. Shares of all the rows would sum to less
            // than one, and the fall in the score would end the run at its first step.
            let total: f64 = mixture.iter().map(|each| each.share).sum();
            mixture.iter_mut().for_each(|each| each.share /= total);
        }
        let (free, count) = (mixture.len() * (len + 1) * (len + 2) / 2, self.count);
        Some((mixture, free as f64 * count.ln() - 2.0 * count * score))
    }

    /// The M-step. A small sample is steadied by a row of noise for each column.
    fn update(&self, normal: &mut Normal, sums: &[f64]) -> Option<()> {
        let (len, count) = (self.noise.len(), self.count * sums[0]);
        let moment = |i: usize, j: usize| sums[i.max(j) * (len + 1) + i.min(j)] / sums[0];
        for i in 0..len {
            normal.mean[i] += moment(i + 1, 0);
            for j in 0..len {
                normal.covariance[i * len + j] =
                    moment(i + 1, j + 1) - moment(i + 1, 0) * moment(j + 1, 0);
            }
            normal.covariance[i * len + i] += RIDGE + self.noise[i] * len as f64 / count;
        }
        normal.share = sums[0];
        (count > 0.5).then_some(())
    }
}

impl Normal {
    /// Fits weighted, row-major values of the `inputs` by EM. Moments taken pair by pair would not
    /// do: in a persistent series their sampling errors are larger than its innovations.
    ///
    /// One Gaussian takes a switch of level for persistence, which pulls the coefficients of lags
    /// towards zero. So mixtures of these numbers of `components` are tried too, and BIC chooses.
    pub fn estimate(
        inputs: &[Input],
        scales: &[Scale],
        (values, weights): (&[f64], &[f64]),
        components: &[usize],
    ) -> Option<Vec<Self>> {
        let (len, total) = (inputs.len(), weights.iter().sum::<f64>());
        let sds: Vec<f64> = scales.iter().map(|scale| scale.variance.sqrt()).collect();
        let standard = |at: usize, row: usize| (values[row * len + at] - scales[at].mean) / sds[at];
        let loaded = Loaded::from_fn(len, weights.len(), standard);
        let mut shares: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
        shares.resize(loaded.chunks() * LANES, 0.0);
        let count = total.max(weights.len() as f64);
        let sample = Sample::new(inputs, loaded.rows(Level::new(), 0..len), &shares, count);
        let covariance = (0..len * len).map(|at| f64::from(at % (len + 1) == 0)).collect();
        let single = sample.fit(vec![Self { share: 1.0, mean: vec![0.0; len], covariance }])?;
        let mixed = components.iter().filter_map(|&count| sample.fit(single.0[0].split(count)));
        let better = |best: (_, f64), other: (_, f64)| if other.1 < best.1 { other } else { best };
        let (mixture, _) = mixed.fold(single.clone(), better);
        let restored = |each: Self| Self {
            mean: (0..len).map(|at| scales[at].mean + each.mean[at] * sds[at]).collect(),
            covariance: rescaled(&each.covariance, &sds),
            share: each.share,
        };
        Some(mixture.into_iter().map(restored).collect())
    }

    /// Narrower Gaussians, spread evenly along the principal axis.
    fn split(&self, count: usize) -> Vec<Self> {
        let len = self.mean.len();
        let mut axis: Vec<f64> = (1..=len).map(|at| 1.0 / at as f64).collect();
        for _ in 0..20 {
            let turned: Vec<f64> = self.covariance.chunks(len).map(|row| dot(row, &axis)).collect();
            let sd = dot(&turned, &axis).sqrt();
            axis = turned.iter().map(|entry| entry / sd).collect();
        }
        let between = 1.0 - 0.5 / count.pow(2) as f64;
        let narrowed =
            |(at, entry): (usize, &f64)| entry - between * axis[at / len] * axis[at % len];
        let component = |at: usize| {
            let place = (2 * at + 1) as f64 / count as f64 - 1.0;
            Self {
                share: 1.0 / count as f64,
                mean: self
                    .mean
                    .iter()
                    .zip(&axis)
                    .map(|(mean, by)| mean + 1.7 * place * by)
                    .collect(),
                covariance: self.covariance.iter().enumerate().map(narrowed).collect(),
            }
        };
        (0..count).map(component).collect()
    }

    /// The stationary distribution of `len` lagged values, nearest row first, if there is one.
    /// `coefficients` holds each column's intercept and slopes.
    pub(super) fn stationary(
        coefficients: &[f64],
        (noise, width): (&[f64], usize),
        len: usize,
    ) -> Option<Self> {
        let (mut companion, mut shocks) = (vec![0.0; len * len], vec![0.0; len * len]);
        let (mut feedback, mut intercepts) = (vec![0.0; width * width], Vec::new());
        // In units of the noise, so that stability does not depend on the data's.
        let sds: Vec<f64> = (0..len).map(|at| noise[at % width * (width + 1)].sqrt()).collect();
        for (i, row) in coefficients.chunks_exact(coefficients.len() / width).enumerate() {
            intercepts.push(row[0] / sds[i]);
            feedback[i * width + i] = 1.0;
            for (j, slope) in row[1..].iter().enumerate() {
                companion[i * len + j] = slope * sds[j] / sds[i];
                feedback[i * width + j % width] -= companion[i * len + j];
            }
            (0..width).for_each(|j| shocks[i * len + j] = noise[i * width + j] / sds[i] / sds[j]);
        }
        (width..len).for_each(|i| companion[i * len + i - width] = 1.0);
        let covariance = rescaled(&stationary_covariance(&companion, &shocks, len)?, &sds);
        let level = solve(&feedback, &intercepts)?;
        Some(Self {
            share: 1.0,
            mean: (0..len).map(|at| level[at % width] * sds[at]).collect(),
            covariance,
        })
    }
}
