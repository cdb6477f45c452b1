//! How the state moves from one row to the next: one kind to a file.
//!
//! A kind that is one constant matrix implements [`MatrixModel`](matrix::MatrixModel), which asks
//! for little. Any other implements [`TransitionModel`]. Both are listed in [`Transitions`].

mod constant;
mod continuous;
mod higher_order;
mod logistic;
mod matrix;
mod registry;
mod semi_markov;
mod supplied;

use std::borrow::Cow;
use std::sync::Arc;

pub use registry::Transitions;
pub(crate) use registry::renumbered_pairs;

use super::initial::stationary;
use super::{Beginning, Chain, Graph, LifeTables, Weights};
use crate::data::input::Input;
use crate::data::profile::{Extent, Scale};
use crate::error::{Error, Result, invalid};
use crate::numeric::basis::Basis;
use crate::params::{Derivatives, ParameterBlock, Update};

/// What a transition model is built for.
pub(crate) struct TransitionSetting<'a> {
    pub states: usize,
    /// The transitions that the caller allows, in row-major order. A model may rule out more.
    pub allowed: Vec<bool>,
    /// The scale of each column and the longest sequence, during a fit.
    pub known: &'a Extent,
    /// Coordinates for any covariates, if a fit has found some.
    pub basis: Option<&'a Basis>,
    pub beginning: Beginning,
}

impl TransitionSetting<'_> {
    fn scale(&self, column: usize) -> Scale {
        self.known.scales.get(column).copied().unwrap_or_default()
    }

    /// The usual size in a column of intervals. It is the median of a log-normal with their mean
    /// and variance, which a few long ones move far less than they do the mean.
    pub(super) fn typical(&self, column: usize) -> f64 {
        let Scale { mean, variance, is_constant, .. } = self.scale(column);
        let spread = if is_constant { 0.0 } else { variance.sqrt() / mean };
        if mean > 0.0 { mean / spread.hypot(1.0) } else { 1.0 }
    }
}

/// Values are those of its [`Self::blocks`], end to end. Statistics are the expected count of each
/// edge of the graph, or with [`Weights::Varying`] whatever those gather.
pub(crate) trait TransitionModel: Send + Sync {
    fn blocks(&self) -> Vec<ParameterBlock>;

    /// Valid values that favour no state.
    fn neutral(&self) -> Vec<f64>;

    /// The columns that its weights depend on.
    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    /// The graph, if it is the same for all values.
    fn graph(&self) -> Option<&Arc<Graph>>;

    /// The graph for these values, and the probabilities of its edges.
    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)>;

    /// The substate in which a sequence begins, given its first state.
    fn opening(&self, graph: &Graph, state: usize) -> usize {
        graph.state_of.partition_point(|&own| (own as usize) < state)
    }

    /// A share of each state's start that its other substates can have, and change no result.
    fn faint_start(&self, _values: &[f64]) -> Option<f64> {
        None
    }

    /// A chain with its graph by sojourn, if its substates are the ages of sojourns.
    fn life_tables(&self, _chain: &Chain) -> Option<LifeTables> {
        None
    }

    /// The absorbing states whose time of entry is that of a row.
    fn exact_states(&self) -> &[usize] {
        &[]
    }

    /// In continuous time, the K x K intensities at some covariates, with a zero diagonal.
    fn intensities(&self, _values: &[f64], _covariates: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// The K x K matrix of every step, if there is just one.
    fn matrix<'a>(&self, _values: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        None
    }

    /// One matrix over the substates with the chain's stationary distribution, if there is one.
    fn substate_matrix<'a>(&self, values: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        self.matrix(values)
    }

    /// Adds to some statistics the steps of [`Self::substate_matrix`], each as many times as its
    /// probability times its `weight`.
    fn add_steps(
        &self,
        (chain, values): (&Chain, &[f64]),
        weight: &dyn Fn(usize, usize) -> f64,
        statistics: &mut [f64],
    ) {
        let (size, matrix) = (chain.start.len(), self.substate_matrix(values).unwrap_or_default());
        for ((from, to), count) in chain.graph.edges().zip(statistics) {
            *count += matrix[from * size + to] * weight(from, to);
        }
    }

    /// Prior counts on its values that make up for what these statistics lack, if any do.
    fn borrowed_counts(&self, _statistics: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// Moves from the neutral values to ones that suit positive K x K `counts` of transitions.
    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()>;

    /// The M-step of the blocks that have a closed form. It need only point uphill.
    fn update(&self, chain: &Chain, statistics: &[f64], update: &mut Update) -> Result<()>;

    fn derivatives(
        &self,
        chain: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()>;

    /// The mean number of rows in a sojourn in each state.
    fn mean_sojourns(&self, values: &[f64]) -> Result<Vec<f64>> {
        Ok(geometric_sojourns(&self.matrix(values).ok_or_else(varies)?))
    }

    /// The long-run share of rows in each state.
    fn long_run_shares(&self, values: &[f64]) -> Result<Vec<f64>> {
        let matrix = self.substate_matrix(values).ok_or_else(varies)?;
        stationary::distribution(&matrix, matrix.len().isqrt())
    }

    /// For each state, the share of sojourns that last longer than its substates can count.
    fn untracked_sojourns(&self, chain: &Chain) -> Vec<f64> {
        vec![0.0; chain.graph.states]
    }
}

fn varies() -> Error {
    invalid!(
        "these transitions depend on covariates, so stays have no one mean or long-run share: use \
         intervals(X, at=)"
    )
}

/// The mean sojourns under a matrix. Summing the ways out keeps a sticky state's precision.
fn geometric_sojourns(matrix: &[f64]) -> Vec<f64> {
    let rows = matrix.chunks_exact(matrix.len().isqrt()).enumerate();
    let leaving = |(state, row): (usize, &[f64])| {
        row.iter().enumerate().filter(|(to, _)| *to != state).fold(0.0, |sum, (_, p)| sum + p)
    };
    rows.map(leaving).map(f64::recip).collect()
}
