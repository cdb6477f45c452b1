//! The list of transition models, as plain data that can be stored and sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::matrix::from_matrix;
use super::{
    TransitionModel, TransitionSetting, constant, continuous, higher_order, logistic, semi_markov,
    supplied,
};
use crate::data::profile::Scale;
use crate::data::terms::Terms;
use crate::emission::Emission;
use crate::error::Result;
use crate::linear::Slopes;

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
        /// Any ridge, and which covariates are categories.
        #[serde(default, skip_serializing_if = "Slopes::are_plain")]
        slopes: Slopes,
    },

    /// A sojourn lasts one row plus a draw from a count family, and then `transmat` picks another
    /// state. The parameters of state 0's family are named like `durations.0.rates`.
    SemiMarkov {
        /// A family for each state, or `None` to stay by the diagonal of `transmat`.
        durations: Vec<Option<Emission>>,
        /// The sojourn beyond which the chance of leaving is constant. `None` follows the families.
        limit: Option<usize>,
        /// `(column, least, most)` for each covariate of a family, which say how long its sojourns
        /// can be. A fit replaces them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ranges: Vec<(usize, f64, f64)>,
    },

    /// The next state depends on the last `order`: `transmat` has `order + 1` axes, with the oldest
    /// state first. Before its first row, a sequence is taken to have been in its first state.
    HigherOrder {
        /// Two or more.
        order: usize,
    },

    /// Jumps in continuous time, at `transitions.intensities` (K, K) with a zero diagonal. With
    /// covariates `x`, each is multiplied by `exp(coef · (x - origin))`: `transitions.coef` (K, K, C).
    Continuous {
        /// The column of the time from the previous row to each. A first row's is not read.
        interval: usize,
        /// The columns of the covariates, which are read in the row that opens an interval.
        #[serde(default)]
        covariates: Vec<usize>,
        /// The absorbing states whose time of entry is known. One is entered only at a row whose
        /// emissions or labels rule out all the other states.
        #[serde(default)]
        exact: Vec<usize>,
        /// Empty is zeros. A fit then moves it if the intensities there would be out of range.
        #[serde(default)]
        origin: Vec<f64>,
        /// Any ridge, and which covariates are categories.
        #[serde(default, skip_serializing_if = "Slopes::are_plain")]
        slopes: Slopes,
    },
    /// No parameters: K² columns hold the matrix into each row. A first row's is not read.
    Supplied {
        /// The first of those columns.
        first: usize,
    },
}

impl Transitions {
    pub(crate) fn build(
        &self,
        setting: &mut TransitionSetting,
    ) -> Result<Box<dyn TransitionModel>> {
        Ok(match self {
            Self::Constant => from_matrix(constant::Constant::new(setting), setting),
            Self::Logistic { covariates, moves, slopes } => {
                Box::new(logistic::Logistic::new(setting, (covariates, slopes), moves.as_deref())?)
            }
            Self::SemiMarkov { durations, limit, ranges } => {
                Box::new(semi_markov::SemiMarkov::new(setting, durations, *limit, ranges)?)
            }
            Self::Supplied { first } => Box::new(supplied::Supplied::new(setting, *first)?),
            Self::HigherOrder { order } => {
                Box::new(higher_order::HigherOrder::new(setting, *order)?)
            }
            Self::Continuous { interval, covariates, exact, origin, slopes } => {
                let columns = (*interval, &covariates[..], slopes);
                Box::new(continuous::Continuous::new(setting, columns, exact, origin)?)
            }
        })
    }

    pub(crate) fn is_continuous(&self) -> bool {
        matches!(self, Self::Continuous { .. })
    }

    /// Keeps the `range` of each column that durations depend on.
    pub(crate) fn settle_ranges(&mut self, range: impl Fn(usize) -> (f64, f64)) {
        let Self::SemiMarkov { durations, ranges, .. } = self else { return };
        let links = durations.iter().flatten().filter_map(Emission::links);
        let columns: BTreeSet<usize> = links
            .flat_map(|own| own.covariates.values().flatten().chain(&own.offset))
            .copied()
            .collect();
        *ranges = columns.into_iter().map(|at| (at, range(at).0, range(at).1)).collect();
        ranges.retain(|(_, least, most)| least <= most);
    }

    /// Whether a default fit lets rare histories borrow from shorter ones.
    pub(crate) fn backs_off(&self) -> bool {
        matches!(self, Self::HigherOrder { .. })
    }

    /// Moves a missing origin to the covariates' means, for those with these `scales` that lie so
    /// far from zero that an intensity there could overflow.
    pub(crate) fn settle_origin(&mut self, scales: &[Scale]) {
        const FAR: f64 = 20.0;
        let Self::Continuous { covariates, origin, .. } = self else { return };
        let own = covariates.iter().filter_map(|&column| scales.get(column));
        let is_far = |scale: &Scale| scale.mean.abs() > FAR * scale.variance.sqrt();
        if origin.is_empty() && own.clone().any(is_far) {
            origin.extend(own.map(|scale| if is_far(scale) { scale.mean } else { 0.0 }));
        }
    }

    /// The same kind for a model whose state `order[i]` has become state `i`. A kind that is not
    /// listed here keeps its states in their places: they are never sorted or reordered.
    pub(crate) fn renumbered(&self, order: &[usize]) -> Option<Self> {
        #[allow(unreachable_patterns, reason = "a new kind need not be listed")]
        Some(match self {
            Self::Constant | Self::HigherOrder { .. } => self.clone(),
            Self::Continuous { interval, covariates, exact, origin, slopes } => Self::Continuous {
                slopes: slopes.clone(),
                interval: *interval,
                covariates: covariates.clone(),
                exact: (0..order.len()).filter(|&new| exact.contains(&order[new])).collect(),
                origin: origin.clone(),
            },
            Self::Logistic { covariates, moves, slopes } => Self::Logistic {
                slopes: slopes.clone(),
                covariates: covariates.clone(),
                moves: moves.as_ref().map(|moves| renumbered_pairs(moves, order)),
            },
            Self::SemiMarkov { durations, limit, ranges } => Self::SemiMarkov {
                ranges: ranges.clone(),
                durations: order.iter().map(|&old| durations[old].clone()).collect(),
                limit: *limit,
            },
            _ if order.is_sorted() => self.clone(),
            _ => return None,
        })
    }

    /// What its coefficients are of, if it has any.
    pub(crate) fn terms(&self) -> Option<Terms> {
        let covariates = match self {
            Self::Logistic { covariates, .. } => covariates.clone(),
            Self::Continuous { covariates, .. } if !covariates.is_empty() => covariates.clone(),
            Self::SemiMarkov { durations, .. } => {
                let links = durations.iter().flatten().filter_map(Emission::links);
                let all: BTreeSet<_> =
                    links.flat_map(|own| own.covariates.values().flatten()).collect();
                Some(all.into_iter().copied().collect::<Vec<_>>()).filter(|all| !all.is_empty())?
            }
            _ => return None,
        };
        Some(Terms { covariates, intercept: true, ..Terms::default() })
    }
}

/// Pairs of states, once state `order[i]` has become state `i`.
pub(crate) fn renumbered_pairs(pairs: &[(usize, usize)], order: &[usize]) -> Vec<(usize, usize)> {
    let mut place = vec![0; order.len()];
    order.iter().enumerate().for_each(|(new, &old)| place[old] = new);
    pairs.iter().map(|&(from, to)| (place[from], place[to])).collect()
}
