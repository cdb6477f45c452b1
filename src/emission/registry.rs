//! The list of emission families, as plain data that can be stored and sent.

use serde::{Deserialize, Serialize};

use super::categorical::Categorical;
use super::evidence::Evidence;
use super::gaussian::{self, Covariance};
use super::mixture::Mixture;
use super::multinomial::Multinomial;
use super::univariate;
use super::{Family, Setting};
use crate::data::terms::{Learned, Terms};
use crate::error::{Result, ensure};

/// A family of distributions for what a state emits, with its options.
///
/// Parameters are named below with their shapes, for K states and D columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant documents its fields")]
pub enum Emission {
    /// `emissionprob` (K, `symbols`), for one column of codes from zero.
    Categorical { symbols: usize },
    /// `means` (K, D) and `covars`. `min_variance` replaces the floor taken from the data.
    Gaussian { covariance: Covariance, min_variance: Option<f64> },
    /// A Gaussian whose mean is linear in an intercept, `lags` earlier rows (nearest first) and
    /// the `covariates` columns: `coef` (K, D, P) and `covars`. Missing ones are integrated out.
    /// If it is `centred`, the intercept and covariates make a mean, and each lag enters less the
    /// mean of its own row.
    Regression {
        covariance: Covariance,
        min_variance: Option<f64>,
        lags: usize,
        covariates: Vec<usize>,
        intercept: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        centred: bool,
    },
    /// `weights` (K, `components`), and the parameters of `family` with that second axis.
    Mixture { family: Box<Emission>, components: usize },
    /// `rates` (K, D).
    Poisson,
    /// `rates` (K, D).
    Exponential,
    /// `means` and `sds` (K, D), and `zero_prob` if `zero_inflated`.
    Gamma { zero_inflated: bool },
    /// `log_means` and `log_sds` (K, D), and `zero_prob` if `zero_inflated`.
    LogNormal { zero_inflated: bool },
    /// `scales` and `shapes` (K, D), and `zero_prob` if `zero_inflated`.
    Weibull { zero_inflated: bool },
    /// `alphas` and `betas` (K, D), and `zero_prob` if `zero_inflated`.
    Beta { zero_inflated: bool },
    /// `locs`, `scales` and `dfs` (K, D).
    StudentT,
    /// `locs` (K, D), the scale matrices `scales` in the shape of a Gaussian's `covars`, and `dfs`
    /// (K,).
    MultivariateT { covariance: Covariance },
    /// `means` and `concentrations` (K, D), for angles in radians.
    VonMises,
    /// `means` and `dispersions` (K, D). The variance is `mean + dispersion * mean²`.
    NegativeBinomial,
    /// `probs` (K, D), for successes in `trials`.
    Binomial { trials: u32 },
    /// `probs` (K, D), for rows of counts given their total. `trials` is used only to draw rows.
    Multinomial { trials: u32 },
    /// No parameters: one column holds the state where it is known.
    Labels,
    /// No parameters: K columns hold each state's log-density.
    LogDensities,
}

impl Emission {
    /// A Gaussian whose variance floor comes from the data.
    pub fn gaussian(covariance: Covariance) -> Self {
        Self::Gaussian { covariance, min_variance: None }
    }

    /// What the means of these `emitted` columns are linear in, for a regression.
    pub(crate) fn terms(&self, emitted: &[usize]) -> Option<Terms> {
        match *self {
            Self::Regression { lags, ref covariates, intercept, centred, .. } => Some(Terms {
                emitted: emitted.to_vec(),
                lags,
                covariates: covariates.clone(),
                intercept,
                centred,
            }),
            Self::Mixture { ref family, .. } => family.terms(emitted),
            _ => None,
        }
    }

    pub(crate) fn build(&self, setting: &Setting) -> Result<Box<dyn Family>> {
        self.build_with(setting, None)
    }

    pub(crate) fn build_with(
        &self,
        setting: &Setting,
        learned: Option<&Learned>,
    ) -> Result<Box<dyn Family>> {
        use univariate::*;
        let width = setting.columns.len();
        ensure!(width > 0, "an emission needs at least one column");
        Ok(match *self {
            Self::Categorical { symbols } => Box::new(Categorical::new(setting, symbols)?),
            Self::Gaussian { covariance, min_variance }
            | Self::Regression { covariance, min_variance, .. } => {
                let design = (self.terms(setting.columns), learned);
                gaussian::build(setting, covariance, min_variance, design)?
            }
            Self::MultivariateT { covariance } => gaussian::multivariate_t(setting, covariance)?,
            Self::Mixture { ref family, components } => {
                Box::new(Mixture::new(setting, family, components, learned)?)
            }
            Self::Poisson => per_column(Poisson, setting, false),
            Self::Exponential => per_column(Exponential, setting, false),
            Self::Gamma { zero_inflated } => per_column(Gamma, setting, zero_inflated),
            Self::LogNormal { zero_inflated } => per_column(LogNormal, setting, zero_inflated),
            Self::Weibull { zero_inflated } => per_column(Weibull, setting, zero_inflated),
            Self::Beta { zero_inflated } => per_column(Beta, setting, zero_inflated),
            Self::StudentT => per_column(StudentT, setting, false),
            Self::VonMises => per_column(VonMises, setting, false),
            Self::NegativeBinomial => per_column(NegativeBinomial, setting, false),
            Self::Binomial { trials } => per_column(Binomial::new(trials)?, setting, false),
            Self::Multinomial { trials } => Box::new(Multinomial::new(setting, trials)),
            Self::Labels => Box::new(Evidence::labels(setting)?),
            Self::LogDensities => Box::new(Evidence::log_densities(setting)?),
        })
    }
}
