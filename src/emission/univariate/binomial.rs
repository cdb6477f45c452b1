//! Successes in a fixed number of trials. One trial is a Bernoulli variable.

use rand_distr::Distribution;

use super::*;
use crate::error::{Result, ensure};
use crate::numeric::special::{
    LARGE_COUNT, beta_tails, by_size, deviance_lanes, ln_factorial, ln_gamma, out_of_line,
    stirling_rest, stirling_rest_lanes,
};
use crate::simd::elementary::{exp, ln_1p};

#[derive(Clone, Copy)]
pub(in crate::emission) struct Binomial {
    pub trials: f64,
}

impl Binomial {
    pub fn new(trials: u32) -> Result<Self> {
        ensure!(trials > 0, "n_trials must be at least 1");
        Ok(Self { trials: trials.into() })
    }

    /// For rows that each have their own number of trials.
    pub const BY_ROW: Self = Self { trials: 0.0 };

    #[inline(always)]
    fn trials_in<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        if self.trials > 0.0 { splat(row.x.simd, self.trials) } else { row.trials }
    }

    /// Whether the density takes its saddle-point form.
    #[inline(always)]
    fn is_large(&self) -> bool {
        self.trials >= LARGE_COUNT
    }
}

/// The mean successes and failures, given the log odds and the `odds` of the rarer.
#[inline(always)]
fn expected<S: Simd>(trials: Vector<S>, logit: Vector<S>, odds: Vector<S>) -> [Vector<S>; 2] {
    let (more, is_likely) = (trials / (odds + 1.0), logit.simd_gt(0.0));
    [is_likely.select(more, more * odds), is_likely.select(more * odds, more)]
}

impl Univariate for Binomial {
    const PARAMETERS: &[Parameter] =
        &[Parameter::new("probs", Domain::Probability, Role::Location)];
    const MOMENTS: usize = 1;
    const COSTLY_FEATURES: bool = false;

    fn support(&self) -> Support {
        Support::counts_to(self.trials)
    }

    fn neutral(&self, _: Scale) -> Values {
        [0.5, 0.0, 0.0]
    }

    fn constants(&self, [chance, ..]: Values) -> Constants {
        let orderings =
            if self.is_large() { stirling_rest(self.trials) } else { ln_gamma(self.trials + 1.0) };
        [finite(chance.ln()), finite((-chance).ln_1p()), orderings, chance]
    }

    #[inline(always)]
    fn features<S: Simd>(&self, successes: Vector<S>) -> Features<S> {
        [successes, -successes + self.trials]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, [successes, failures]: Features<S>) -> Vector<S> {
        if self.trials == 1.0 {
            return splat(successes.simd, 0.0);
        }
        if self.is_large() {
            return -stirling_rest_lanes(successes) - stirling_rest_lanes(failures);
        }
        -ln_factorial(successes) - ln_factorial(failures)
    }

    #[inline(always)]
    fn log_density<S: Simd>(
        &self,
        [log_chance, log_rest, orderings, chance]: Constants,
        [successes, failures]: Features<S>,
    ) -> Vector<S> {
        if !self.is_large() {
            return successes.mul_add(log_chance, failures.mul_add(log_rest, orderings));
        }
        let (simd, trials) = (successes.simd, self.trials);
        out_of_line(
            simd,
            #[inline(always)]
            move || {
                let (mean, rest) =
                    (splat(simd, trials * chance), splat(simd, trials * (1.0 - chance)));
                -deviance_lanes(successes, mean, successes - mean)
                    - deviance_lanes(failures, rest, failures - rest)
                    + orderings
            },
        )
    }

    fn update(&self, sample: &Sample) -> Values {
        [
            ((sample.means[0] + sample.prior.count) / (self.trials + 2.0 * sample.prior.count))
                .min(1.0),
            0.0,
            0.0,
        ]
    }

    fn slopes(&self, [chance, ..]: Values, [successes, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        let variance = (chance * (1.0 - chance)).max(f64::MIN_POSITIVE);
        Slopes::single((successes - self.trials * chance) / variance, self.trials / variance)
    }
}

impl Law for Binomial {
    fn draw(&self, [chance, ..]: Values, random: &mut Random) -> f64 {
        let binomial = rand_distr::Binomial::new(self.trials as u64, chance);
        binomial.map_or(f64::NAN, |binomial| binomial.sample(random) as f64)
    }

    fn tails(&self, [chance, ..]: Values, x: f64) -> Tails {
        match x.floor() {
            ..0.0 => (0.0, 1.0),
            x if x >= self.trials => (1.0, 0.0),
            x => beta_tails(self.trials - x, x + 1.0, 1.0 - chance, chance),
        }
    }

    fn mean(&self, [chance, ..]: Values) -> f64 {
        self.trials * chance
    }
}

impl Linkable for Binomial {
    const PREDICTORS: usize = 1;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let (Row { x: successes, predictors: [logit, ..], .. }, trials) =
            (row, self.trials_in(row));
        let (failures, odds) = (trials - successes, exp(-logit.abs()));
        let log =
            successes.mul_add(logit.min(0.0), failures * (-logit).min(0.0)) - trials * ln_1p(odds);
        if self.trials == 1.0 {
            return log;
        }
        let orderings = ln_factorial(trials) - ln_factorial(successes) - ln_factorial(failures);
        let log = by_size(
            trials,
            log + orderings,
            #[inline(always)]
            move || {
                let [mean, rest] = expected(trials, logit, odds);
                stirling_rest_lanes(trials)
                    - stirling_rest_lanes(successes)
                    - stirling_rest_lanes(failures)
                    - deviance_lanes(successes, mean, successes - mean)
                    - deviance_lanes(failures, rest, failures - rest)
            },
        );
        failures.simd_ge(0.0).select(log, splat(log.simd, f64::NEG_INFINITY))
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let (logit, trials) = (row.predictors[0], self.trials_in(row));
        let [chance, rest] = expected(splat(logit.simd, 1.0), logit, exp(-logit.abs()));
        RowSlopes::of_one(row.x * rest - (trials - row.x) * chance, trials * chance * rest)
    }

    fn plain(&self, block: Block, out: &mut [Lanes]) -> bool {
        if self.trials == 1.0 {
            let rows = out.iter_mut().zip(block.values).zip(block.predictors);
            dispatch!(block.level, |simd| for ((out, x), logit) in rows {
                let x = x.load(simd);
                let against = masked(present(x), exp(x.mul_add(-2.0, 1.0) * logit.load(simd)));
                *out = (against + 1.0).recip().into();
            });
        }
        self.trials == 1.0
    }
}
