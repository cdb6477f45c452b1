//! A start in every state alike, for a model whose covariates say the rest.

use std::borrow::Cow;

use super::Initial;
use crate::chain::transition::TransitionModel;
use crate::chain::{Chain, ChainStatistics};
use crate::error::Result;
use crate::params::{Derivatives, Update};

pub(super) struct Even;

impl Initial for Even {
    fn is_derived(&self) -> bool {
        true
    }

    fn update(
        &self,
        (model, chain): (&dyn TransitionModel, &Chain),
        ChainStatistics { starts, transitions, .. }: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        model.update(chain, transitions, &mut update.part(starts.len()..update.values.len()))
    }

    fn derivatives<'a>(
        &self,
        _: (&dyn TransitionModel, &Chain),
        _: &[f64],
        statistics: ChainStatistics<'a>,
        _: &mut Derivatives,
    ) -> Cow<'a, [f64]> {
        Cow::Borrowed(statistics.transitions)
    }
}
