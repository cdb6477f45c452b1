//! The E-step as a sweep over the rows, which suits any model and any data.

use super::sweep::{Job, LaneLayout, Outcome, Pass, Score, Smoothed, Sweep, write_rows};
use super::{EStep, Expectation, LocalEStep};
use crate::chain::kernel::{Choice, Kernel, with_kernel};
use crate::chain::{ByStep, Chain, Weights};
use crate::data::Data;
use crate::error::Result;
use crate::model::Model;
use crate::numeric::add_to;
use crate::runtime::Runtime;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::outer::add_outer_products;
use crate::simd::product::{add_lanewise_products, column_sum};
use crate::simd::semiring::{Kind, Semiring};
use crate::simd::spare::Pooled;

/// With fewer rows than this for each state, models in the lanes beat cuts by transfer matrices.
const UNCUT_ROWS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Swept<'a>(pub &'a Data<'a>);

impl EStep for Swept<'_> {
    fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        let Some(first) = models.first() else { return Ok(Vec::new()) };
        let (batches, cost) =
            (models.chunks(self.batch_len(first)), self.spreading_cost(first, models.len()));
        let found = runtime.map(batches.collect(), cost, |models| {
            sweep(Job::new(models, self.0, runtime), statistics, &mut [])
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    fn local(&self) -> Option<&dyn LocalEStep> {
        Some(self)
    }
}

impl LocalEStep for Swept<'_> {
    fn data(&self) -> &Data<'_> {
        self.0
    }

    fn cost(&self, model: &Model) -> f64 {
        2.0 * model.cost() * self.0.rows() as f64
    }

    /// Models share the lanes where the data cannot fill them: if it is short, or if it is a few
    /// sequences under a chain that never forgets, and too short to repay transfer matrices. With
    /// more states, one shared matrix is faster than one to a lane.
    fn batch_len(&self, model: &Model) -> usize {
        let (chain, rows) = (&model.structure.chain, self.0.rows());
        let is_short = matches!((model.states(), rows), (..=4, ..=768) | (..=12, ..=192));
        let is_uncut = || {
            rows < 3 * self.0.longest()
                && chain.is_left_right()
                && rows < UNCUT_ROWS * model.states()
        };
        if chain.has_one_graph() && (is_short || is_uncut()) { LANES } else { 1 }
    }
}

impl Swept<'_> {
    /// One model's expectation. It also writes the row-major posteriors, times any weights.
    pub fn expect_into(
        self,
        model: &Model,
        runtime: &Runtime,
        posteriors: &mut [f64],
    ) -> Result<Expectation> {
        Ok(sweep(Job::new(&[model], self.0, runtime), true, posteriors)?.swap_remove(0))
    }
}

fn sweep(job: Job, statistics: bool, posteriors: &mut [f64]) -> Result<Vec<Expectation>> {
    let (scores, totals) = if statistics {
        let swept = job.run(&Gather { len: job.models[0].statistics_len() }, posteriors)?;
        let totals = swept.summaries.into_iter().reduce(|mut totals, part| {
            totals.iter_mut().zip(part).for_each(|(total, part)| add_to(total, &part));
            totals
        });
        (swept.scores, totals.unwrap_or_default())
    } else {
        (job.run(&Score, &mut [])?.scores, vec![Vec::new(); job.models.len()])
    };
    let pairs = scores.into_iter().zip(totals);
    Ok(pairs
        .map(|(log_likelihood, statistics)| Expectation { log_likelihood, statistics })
        .collect())
}

/// Up to this many states, each lane counts its own transitions and the counts stay in the cache.
const COUNTED_IN_LANES: usize = 24;

struct Gather {
    len: usize,
}

impl Pass for Gather {
    type Item = f64;
    type Summary = Vec<Vec<f64>>;
    const BACKWARD: bool = true;

    fn summary_len(&self) -> usize {
        self.len
    }

    fn run<A: Semiring>(
        &self,
        sweep: &mut Sweep<A>,
        out: &mut [&mut [f64]],
    ) -> Outcome<Self::Summary> {
        let mut tally = Tally {
            level: sweep.level(),
            models: sweep.job.models,
            layout: sweep.layout,
            statistics: sweep
                .job
                .models
                .iter()
                .map(|model| vec![0.0; model.statistics_len()])
                .collect(),
            starts: Pooled::filled(Lanes::ZERO, sweep.job.models[0].chain.graph.states),
            transitions: Pooled::new(0),
        };
        let (chain, states) = (&tally.models[0].chain, tally.starts.len());
        let is_product =
            A::KIND == Kind::Scaled && chain.graph.is_dense() && !chain.is_varying() && states > 1;
        let by_step = chain.by_step().filter(|_| A::KIND == Kind::Scaled && tally.layout.is_full());
        sweep.smooth(true, &mut |choice, mut smoothed| {
            tally.add_states(&mut smoothed);
            if out.iter().any(|rows| !rows.is_empty()) {
                tally.write_states(&smoothed, out);
            }
            match by_step {
                Some(by_step) => tally.add_slopes(by_step, smoothed),
                None if is_product => tally.add_outer_products(smoothed),
                None => tally.add_transitions(choice, smoothed),
            }
        })?;
        Ok(tally.finish(is_product))
    }
}

