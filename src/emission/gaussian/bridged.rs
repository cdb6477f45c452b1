//! The density of a regression, which also scores the rows that lack a regressor.

use std::sync::{Arc, OnceLock};

use super::correlated::Correlated;
use super::latent::{Joint, by_pattern};
use crate::data::lacking::Lacking;
use crate::data::rows::Rows;
use crate::data::terms::Normal;
use crate::emission::{Density, Points, TailSums, mix};
use crate::numeric::normalise;
use crate::numeric::random::Random;
use crate::numeric::special::{Tails, normal_tails};
use crate::simd::lanes::*;

/// What missing regressors are integrated over.
#[derive(Clone)]
pub(super) enum Context {
    /// Their distribution in training, for all states.
    Learned(Arc<[Normal]>),
    /// Each state's stationary distribution of `len` lagged values. A state that has none takes the
    /// widest. Any `levels` replace the means: each state has one for each regressor, and further
    /// lags take those of the last.
    Stationary { len: usize, levels: Vec<f64> },
}

pub(super) struct Bridged {
    complete: Correlated,
    context: Context,
    /// Each state with each component. Made when the first such row is met.
    /// Empty if the context has no distribution.
    sets: OnceLock<Vec<Joint<Lanes>>>,
}

impl Bridged {
    pub fn new(complete: Correlated, context: Context) -> Self {
        Self { complete, context, sets: OnceLock::new() }
    }

    fn sets(&self) -> &[Joint<Lanes>] {
        self.sets.get_or_init(|| self.joints().unwrap_or_default())
    }

    fn joints(&self) -> Option<Vec<Joint<Lanes>>> {
        let (complete, states) = (&self.complete, 0..self.complete.states());
        let mut settled: Vec<Normal>;
        let contexts: Vec<&Normal> = match &self.context {
            Context::Learned(mixture) => states.clone().flat_map(|_| mixture.iter()).collect(),
            Context::Stationary { len, levels } => {
                let of_state = |state| {
                    let noise = (&complete.noise(state).matrix()[..], complete.width);
                    Normal::stationary(complete.state_coefficients(state), noise, *len)
                };
                let stationary: Vec<_> = states.clone().map(of_state).collect();
                let volume = |normal: &Normal| -> f64 {
                    normal.covariance.iter().step_by(len + 1).map(|variance| variance.ln()).sum()
                };
                let widest =
                    stationary.iter().flatten().max_by(|a, b| volume(a).total_cmp(&volume(b)))?;
                settled =
                    stationary.iter().map(|own| own.as_ref().unwrap_or(widest).clone()).collect();
                for (own, levels) in settled.iter_mut().zip(levels.chunks(complete.basis.len())) {
                    let further = levels[levels.len() - complete.width..].iter().cycle();
                    own.mean = levels.iter().chain(further).take(*len).copied().collect();
                }
                settled.iter().collect()
            }
        };
        let joint = |(at, context): (usize, &Normal)| {
            let state = at / self.components();
            Joint::new(complete.state_coefficients(state), complete.noise(state), context)
        };
        let joints = contexts.into_iter().enumerate().map(joint).collect::<Option<Vec<_>>>()?;
        Some(joints.chunks(LANES).map(Joint::transposed).collect())
    }

    fn components(&self) -> usize {
        match &self.context {
            Context::Learned(mixture) => mixture.len(),
            Context::Stationary { .. } => 1,
        }
    }

    /// Visits each row's index with each state, its log-density and its components' shares in that.
    fn score(
        &self,
        (level, lacking, order): (Level, &Lacking, &[usize]),
        mut visit: impl FnMut(usize, usize, f64, &[f64]),
    ) {
        let (known, count) = ((lacking, order, &*self.complete.basis), self.components());
        let score = |set: &Joint<Lanes>| dispatch!(level, |simd| set.score(simd, known, count > 1));
        let logs: Vec<_> = self.sets().iter().map(score).collect();
        let (mut weights, mut shares) = (vec![0.0; count], vec![0.0; count]);
        for index in 0..order.len() {
            let log = |at: usize, kind: usize| logs[at / LANES][index][kind].0[at % LANES];
            (0..count).for_each(|at| weights[at] = log(at, 1));
            let peak = weights.iter().copied().fold(f64::MIN, f64::max);
            let total = to_shares(&mut weights) - peak;
            for state in 0..self.complete.states() {
                for at in 0..count {
                    shares[at] = log(state * count + at, 0) + (log(at, 1) - peak - total);
                }
                visit(index, state, to_shares(&mut shares), &shares);
            }
        }
    }

