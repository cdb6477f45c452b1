//! Turns any rule for one constant transition matrix into a transition model.

use std::borrow::Cow;
use std::sync::Arc;

use super::{TransitionModel, TransitionSetting};
use crate::chain::{Chain, Graph, Weights};
use crate::error::{Result, invalid};
use crate::numeric::normalise;
use crate::params::{Derivatives, ParameterBlock, Update};

/// The first three methods are enough. The gradient then comes from differences of the matrix, and
/// the M-step from Fisher scoring. Counts are K x K and row-major, like the matrix.
pub(super) trait MatrixModel: Send + Sync + 'static {
    /// Whether [`Self::update`] is an M-step.
    const HAS_CLOSED_FORM: bool = false;

    /// Its parameters. Make each with [`ParameterBlock::of_transitions`].
    fn blocks(&self) -> Vec<ParameterBlock>;

    /// Valid values of all the blocks, end to end. Every start of a fit begins from them, unless
    /// there is a closed form.
    fn neutral(&self) -> Vec<f64>;

    /// The matrix for these values: row `i` is from state `i`, and sums to one. Transitions that
    /// the caller's topology rules out are taken from it afterwards, and its rows scaled up.
    fn matrix<'a>(&self, values: &'a [f64]) -> Cow<'a, [f64]>;

    /// Sets the values that make the expected `counts` of transitions likeliest.
    fn update(&self, _counts: &[f64], _update: &mut Update) {}

    /// Adds the derivatives of `Σ counts ln matrix`, and says so, if there is a formula for them.
    fn derivatives(&self, _values: &[f64], _counts: &[f64], _out: &mut Derivatives) -> bool {
        false
    }
}

pub(super) fn from_matrix(
    model: impl MatrixModel,
    setting: &TransitionSetting,
) -> Box<dyn TransitionModel> {
    let graph = Arc::new(Graph::allowing(setting.states, &setting.allowed));
    let ruled_out = (0..setting.allowed.len()).filter(|&at| !setting.allowed[at]).collect();
    Box::new(FromMatrix { model, graph, ruled_out })
}

struct FromMatrix<M> {
    model: M,
    graph: Arc<Graph>,
    ruled_out: Vec<usize>,
}

impl<M: MatrixModel> FromMatrix<M> {
    fn allowed_matrix<'a>(&self, values: &'a [f64]) -> Cow<'a, [f64]> {
        let mut matrix = self.model.matrix(values);
        if self.ruled_out.iter().any(|&at| matrix[at] != 0.0) {
            let matrix = matrix.to_mut();
            self.ruled_out.iter().for_each(|&at| matrix[at] = 0.0);
            matrix.chunks_exact_mut(self.graph.states).for_each(|row| _ = normalise(row));
        }
        matrix
    }
}

impl<M: MatrixModel> TransitionModel for FromMatrix<M> {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let blocks = self.model.blocks().into_iter();
        blocks
            .map(|block| ParameterBlock { has_closed_form: M::HAS_CLOSED_FORM, ..block })
            .collect()
    }

    fn neutral(&self) -> Vec<f64> {
        self.model.neutral()
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        Some(&self.graph)
    }

    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let (matrix, graph) = (self.allowed_matrix(values), self.graph.clone());
        let is_stuck = |row: &[f64]| row.iter().all(|&chance| chance == 0.0);
        if let Some(state) = matrix.chunks_exact(graph.states).position(is_stuck) {
            return Err(invalid!(
                "the topology leaves state {state} no transition that can happen"
            ));
        }
        let weights = match graph.is_dense() {
            true => matrix.into_owned(),
            false => graph.edges().map(|(from, to)| matrix[from * graph.states + to]).collect(),
        };
        Ok((graph, Weights::Constant(weights)))
    }

    fn matrix<'a>(&self, values: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        Some(self.allowed_matrix(values))
    }

    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        self.model.update(counts, update);
        Ok(())
    }

    fn update(&self, chain: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        self.start(&chain.transition_counts(statistics), update)
    }

    fn derivatives(
        &self,
        chain: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        let counts = chain.transition_counts(statistics);
        if !self.model.derivatives(values, &counts, out) {
            let matrix = |values: &[f64]| Some(self.allowed_matrix(values).into_owned());
            out.add_differences(&self.model.blocks(), values, &counts, matrix);
        }
        Ok(())
    }
}