/// The running statistics of one group.
struct Tally<'a> {
    level: Level,
    models: &'a [&'a Model],
    layout: LaneLayout,
    statistics: Vec<Vec<f64>>,
    starts: Pooled<Lanes>,
    /// By edge: the counts so far, or a grid of one block's if the chain varies.
    transitions: Pooled<Lanes>,
}

impl Tally<'_> {
    fn add_states<A>(&mut self, Smoothed { block, posteriors, panels, .. }: &mut Smoothed<A>) {
        let (states, steps, layout) = (self.starts.len(), block.len(), self.layout);
        dispatch!(self.level, |simd| {
            for (column, count) in posteriors.chunks_exact_mut(steps).zip(&mut *self.starts) {
                if !block.is_whole {
                    scale(simd, column, &block.weights);
                }
                for &step in &block.start_steps {
                    count.add(masked(
                        Mask::from_bitmask(simd, block.starts[step].into()),
                        column[step].load(simd),
                    ));
                }
            }
            if !layout.is_full() {
                layout.to_panels(simd, (posteriors, Order::by_column(states, steps)), panels);
            }
        });
        for ((model, statistics), panel) in
            self.models.iter().zip(&mut self.statistics).zip(&**panels)
        {
            let weights = if layout.is_full() { &**posteriors } else { panel.all() };
            model.accumulate(self.level, &block.loaded, weights, statistics);
        }
    }

    fn write_states<A>(
        &self,
        Smoothed { block, posteriors, .. }: &Smoothed<A>,
        out: &mut [&mut [f64]],
    ) {
        let (states, histories) = (self.models[0].states(), self.models[0].chain.graph.histories);
        let mut grid = Pooled::filled(Lanes::ZERO, states * block.len());
        dispatch!(self.level, |simd| {
            for (own, column) in posteriors.chunks_exact(block.len()).enumerate() {
                let sums = grid[own / histories..].iter_mut().step_by(states);
                sums.zip(column).for_each(|(sum, part)| sum.add(part.load(simd)));
            }
        });
        write_rows(self.level, &grid, states, block.steps.start as usize, out);
    }

    fn add_transitions<A: Semiring>(&mut self, choice: &Choice, smoothed: Smoothed<A>) {
        let Smoothed { block, filtered, ratios, transitions, panels, counts: own, .. } = smoothed;
        let edges = self.models[0].chain.graph.edge_count();
        if transitions.stride > 0 || self.transitions.is_empty() {
            self.transitions =
                Pooled::filled(Lanes::ZERO, edges.max(transitions.stride * block.len()));
        }
        let counts = &mut self.transitions[..];
        if let Choice::Sojourns(_) = choice {
            return add_to(bytemuck::cast_slice_mut(counts), bytemuck::cast_slice(own));
        }
        with_kernel!(self.level, choice, A, |simd, kernel| {
            kernel.count_block(simd, transitions, (filtered, ratios), &block.weights, counts)
        });
        if transitions.stride == 0 {
            return;
        }
        let chain = &self.models[0].chain;
        let merged = merged_edges(chain, &self.transitions);
        let grid = merged.as_deref().unwrap_or(&self.transitions);
        let order = Order::by_step(chain.entries_len());
        dispatch!(self.level, |simd| self.layout.to_panels(simd, (grid, order), panels));
        for ((model, statistics), panel) in
            self.models.iter().zip(&mut self.statistics).zip(&*panels)
        {
            if let Weights::Varying { by_row, .. } = &model.chain.weights {
                let rows = block.loaded.rows(self.level, model.structure.chain_inputs.clone());
                by_row.accumulate(
                    &rows,
                    panel.all(),
                    model.structure.statistics_mut(statistics).transitions,
                );
            }
        }
    }

    /// The statistics of a chain whose weights take the slope in each entry of each step's matrix.
    fn add_slopes<A: Semiring>(&mut self, weights: &dyn ByStep, smoothed: Smoothed<A>) {
        let Smoothed { block, filtered, ratios, transitions, .. } = smoothed;
        let (structure, states, steps) =
            (&self.models[0].structure, self.starts.len(), block.len());
        let mut slopes = Pooled::<Lanes>::new(states * states * steps);
        let all = structure.statistics_mut(&mut self.statistics[0]).transitions;
        let (counts, rest) = all.split_at_mut(states * states);
        dispatch!(self.level, |simd| {
            for (edge, column) in slopes.chunks_exact_mut(steps).enumerate() {
                let before = filtered[edge / states..].iter().step_by(states);
                let after = ratios[edge % states..].iter().step_by(states);
                let chances = transitions.weights[edge..].iter().step_by(states * states);
                let mut count = splat(simd, 0.0);
                for ((slope, weight), ((before, after), chance)) in
                    column.iter_mut().zip(&block.weights).zip(before.zip(after).zip(chances))
                {
                    let own = before.plain(simd) * weight.load(simd) * after.plain(simd);
                    (*slope, count) = (own.into(), own.mul_add(chance.plain(simd), count));
                }
                counts[edge] += column_sum(simd, &[count.into()]);
            }
        });
        let rows = block.loaded.rows(self.level, structure.chain_inputs.clone());
        weights.accumulate_slopes(&rows, &mut slopes, rest);
    }

    /// The counts of a dense chain as one matrix product, yet to be multiplied by its weights.
    fn add_outer_products<A: Semiring>(&mut self, smoothed: Smoothed<A>) {
        let Smoothed { block, filtered, ratios, .. } = smoothed;
        let (states, layout) = (self.starts.len(), self.layout);
        let (before, after) = (bytemuck::cast_slice(filtered), bytemuck::cast_slice_mut(ratios));
        if !block.is_whole {
            dispatch!(self.level, |simd| {
                for (row, weight) in after.chunks_exact_mut(states).zip(&block.weights) {
                    scale(simd, row, std::iter::repeat(weight));
                }
            });
        }
        let is_crowded = 2 * layout.segments > LANES || states <= LANES;
        if layout.models > 1 || states <= COUNTED_IN_LANES && is_crowded {
            if self.transitions.is_empty() {
                self.transitions = Pooled::filled(Lanes::ZERO, states * states);
            }
            return add_lanewise_products(
                self.level,
                (before, after),
                states,
                &mut self.transitions,
            );
        }
        let counts = self.models[0].structure.statistics_mut(&mut self.statistics[0]).transitions;
        add_outer_products(self.level, (before, after), (states, layout.segments), counts);
    }

    fn finish(mut self, lacks_weights: bool) -> Vec<Vec<f64>> {
        let first = self.models[0];
        let transitions = if first.chain.is_varying() { &[] } else { &self.transitions[..] };
        let mut totals: Vec<_> =
            self.statistics.iter_mut().map(|flat| first.structure.statistics_mut(flat)).collect();
        for (state, count) in self.starts.iter().enumerate() {
            self.layout.fold(count, |model, count| {
                totals[model].starts[state / first.chain.graph.histories] += count;
                totals[model]
                    .first_histories
                    .iter_mut()
                    .skip(state)
                    .take(1)
                    .for_each(|n| *n += count);
            });
        }
        for (edge, count) in transitions.iter().enumerate() {
            self.layout.fold(count, |model, count| totals[model].transitions[edge] += count);
        }
        for (model, statistics) in self.models.iter().zip(&mut self.statistics) {
            if let (true, Weights::Constant(weights)) = (lacks_weights, &model.chain.weights) {
                let counts =
                    model.structure.statistics_mut(statistics).transitions.iter_mut().zip(weights);
                counts.for_each(|(count, weight)| *count *= weight);
            }
        }
        self.statistics
    }
}

/// A grid by edge as one by entry of a varying matrix, if some edges share one.
fn merged_edges(chain: &Chain, grid: &[Lanes]) -> Option<Pooled<Lanes>> {
    let (Weights::Varying { entries, .. }, len) = (&chain.weights, chain.entries_len()) else {
        return None;
    };
    (entries.len() != len).then(|| {
        let mut merged = Pooled::filled(Lanes::ZERO, grid.len() / entries.len() * len);
        for (sums, counts) in merged.chunks_exact_mut(len).zip(grid.chunks_exact(entries.len())) {
            entries.iter().zip(counts).for_each(|(&at, count)| add_to(&mut sums[at].0, &count.0));
        }
        merged
    })
}

#[inline(always)]
fn scale<'a, S: Simd>(simd: S, values: &mut [Lanes], weights: impl IntoIterator<Item = &'a Lanes>) {
    for (value, weight) in values.iter_mut().zip(weights) {
        *value = (value.load(simd) * weight.load(simd)).into();
    }
}
