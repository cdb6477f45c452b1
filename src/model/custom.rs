//! The parts of a model whose densities are the caller's.

use super::{Placed, Spec, Structure};
use crate::emission::CustomDomain::{Key, Unknown};
use crate::emission::{Custom, Emission};

impl Spec {
    /// Each family of the caller's, with its place among the emissions.
    pub(crate) fn customs(&self) -> impl Iterator<Item = (usize, &Custom)> {
        self.emissions.iter().enumerate().filter_map(|(at, part)| match &part.family {
            Emission::Custom(custom) => Some((at, custom)),
            _ => None,
        })
    }

    /// Whether some densities belong to their states' numbers, and cannot move with the values.
    pub(crate) fn is_pinned(&self) -> bool {
        self.customs().any(|(_, custom)| custom.pinned)
    }

    /// Whether all values can go beyond an update and stay valid. The caller's may be bound by rules,
    /// such as a sum of one, without which the densities would mean nothing.
    pub(crate) fn can_extrapolate(&self) -> bool {
        !self.customs().any(|(_, custom)| custom.has(Unknown) || custom.has(Key))
    }

    /// Whether the caller does some M-step, which leaves its values with no gradient.
    pub(crate) fn is_updated_outside(&self) -> bool {
        self.customs().any(|(_, custom)| custom.updates)
    }
}

impl Structure {
    /// Those that have parameters, and so need the caller during a fit.
    pub fn fitted_customs(&self) -> impl Iterator<Item = (usize, &Placed, &Custom)> {
        let fitted = self.spec.customs().filter(|(_, custom)| !custom.parameters.is_empty());
        fitted.map(|(at, custom)| (at, &self.parts[at], custom))
    }

    /// The nats that their spikes have gained, from the flat statistics of an E-step.
    pub fn spike_gain(&self, statistics: &[f64]) -> f64 {
        self.fitted_customs().filter_map(|(_, part, _)| statistics.get(part.statistics.start)).sum()
    }

    /// Puts the `old` keys back among `values` that were mixed from two models'.
    pub fn restore_keys(&self, old: &[f64], values: &mut [f64]) {
        for (_, part, _) in self.fitted_customs().filter(|(_, _, custom)| custom.has(Key)) {
            values[part.values.clone()].copy_from_slice(&old[part.values.clone()]);
        }
    }
}