    fn add_lacking(&self, rows: &Rows, out: &mut [Lanes]) {
        let Some(lacking) = rows.lacking().filter(|_| self.bridges_gaps()) else { return };
        let (out, len): (&mut [f64], _) = (bytemuck::cast_slice_mut(out), rows.chunks() * LANES);
        self.score((rows.level, lacking, &by_pattern(lacking)), |index, state, log, _| {
            out[state * len + lacking.places[index]] += log;
        });
    }

    /// The mean over the components of a `pair` that depends on a column's mean and variance, if
    /// `row` lacks a regressor. Further lags that do not follow its inputs are taken as missing.
    fn predict(
        &self,
        (state, column, row): (usize, usize, &[f64]),
        pair: impl Fn(f64, f64) -> (f64, f64),
    ) -> Option<(f64, f64)> {
        let (width, basis) = (self.complete.width, &*self.complete.basis);
        row[width..][..basis.len()].iter().find(|value| value.is_nan())?;
        let (sets, mut row, count) = (self.sets(), row.to_vec(), self.components());
        row[..width].fill(f64::NAN);
        row.resize(sets.first()?.size(), f64::NAN);
        let first = state * count;
        let predict = |set: &Joint<Lanes>| {
            dispatch!(Level::new(), |simd| set.predict(simd, (&row, basis), column))
        };
        let found: Vec<_> =
            sets[first / LANES..(first + count).div_ceil(LANES)].iter().map(predict).collect();
        let each = |at: usize| {
            found[(first % LANES + at) / LANES].map(|lanes| lanes.0[(first + at) % LANES])
        };
        let mut shares: Vec<f64> = (0..count).map(|at| each(at)[2]).collect();
        to_shares(&mut shares);
        Some(mix(shares.into_iter().enumerate(), |at| pair(each(at)[0], each(at)[1])))
    }
}

/// Turns logs into shares of their total, and returns its log.
fn to_shares(logs: &mut [f64]) -> f64 {
    if let [only] = logs {
        return std::mem::replace(only, 1.0);
    }
    let peak = logs.iter().copied().fold(f64::MIN, f64::max);
    logs.iter_mut().for_each(|log| *log = (*log - peak).exp());
    peak + normalise(logs).ln()
}

impl Density for Bridged {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.complete.add_log(rows, out);
        self.add_lacking(rows, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.complete.write_log(rows, out);
        self.add_lacking(rows, out);
    }

    fn bridges_gaps(&self) -> bool {
        !self.sets().is_empty()
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        self.complete.accumulate(rows, weights, statistics);
        let Some(lacking) = rows.lacking().filter(|_| self.bridges_gaps()) else { return };
        let (order, count, states) =
            (by_pattern(lacking), self.components(), self.complete.states());
        let weights: &[f64] = bytemuck::cast_slice(weights);
        // For each row, the weight of each state with each component.
        let lanes = self.sets().len() * LANES;
        let mut shared = vec![0.0; order.len() * lanes];
        let mut share = |index: usize, state: usize, _, shares: &[f64]| {
            let weight = weights[state * rows.chunks() * LANES + lacking.places[index]];
            let own = shared[index * lanes + state * count..].iter_mut();
            own.zip(shares).for_each(|(to, share)| *to = weight * share);
        };
        if count > 1 {
            self.score((rows.level, lacking, &order), share);
        } else {
            (0..order.len() * states).for_each(|at| share(at / states, at % states, 0.0, &[1.0]));
        }
        let (known, len) =
            ((lacking, &order[..], &*self.complete.basis), statistics.len() / states);
        for (set, first) in self.sets().iter().zip((0..).step_by(LANES)) {
            let weights = |index| Lanes(per_lane(|lane| shared[index * lanes + first + lane]));
            let moments = dispatch!(rows.level, |simd| set.moments(simd, known, weights));
            for at in first..(first + LANES).min(states * count) {
                let sums = statistics[at / count * len..].iter_mut();
                sums.zip(&moments).for_each(|(sum, moment)| *sum += moment.0[at - first]);
            }
        }
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        self.complete.draw(state, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        let tails = |mean: f64, variance: f64| normal_tails((x - mean) / variance.sqrt());
        self.predict((state, column, row), tails)
            .unwrap_or_else(|| self.complete.tails(state, column, x, row))
    }

    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        self.complete.add_tails(state, points, sums);
        if let Some(lacking) = points.rows.lacking() {
            points.add_each((self, state), lacking.places.iter().copied(), sums);
        }
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        self.predict((state, column, row), |mean, _| (mean, 0.0))
            .map_or_else(|| self.complete.mean(state, column, row), |(mean, _)| mean)
    }
}
