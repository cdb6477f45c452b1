//! The family of multivariate t distributions, and its M-step.
//!
//! A row is Gaussian with its covariance divided by a hidden gamma variable. So the M-step is the
//! Gaussian's, on rows that are weighted by the mean of that variable.

use super::Spread;
use super::heavy::{Heavy, TailMoments};
use super::linear::Linear;
use crate::data::input::Input;
use crate::emission::univariate::FREEDOM;
use crate::emission::{Density, Family, Footprint, Setting};
use crate::error::Result;
use crate::numeric::solve::uphill_step;
use crate::numeric::special::{digamma, trigamma};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};

/// The degrees of freedom that a fit begins with.
const NEUTRAL_FREEDOM: f64 = 8.0;

/// A t can collapse onto a point that has `ν / (ν + D)` of its rows (Kent and Tyler, 1991), as zero
/// returns on holidays may. So the least `ν` that is fitted rises by this much for each column, as
/// far as the second value.
const LEAST_FREEDOM: (f64, f64) = (0.1, 2.0);

/// A matrix within this factor of its floor rests on it.
const RESTING: f64 = 1.01;

/// Its values and statistics are the Gaussian's, and then each state's degrees of freedom and
/// [`TailMoments`].
pub(super) struct MultivariateT {
    gaussian: Linear,
    dfs: ParameterBlock,
}

/// The derivatives of a state's expected log-density in the log of its degrees of freedom. The
/// gamma variable is integrated out of them, since EM that keeps it moves them very slowly.
struct FreedomSlopes {
    slope: f64,
    curvature: f64,
    information: f64,
}

impl FreedomSlopes {
    fn new(df: f64, moments: TailMoments) -> Self {
        let (half, mut slope) = (df / 2.0, moments.slope);
        let (mut curvature, mut information) = (moments.curvature, 0.0);
        for (columns, &rows) in moments.rows.iter().enumerate().filter(|(_, rows)| **rows > 0.0) {
            let (columns, sum) = (columns as f64, df + columns as f64);
            let bend = half * half * (trigamma(half) - trigamma(sum / 2.0));
            slope += rows * (half * (digamma(sum / 2.0) - digamma(half)) - columns / 2.0);
            curvature += rows * (columns / 2.0 - bend);
            information += rows * (bend - half * columns * (sum + 4.0) / (sum * (sum + 2.0)));
        }
        Self { slope, curvature: curvature + slope, information }
    }
}

impl MultivariateT {
    pub fn new(setting: &Setting, spread: Spread) -> Self {
        let dfs = setting.block("dfs", &[], Domain::Positive, Role::Shape);
        let least = (LEAST_FREEDOM.0 * spread.width() as f64).clamp(FREEDOM.0, LEAST_FREEDOM.1);
        let dfs = ParameterBlock { limits: (least, FREEDOM.1), ..dfs };
        Self { gaussian: Linear::new(setting, spread, None), dfs }
    }

    fn split_values<'a>(&self, values: &'a [f64]) -> (&'a [f64], &'a [f64]) {
        values.split_at(values.len() - self.dfs.len())
    }

    fn split_statistics<'a>(&self, statistics: &'a [f64]) -> (&'a [f64], Vec<TailMoments<'a>>) {
        let (products, rest) = statistics.split_at(self.gaussian.statistics_len());
        (products, rest.chunks_exact(rest.len() / self.dfs.len()).map(TailMoments::new).collect())
    }

    fn scales<'a>(&self, update: &'a mut Update) -> Update<'a> {
        let end = update.values.len() - self.dfs.len();
        update.part(end - self.gaussian.spread.block.len()..end)
    }

    /// What each state's scatter is divided by. Plain EM takes its `rows`, and then the overall
    /// size of a matrix creeps. Parameter expansion (Liu, Rubin and Wu, 1998) also estimates the
    /// mean of the gamma variable, which has the same fixed points if nothing limits that size.
    fn divisors(&self, products: &[f64], rows: &[f64], update: &mut Update) -> Vec<f64> {
        if update.prior.iter().any(|prior| *prior != Prior::default()) {
            return rows.to_vec();
        }
        let pools = self.gaussian.spread.unlimited_pools(&self.scales(update));
        let dfs = self.split_values(update.values).1;
        let weighted = products.iter().step_by(products.len() / dfs.len());
        let mut sums = vec![(0.0, 0.0); dfs.len()];
        for (((pool, df), weighted), rows) in pools.iter().zip(dfs).zip(weighted).zip(rows) {
            if let &Some(pool) = pool {
                sums[pool] = (sums[pool].0 + df * weighted, sums[pool].1 + df * rows);
            }
        }
        let divisor = |(pool, &rows): (&Option<usize>, &f64)| match pool.map(|pool| sums[pool]) {
            Some((weighted, plain)) if weighted > NO_WEIGHT => rows * weighted / plain,
            _ => rows,
        };
        pools.iter().zip(rows).map(divisor).collect()
    }
}

