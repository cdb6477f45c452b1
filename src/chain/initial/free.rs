//! A start with a probability of its own for each state.

use std::borrow::Cow;

use super::Initial;
use crate::chain::transition::TransitionModel;
use crate::chain::{Chain, ChainStatistics};
use crate::error::Result;
use crate::params::{Derivatives, Update};

pub(super) struct Free;

impl Initial for Free {
    fn update(
        &self,
        (model, chain): (&dyn TransitionModel, &Chain),
        ChainStatistics { starts, transitions, .. }: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        update.set_shares(0..starts.len(), |state| starts[state]);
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
