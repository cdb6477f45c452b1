//! The E-step of Viterbi training: the statistics of the best path, as if it were the only one.

use std::ops::Range;

use super::sweep::{Job, Outcome, Pass, Sweep, write_rows};
use super::{EStep, Expectation, LocalEStep, Swept};
use crate::chain::{Chain, Weights};
use crate::data::Data;
use crate::error::Result;
use crate::limits::filled;
use crate::model::Model;
use crate::numeric::add_to;
use crate::runtime::Runtime;
use crate::simd::panel::Panel;
use crate::simd::semiring::Semiring;

/// The rows are counted in at most so many shares, of at least so many rows.
const SHARES: (usize, usize) = (16, 1 << 13);

/// Its log-likelihood is that of the data jointly with the path.
pub(crate) struct AlongBestPath<'a>(pub &'a Data<'a>);

impl AlongBestPath<'_> {
    /// The expectation and the path's substates.
    fn trace(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<(Expectation, Vec<u64>)> {
        let mut path = filled(self.0.rows(), 1, 0)?;
        let log_likelihood = Job::new(&[model], self.0, runtime).run(&Trace, &mut path)?.scores[0];
        let statistics = match (statistics, log_likelihood.is_finite()) {
            (false, _) => Vec::new(),
            (true, false) => vec![0.0; model.statistics_len()],
            (true, true) => Path { model, data: self.0, substates: &path }.statistics(runtime)?,
        };
        Ok((Expectation { log_likelihood, statistics }, path))
    }

    /// As [`Swept::expect_into`], with all of each row's weight on the state of the path.
    pub fn expect_into(
        &self,
        model: &Model,
        runtime: &Runtime,
        posteriors: &mut [f64],
    ) -> Result<Expectation> {
        let (data, graph) = (self.0, &model.chain.graph);
        let (found, path) = self.trace(model, true, runtime)?;
        posteriors.fill(0.0);
        if found.log_likelihood.is_finite() {
            for (sequence, rows) in data.overlaps(0..data.rows()) {
                let weight = data.weights().map_or(1.0, |weights| weights[sequence]);
                for row in rows {
                    posteriors[row * model.states() + graph.current(path[row] as usize)] = weight;
                }
            }
        }
        Ok(found)
    }
}

impl EStep for AlongBestPath<'_> {
    fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        let cost = models.first().map_or(0.0, |first| self.spreading_cost(first, models.len()));
        runtime.map(models.to_vec(), cost, |model| Ok(self.trace(model, statistics, runtime)?.0))
    }

    fn local(&self) -> Option<&dyn LocalEStep> {
        Some(self)
    }
}

impl LocalEStep for AlongBestPath<'_> {
    fn data(&self) -> &Data<'_> {
        self.0
    }

    fn cost(&self, model: &Model) -> f64 {
        Swept(self.0).cost(model)
    }

    fn batch_len(&self, _: &Model) -> usize {
        1
    }
}

/// Writes the substate of each row.
struct Trace;

impl Pass for Trace {
    type Item = u64;
    type Summary = ();
    const BEST_PATH: bool = true;
    const BACKWARD: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [u64]]) -> Outcome<()> {
        let level = sweep.level();
        sweep.trace(&mut |first, path| write_rows(level, path, 1, first, out))
    }
}

struct Path<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    substates: &'a [u64],
}