fn rows_of(moments: &[TailMoments]) -> Vec<f64> {
    moments.iter().map(|own| own.rows.iter().sum()).collect()
}

impl Family for MultivariateT {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let renamed = |(block, name): (_, &str)| ParameterBlock { name: name.into(), ..block };
        let own = self.gaussian.blocks().into_iter().zip(["locs", "scales"]);
        own.map(renamed).chain([self.dfs.clone()]).collect()
    }

    fn inputs(&self) -> Vec<Input> {
        self.gaussian.inputs()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (own, dfs) = self.split_values(values);
        Ok(Box::new(Heavy::new(self.gaussian.correlated(own)?, dfs)))
    }

    fn statistics_len(&self) -> usize {
        let each = TailMoments::len(self.gaussian.spread.width());
        self.gaussian.statistics_len() + self.dfs.len() * each
    }

    /// Few degrees of freedom make a spike as surely as a small matrix does. So they cannot fall
    /// while the matrix rests on its floor, and a state that is widened gets the most of any state.
    fn update(&self, statistics: &[f64], update: &mut Update) {
        let (products, moments) = self.split_statistics(statistics);
        let (rows, first) = (rows_of(&moments), update.values.len() - self.dfs.len());
        let divisors = self.divisors(products, &rows, update);
        let before = self.gaussian.spread.clearances(&self.scales(update));
        self.gaussian.update_over(products, |state| divisors[state], &mut update.part(0..first));
        let after = self.gaussian.spread.clearances(&self.scales(update));
        let most = update.values[first..].iter().copied().fold(0.0, f64::max);
        for (state, moments) in moments.into_iter().enumerate() {
            let df = update.values[first + state];
            if before[state] * RESTING < 1.0 {
                update.set(first + state, most);
            } else if rows[state] > NO_WEIGHT {
                let FreedomSlopes { slope, curvature, .. } = FreedomSlopes::new(df, moments);
                let least = if after[state] < RESTING { df } else { self.dfs.limits.0 };
                let moved = df * uphill_step(slope, curvature).exp();
                update.set(first + state, moved.max(least).min(self.dfs.limits.1));
            }
        }
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        let ((own, dfs), (products, moments)) =
            (self.split_values(values), self.split_statistics(statistics));
        let rows = rows_of(&moments);
        self.gaussian.derivatives_over(own, products, |state| rows[state], out);
        for ((at, &df), moments) in (own.len()..).zip(dfs).zip(moments) {
            let FreedomSlopes { slope, information, .. } = FreedomSlopes::new(df, moments);
            out.add_single(at, slope / df, information / (df * df));
        }
    }

    fn neutral(&self) -> Vec<f64> {
        [self.gaussian.neutral(), vec![NEUTRAL_FREEDOM; self.dfs.len()]].concat()
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        let own = self.split_values(values).0;
        self.gaussian.log_prior(own, &prior[..own.len()])
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let rows = rows_of(&self.split_statistics(statistics).1);
        self.gaussian.footprints_over(self.split_values(values).0, |state| rows[state])
    }

    fn cost(&self) -> f64 {
        1.0 + self.gaussian.cost()
    }
}
