//! A start with a probability of its own for each state.

use std::borrow::Cow;
use std::ops::Range;

use super::{Initial, block};
use crate::chain::transition::TransitionModel;
use crate::chain::{Chain, ChainStatistics};
use crate::error::Result;
use crate::params::{Derivatives, ParameterBlock, Update};

/// It holds the states of any clusters, each of which has a start of its own.
pub(super) struct Free(pub Vec<Range<usize>>);

impl Initial for Free {
    fn blocks(&self, states: usize) -> Vec<ParameterBlock> {
        let own = |at: usize| block(&format!("clusters.{at}.startprob"), self.0[at].len(), 0);
        match self.0.len() {
            0 => vec![block("startprob", states, 1)],
            clusters => (0..clusters).map(own).collect(),
        }
    }

    fn update(
        &self,
        (model, chain): (&dyn TransitionModel, &Chain),
        ChainStatistics { starts, transitions, .. }: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        for own in self.0.iter().cloned().chain(self.0.is_empty().then_some(0..starts.len())) {
            update.set_shares(own.clone(), |at| starts[own.start + at]);
        }
        model.update(chain, transitions, &mut update.part(starts.len()..update.values.len()))
    }

    fn derivatives<'a>(
        &self,
        _: (&dyn TransitionModel, &Chain),
        values: &[f64],
        ChainStatistics { starts, transitions, .. }: ChainStatistics<'a>,
        out: &mut Derivatives,
    ) -> Cow<'a, [f64]> {
        out.add_counts(0, &values[..starts.len()], |state| starts[state]);
        Cow::Borrowed(transitions)
    }
}
