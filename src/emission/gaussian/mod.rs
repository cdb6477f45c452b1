//! Gaussian emissions, with constant means or means that are linear in other inputs, and the
//! multivariate t, which is built on them.

mod bridged;
mod centred;
mod common;
mod conditional;
mod context;
mod correlated;
mod covariance;
mod diagonal;
mod gaps;
mod heavy;
mod histories;
mod latent;
mod ldl;
mod least_squares;
mod linear;
mod pattern;
mod rare;
mod stretch;
mod student;
mod transposed;

pub use covariance::Covariance;
use covariance::Spread;
use linear::{Design, Linear};

use super::{Family, Setting};
use crate::data::terms::{Learned, Terms};
use crate::error::Result;

/// A Gaussian, or with `terms` a regression.
pub(super) fn build(
    setting: &Setting,
    covariance: Covariance,
    min_variance: Option<f64>,
    (terms, learned): (Option<Terms>, Option<&Learned>),
) -> Result<Box<dyn Family>> {
    let spread = Spread::new(setting, covariance, min_variance)?;
    Ok(match terms {
        None if spread.has_correlations() => Box::new(Linear::new(setting, spread, None)),
        None => Box::new(diagonal::Diagonal::new(setting, spread)),
        Some(terms) if terms.centred => {
            Box::new(centred::Centred::new(setting, spread, &terms, learned)?)
        }
        Some(terms) => {
            Box::new(Linear::new(setting, spread, Some(Design::new(setting, &terms, learned)?)))
        }
    })
}

pub(super) fn multivariate_t(setting: &Setting, covariance: Covariance) -> Result<Box<dyn Family>> {
    Ok(Box::new(student::MultivariateT::new(setting, Spread::new(setting, covariance, None)?)))
}