impl Path<'_> {
    fn statistics(&self, runtime: &Runtime) -> Result<Vec<f64>> {
        let rows = self.data.rows();
        let share = rows.div_ceil(SHARES.0).max(SHARES.1);
        let shares = (0..rows).step_by(share).map(|first| first..rows.min(first + share));
        let cost = rows as f64 * (self.model.cost() - self.model.transitions_cost());
        let parts = runtime.map(shares.collect(), cost, |rows| self.count(rows, runtime))?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_to(&mut total, &part);
            total
        });
        Ok(total.unwrap_or_default())
    }

    /// The statistics of some rows, and of the transitions out of them.
    fn count(&self, rows: Range<usize>, runtime: &Runtime) -> Result<Vec<f64>> {
        let Self { model, data, substates } = *self;
        let (structure, chain, level) = (&model.structure, &*model.chain, runtime.level());
        let (graph, mut statistics) = (&chain.graph, vec![0.0; model.statistics_len()]);
        let (mut states, mut entries) = (Panel::default(), Panel::default());
        // Steps take turns among the copies, since a path mostly stays on one edge, and each
        // addition would wait for the last.
        let mut edges = vec![[0.0; 4]; graph.edge_count() - chain.varying_edges()];
        structure.inputs.for_each_block(data, rows, runtime, |block, loaded| {
            for (panel, columns) in
                [(&mut states, graph.states), (&mut entries, chain.entries_len())]
            {
                panel.reshape(columns, loaded.chunks());
                bytemuck::fill_zeroes(panel.all_mut());
            }
            let (len, totals) = (states.values(0).len(), structure.statistics_mut(&mut statistics));
            let by_state: &mut [f64] = bytemuck::cast_slice_mut(states.all_mut());
            for (sequence, own) in data.overlaps(block.clone()) {
                let weight = data.weights().map_or(1.0, |weights| weights[sequence]);
                for (at, &substate) in (own.start - block.start..).zip(&substates[own.clone()]) {
                    by_state[graph.state(substate as usize) * len + at] = weight;
                }
                if data.is_bound(own.start) {
                    let state = graph.state(substates[own.start] as usize);
                    totals.starts[state / graph.histories] += weight;
                    totals
                        .first_histories
                        .iter_mut()
                        .skip(state)
                        .take(1)
                        .for_each(|n| *n += weight);
                }
                let onward = &substates[own.start..data.bounds()[sequence + 1].min(own.end + 1)];
                match &chain.weights {
                    Weights::Constant(_) => {
                        for_each_edge(chain, onward, |step, edge| edges[edge][step % 4] += weight);
                    }
                    Weights::Varying { entries: of_edge, .. } => {
                        for_each_edge(chain, onward, |step, edge| {
                            entries.values_mut(of_edge[edge])[own.start - block.start + step] +=
                                weight;
                        });
                    }
                }
            }
            if let Weights::Varying { by_row, .. } = &chain.weights {
                let rows = loaded.rows(level, structure.chain_inputs.clone());
                by_row.accumulate(&rows, entries.all(), totals.transitions);
            }
            model.accumulate(level, loaded, states.all(), &mut statistics);
        })?;
        let totals = structure.statistics_mut(&mut statistics).transitions.iter_mut();
        totals.zip(edges).for_each(|(total, copies)| *total = copies.iter().sum());
        Ok(statistics)
    }
}

/// Visits the step and the edge of each move along a path. One through a silent state has two edges.
fn for_each_edge(chain: &Chain, path: &[u64], mut visit: impl FnMut(usize, usize)) {
    let graph = &chain.graph;
    let moves = path.windows(2).map(|pair| (pair[0] as usize, pair[1] as usize)).enumerate();
    if graph.is_dense() {
        return moves.for_each(|(step, (from, to))| visit(step, from * graph.states + to));
    }
    let outgoing = &graph.links().outgoing;
    let edge_between = |from: usize, to: usize| {
        let links = outgoing.of(from);
        let found = links.binary_search_by_key(&to, |link| link.node as usize).ok()?;
        Some(links[found].edge as usize)
    };
    let chance = |route: &[Option<usize>; 2]| match &chain.weights {
        Weights::Constant(weights) => route.iter().flatten().map(|&edge| weights[edge]).product(),
        Weights::Varying { .. } => 1f64,
    };
    for (step, (from, to)) in moves {
        let silent = outgoing
            .of(from)
            .iter()
            .rev()
            .take_while(|link| link.node as usize >= graph.substates());
        let indirect = silent.filter_map(|link| {
            Some([Some(link.edge as usize), Some(edge_between(link.node as usize, to)?)])
        });
        let routes = indirect.chain(edge_between(from, to).map(|edge| [Some(edge), None]));
        let best = routes.max_by(|a, b| chance(a).total_cmp(&chance(b)));
        best.into_iter().flatten().flatten().for_each(|edge| visit(step, edge));
    }
}
