//! Gaussian emissions, with constant means or means that are linear in other inputs.

mod bridged;
mod common;
mod conditional;
mod context;
mod correlated;
mod covariance;
mod diagonal;
mod gaps;
mod latent;
mod ldl;
mod least_squares;
mod linear;
mod pattern;
mod rare;
mod stretch;
mod transposed;

pub use covariance::Covariance;
use covariance::Spread;
pub(super) use linear::Design;

use super::{Family, Setting};
use crate::error::Result;

pub(super) fn build(
    setting: &Setting,
    covariance: Covariance,
    min_variance: Option<f64>,
    design: Option<Design>,
) -> Result<Box<dyn Family>> {
    let spread = Spread::new(setting, covariance, min_variance)?;
    Ok(if design.is_none() && !spread.has_correlations() {
        Box::new(diagonal::Diagonal::new(setting, spread))
    } else {
        Box::new(linear::Linear::new(setting, spread, design))
    })
}
