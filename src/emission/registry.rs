//! The list of emission families, as plain data that can be stored and sent.

use serde::{Deserialize, Serialize};

use super::categorical::{self, Categorical};
use super::custom::{Custom, Supplied};
use super::evidence::Evidence;
use super::gaussian::{self, Covariance};
use super::mixture::Mixture;
use super::multinomial::Multinomial;
use super::start::Start;
use super::univariate::{self, Base, Inflation, Univariate};
use super::{Family, Links, Setting};
use crate::data::profile::Scale;
use crate::data::terms::{Learned, Terms};
use crate::error::{Result, ensure, invalid};
use crate::linear::Slopes;
use crate::params::{ParameterBlock, Penalty, Role};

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
        #[serde(default, skip_serializing_if = "Slopes::are_plain")]
        slopes: Slopes,
    },
    /// `weights` (K, `components`), and the parameters of `family` with that second axis.
    Mixture { family: Box<Emission>, components: usize },
    /// A `law` of one number, a diagonal Gaussian or a categorical, whose parameters may depend on
    /// covariates. Such a parameter `x` becomes `x_coef`, with a last axis for the intercept and the
    /// slopes of its usual link. A row that lacks a covariate is not scored.
    Linked { law: Box<Emission>, links: Links },
    /// `rates` (K, D).
    Poisson,
    /// `rates` and `zero_prob` (K, D), which is the chance of a zero that is not the Poisson's own.
    ZeroInflatedPoisson,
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
    /// The same, and `one_prob`.
    OneInflatedBeta { zero_inflated: bool },
    /// `locs`, `scales` and `dfs` (K, D).
    StudentT,
    /// `locs` (K, D), the scale matrices `scales` in the shape of a Gaussian's `covars`, and `dfs`
    /// (K,).
    MultivariateT { covariance: Covariance },
    /// `means` and `concentrations` (K, D), for angles in radians.
    VonMises,
    /// `means` and `dispersions` (K, D). The variance is `mean + dispersion * mean²`.
    NegativeBinomial,
    /// The same, and `zero_prob`.
    ZeroInflatedNegativeBinomial,
    /// `probs` (K, D), for successes in `trials`.
    Binomial { trials: u32 },
    /// `probs` (K, D), for rows of counts given their total. `trials` is used only to draw rows.
    Multinomial { trials: u32 },
    /// For [`Spec::start`](crate::Spec::start), with no columns: `startprob_coef` (K, 1 + C) has the
    /// log odds of each first state against the `reference`. `links` lists the covariates of
    /// `startprob`, which are read in first rows.
    ///
    /// `clusters` makes the model a mixture of chains. It has the number of states in each, and no
    /// transition joins two. The log odds are then of the clusters and need no covariate, and each
    /// cluster has a start of its own, named like `clusters.0.startprob`.
    Start {
        links: Links,
        reference: usize,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        clusters: Vec<usize>,
    },
    /// No parameters: one column holds the state where it is known.
    Labels,
    /// No parameters: K columns hold each state's log-density.
    LogDensities,
    /// A family that the caller works out, with whatever parameters it names.
    Custom(Custom),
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
                initial: false,
            }),
            Self::Mixture { ref family, .. } => family.terms(emitted),
            _ => None,
        }
    }

    /// What its parameters depend on, if that is through links.
    pub(crate) fn links(&self) -> Option<&Links> {
        match self {
            Self::Linked { links, .. } | Self::Start { links, .. } => Some(links),
            Self::Mixture { family, .. } => family.links(),
            _ => None,
        }
    }

    /// The `blocks` of its family, with any ridge on a regression. Least squares knows nothing of
    /// that, so those coefficients are left to Fisher scoring, which is exact for them.
    pub(crate) fn shrunk(
        &self,
        mut blocks: Vec<ParameterBlock>,
        emitted: &[usize],
        scales: &[Scale],
    ) -> Result<Vec<ParameterBlock>> {
        let (slopes, terms) = match (self, self.terms(emitted)) {
            (Self::Mixture { family, .. }, _) => return family.shrunk(blocks, emitted, scales),
            (Self::Regression { slopes, .. }, Some(terms)) => (slopes, terms),
            _ => return Ok(blocks),
        };
        let columns: Vec<usize> = terms.regressors().iter().map(|input| input.column).collect();
        ensure!(
            slopes.ridge == 0.0 || !columns.is_empty(),
            "ridge acts on slopes: give lags or covariates too"
        );
        let ridge = slopes.ridge_on((&columns, terms.intercept), scales)?;
        let coefficients = blocks.iter_mut().find(|block| block.role == Role::Location);
        if let Some((block, ridge)) = coefficients.zip(ridge) {
            let sd = |&column: &usize| scales.get(column).map_or(1.0, |own| own.variance.sqrt());
            let units = emitted.iter().map(sd).collect();
            (block.penalty, block.has_closed_form) = (Some(Penalty { ridge, units }), false);
        }
        Ok(blocks)
    }

    pub(crate) fn build(&self, setting: &Setting) -> Result<Box<dyn Family>> {
        self.build_with(setting, None)
    }

    pub(crate) fn build_with(
        &self,
        setting: &Setting,
        learned: Option<&Learned>,
    ) -> Result<Box<dyn Family>> {
        let width = setting.columns.len();
        ensure!(
            (width == 0) == matches!(self, Self::Start { .. }),
            "an emission needs at least one column, and a start has none"
        );
        Ok(match *self {
            Self::Start { ref links, reference, ref clusters } => {
                Box::new(Start::new((setting, learned), links, reference, clusters)?)
            }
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
            Self::Linked { ref law, ref links } => {
                ensure!(
                    links.trials.is_none() || matches!(**law, Self::Binomial { .. }),
                    "only a Binomial takes its trials from a column"
                );
                match **law {
                    Self::Categorical { symbols } => {
                        Box::new(categorical::Linked::new((setting, learned), symbols, links)?)
                    }
                    _ => Box::new(univariate::Linked::new(
                        (setting, learned),
                        law.for_links(setting, links)?,
                        links,
                    )?),
                }
            }
            Self::Multinomial { trials } => Box::new(Multinomial::new(setting, trials)),
            Self::Custom(ref custom) => Box::new(Supplied::new(setting, custom)?),
            Self::Labels => Box::new(Evidence::labels(setting)?),
            Self::LogDensities => Box::new(Evidence::log_densities(setting)?),
            _ => self.of_one_number(setting)?.plain,
        })
    }

    /// The law of a univariate family, and that family.
    fn of_one_number(&self, setting: &Setting) -> Result<Base> {
        use univariate::*;
        let zeros = |zeros| (setting, Inflation { zeros, ones: false });
        Ok(match *self {
            Self::Poisson => base(Poisson, zeros(false)),
            Self::ZeroInflatedPoisson => base(Poisson, zeros(true)),
            Self::Exponential => base(Exponential, zeros(false)),
            Self::Gamma { zero_inflated } => base(Gamma, zeros(zero_inflated)),
            Self::LogNormal { zero_inflated } => base(LogNormal, zeros(zero_inflated)),
            Self::Weibull { zero_inflated } => base(Weibull, zeros(zero_inflated)),
            Self::Beta { zero_inflated } => base(Beta, zeros(zero_inflated)),
            Self::OneInflatedBeta { zero_inflated } => {
                base(Beta, (setting, Inflation { zeros: zero_inflated, ones: true }))
            }
            Self::StudentT => base(StudentT, zeros(false)),
            Self::VonMises => base(VonMises, zeros(false)),
            Self::NegativeBinomial => base(NegativeBinomial, zeros(false)),
            Self::ZeroInflatedNegativeBinomial => base(NegativeBinomial, zeros(true)),
            Self::Binomial { trials } => base(Binomial::new(trials)?, zeros(false)),
            _ => {
                return Err(invalid!(
                    "covariates act on a family of independent columns, such as a diagonal Gaussian: \
                 for correlated ones use Regression"
                ));
            }
        })
    }

    fn for_links(&self, setting: &Setting, links: &Links) -> Result<Base> {
        let Self::Gaussian { covariance: Covariance::Diag, min_variance } = *self else {
            let base = self.of_one_number(setting)?;
            let by_row = Box::new(univariate::Binomial::BY_ROW);
            return Ok(if links.trials.is_some() { Base { law: by_row, ..base } } else { base });
        };
        ensure!(
            min_variance.is_none() || !links.covariates.contains_key("covars"),
            "min_variance cannot hold variances that depend on covariates: leave it out"
        );
        let (law, plain) = (Box::new(univariate::Normal), self.build(setting)?);
        Ok(Base { law, inflation: Inflation::default(), plain, min_variance })
    }
}

fn base(law: impl Univariate, (setting, inflation): (&Setting, Inflation)) -> Base {
    let plain = univariate::per_column(law, setting, inflation);
    Base { law: Box::new(law), inflation, plain, min_variance: None }
}
