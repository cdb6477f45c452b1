//! The scale on which a parameter is linear in covariates.

use crate::params::Domain;

/// The largest log, or log odds, that is taken at its word. The `exp` of more would overflow.
pub(crate) const LARGEST_LOG: f64 = 700.0;

/// Log odds past this would give a probability that rounds to one.
const CERTAIN: f64 = 36.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    /// The usual link of a parameter.
    pub fn of(domain: Domain) -> Self {
        match domain {
            Domain::Real | Domain::Covariance => Self::Identity,
            Domain::Positive | Domain::Rate => Self::Log,
            Domain::Probability | Domain::Simplex => Self::Logit,
        }
    }

    /// How far from zero a predictor may be.
    pub fn reach(self) -> f64 {
        if self == Self::Identity { f64::MAX } else { LARGEST_LOG }
    }

    /// The predictor at which the parameter has this value.
    pub fn predictor(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => value.ln().clamp(-LARGEST_LOG, LARGEST_LOG),
            Self::Logit => (value.ln() - (-value).ln_1p()).clamp(-LARGEST_LOG, CERTAIN),
        }
    }

    /// The value of the parameter at a predictor.
    pub fn value(self, predictor: f64) -> f64 {
        let predictor = predictor.clamp(-self.reach(), self.reach());
        match self {
            Self::Identity => predictor,
            Self::Log => predictor.exp(),
            Self::Logit => (1.0 + (-predictor).exp()).recip(),
        }
    }

    /// The slope of [`Self::value`].
    pub fn slope(self, predictor: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Log => self.value(predictor),
            Self::Logit => self.value(predictor) * self.value(-predictor),
        }
    }
}
