//! The distribution of a sequence's first state.

mod even;
mod free;
pub(crate) mod stationary;

use std::borrow::Cow;
use std::ops::Range;

use super::transition::TransitionModel;
use super::{Chain, ChainStatistics, Graph};
use crate::error::Result;
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};

/// A start may depend on the transitions, so it leads the M-step of both. Values here are the whole
/// chain's: the K probabilities of the start, and then those of the transitions.
pub(crate) trait Initial: Send + Sync {
    /// Whether the probabilities follow from other values, and so are never given or counted.
    fn is_derived(&self) -> bool {
        false
    }

    fn blocks(&self, states: usize) -> Vec<ParameterBlock> {
        vec![block("startprob", states, 1)]
    }

    /// If it follows from the `values` of the transitions: sets `start`, and returns the same by
    /// substate.
    fn derive(
        &self,
        _transitions: (&dyn TransitionModel, &Graph),
        _values: &[f64],
        _start: &mut [f64],
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The M-step of the start and of the transitions.
    fn update(
        &self,
        transitions: (&dyn TransitionModel, &Chain),
        statistics: ChainStatistics,
        update: &mut Update,
    ) -> Result<()>;

    /// Adds the derivatives in its own values. Returns the statistics of the transitions, with
    /// whatever makes their gradient account for the start.
    fn derivatives<'a>(
        &self,
        transitions: (&dyn TransitionModel, &Chain),
        values: &[f64],
        statistics: ChainStatistics<'a>,
        out: &mut Derivatives,
    ) -> Cow<'a, [f64]>;
}

fn block(name: &str, len: usize, state_axes: usize) -> ParameterBlock {
    ParameterBlock::new(name, vec![len], Domain::Simplex, state_axes).with_role(Role::Start)
}

/// How a sequence's first state is found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Beginning {
    Free,
    Stationary,
    /// By covariates, which act on the densities of the first row.
    Driven,
}

pub(super) fn build(
    kind: Beginning,
    clusters: &[Range<usize>],
    transitions: &dyn TransitionModel,
) -> Result<Box<dyn Initial>> {
    Ok(match kind {
        Beginning::Free => Box::new(free::Free(clusters.to_vec())),
        Beginning::Stationary => Box::new(stationary::Stationary::new(clusters, transitions)?),
        Beginning::Driven => Box::new(even::Even),
    })
}
