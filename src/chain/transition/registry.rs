//! The list of transition models, as plain data that can be stored and sent.

use serde::{Deserialize, Serialize};

use super::matrix::from_matrix;
use super::{TransitionModel, TransitionSetting, constant, logistic, semi_markov};
use crate::data::terms::Terms;
use crate::emission::Emission;
use crate::error::Result;

/// How the hidden state moves from row to row. Every kind has `startprob` (K).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
#[non_exhaustive]
pub enum Transitions {
    /// One `transmat` (K, K), whose row `i` is *from* state `i`.
    #[default]
    Constant,

    /// Log odds of moving against staying that are linear in the covariates of the row moved
    /// into: `transitions.coef` (K, K, 1 + C), with the intercept first.
    Logistic {
        /// The columns of the covariates.
        covariates: Vec<usize>,
        /// The transitions that the covariates affect. `None` is all of them.
        moves: Option<Vec<(usize, usize)>>,
    },

    /// A sojourn lasts one row plus a draw from a count family, and then `transmat` picks another
    /// state. The parameters of state 0's family are named like `durations.0.rates`.
    SemiMarkov {
        /// A family for each state, or `None` to stay by the diagonal of `transmat`.
        durations: Vec<Option<Emission>>,
        /// The sojourn beyond which the chance of leaving is constant. `None` follows the families.
        limit: Option<usize>,
    },
}

impl Transitions {
    pub(crate) fn build(
        &self,
        setting: &mut TransitionSetting,
    ) -> Result<Box<dyn TransitionModel>> {
        Ok(match self {
            Self::Constant => from_matrix(constant::Constant::new(setting), setting),
            Self::Logistic { covariates, moves } => {
                Box::new(logistic::Logistic::new(setting, covariates, moves.as_deref())?)
            }
            Self::SemiMarkov { durations, limit } => {
                Box::new(semi_markov::SemiMarkov::new(setting, durations, *limit)?)
            }
        })
    }

    /// The same kind for a model whose state `order[i]` has become state `i`. A kind that is not
    /// listed here keeps its states in their places: they are never sorted or reordered.
    pub(crate) fn renumbered(&self, order: &[usize]) -> Option<Self> {
        #[allow(unreachable_patterns, reason = "a new kind need not be listed")]
        Some(match self {
            Self::Constant => Self::Constant,
            Self::Logistic { covariates, moves } => Self::Logistic {
                covariates: covariates.clone(),
                moves: moves.as_ref().map(|moves| renumbered_pairs(moves, order)),
            },
            Self::SemiMarkov { durations, limit } => Self::SemiMarkov {
                durations: order.iter().map(|&old| durations[old].clone()).collect(),
                limit: *limit,
            },
            _ if order.is_sorted() => self.clone(),
            _ => return None,
        })
    }

    /// What its first block of parameters is the coefficients of, if it is a regression.
    pub(crate) fn terms(&self) -> Option<Terms> {
        let Self::Logistic { covariates, .. } = self else { return None };
        Some(Terms {
            emitted: Vec::new(),
            lags: 0,
            covariates: covariates.clone(),
            intercept: true,
        })
    }
}

/// Pairs of states, once state `order[i]` has become state `i`.
pub(crate) fn renumbered_pairs(pairs: &[(usize, usize)], order: &[usize]) -> Vec<(usize, usize)> {
    let mut place = vec![0; order.len()];
    order.iter().enumerate().for_each(|(new, &old)| place[old] = new);
    pairs.iter().map(|&(from, to)| (place[from], place[to])).collect()
}
