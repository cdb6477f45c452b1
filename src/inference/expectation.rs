//! The E-step: expected counts and moments under each of several models.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::matrix;
use super::score::Score;
use crate::chain::Weights;
use crate::chain::kernel::{Choice, Kernel, with_kernel};
use crate::compressed::Compressed;
use crate::data::Data;
use crate::error::Result;
use crate::math::add_to;
use crate::math::arithmetic::{Arithmetic, Kind};
use crate::math::grid::Order;
use crate::math::lanes::*;
use crate::math::product::{add_cross_products, add_lanewise_products};
use crate::math::spare::Pooled;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::sweep::{Job, Outcome, Pass, Seating, Smoothed, Sweep};

/// What one pass over some data says about one model. Those of separate data add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expectation {
    pub(crate) log_likelihood: f64,
    /// Empty if only the likelihood was asked for.
    pub(crate) statistics: Vec<f64>,
}

impl Expectation {
    /// Adds the expectation of other data under the same model.
    pub fn merge(&mut self, other: &Self) {
        self.log_likelihood += other.log_likelihood;
        add_to(&mut self.statistics, &other.statistics);
    }
}

/// Data for E-steps: its rows, and its words if it is to be passed over often and has them.
pub(crate) struct Source<'a> {
    pub data: &'a Data<'a>,
    pub compressed: Option<Compressed>,
}

impl<'a> Source<'a> {
    pub fn rows(data: &'a Data<'a>) -> Self {
        Self { data, compressed: None }
    }

    /// How many models should share one set of lanes. Short data cannot fill them with pieces, and
    /// a shared matrix is faster than one to a lane only with more states.
    pub fn batch_len(&self, model: &Model) -> usize {
        let is_short =
            matches!((model.states(), self.data.rows()), (..=4, ..=768) | (..=12, ..=192));
        // A chain that never forgets cannot be cut, so a few sequences leave most lanes empty.
        let is_uncut =
            model.structure.form.is_left_right() && self.data.rows() < 3 * self.data.longest();
        let can_share = self.compressed.is_none() && model.structure.form.has_one_wiring();
        if (is_short || is_uncut) && can_share { LANES } else { 1 }
    }

    /// Rough nanoseconds of one model's E-step.
    pub fn cost(&self, model: &Model) -> f64 {
        let swept = || 2.0 * model.cost() * self.data.rows() as f64;
        self.compressed.as_ref().map_or_else(swept, |compressed| compressed.cost)
    }

    /// The nanoseconds that threads could share by taking whole models. It is zero where one
    /// model's pass is large enough to share out more evenly.
    pub fn spreading_cost(&self, model: &Model, models: usize) -> f64 {
        let pass = self.cost(model);
        if pass > 2e6 && self.data.rows() > 32_768 { 0.0 } else { pass * models as f64 }
    }

    /// The expectation under each of any number of models of one structure.
    pub fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        let Some(first) = models.first() else { return Ok(Vec::new()) };
        let batches = models.chunks(self.batch_len(first)).collect();
        let found = runtime.map(batches, self.spreading_cost(first, models.len()), |models| {
            if let Some(compressed) = &self.compressed
                && let Some((log_likelihood, statistics)) =
                    compressed.expect(models[0], statistics, runtime)?
            {
                return Ok(vec![Expectation { log_likelihood, statistics }]);
            }
            sweep(Job { models, data: self.data, runtime }, statistics)
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

fn sweep(job: Job, statistics: bool) -> Result<Vec<Expectation>> {
    let (scores, totals) = if statistics {
        let swept = job.run(&Gather { len: job.models[0].statistics_len() }, &mut [])?;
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

/// Up to this many states, each lane counts its own moves and the counts stay in the cache.
const COUNTED_IN_LANES: usize = 24;

struct Gather {
    len: usize,
}

impl Pass for Gather {
    type Item = ();
    type Summary = Vec<Vec<f64>>;
    const BACKWARD: bool = true;

    fn summary_len(&self) -> usize {
        self.len
    }

    fn run<A: Arithmetic>(
        &self,
        sweep: &mut Sweep<A>,
        _: &mut [&mut [()]],
    ) -> Outcome<Self::Summary> {
        let mut tally = Tally {
            level: sweep.level(),
            models: sweep.job.models,
            seating: sweep.seating,
            statistics: sweep
                .job
                .models
                .iter()
                .map(|model| vec![0.0; model.statistics_len()])
                .collect(),
            starts: Pooled::filled(Lanes::ZERO, sweep.job.models[0].states()),
            moves: Pooled::new(0),
        };
        let (chain, states) = (&tally.models[0].chain, tally.starts.len());
        let is_product =
            A::KIND == Kind::Scaled && chain.wiring.is_dense() && !chain.is_varying() && states > 1;
        sweep.smooth(true, &mut |choice, mut smoothed| {
            tally.add_states(&mut smoothed);
            if is_product {
                tally.add_outer_products(smoothed)
            } else {
                tally.add_moves(choice, smoothed)
            }
        })?;
        Ok(tally.finish(is_product))
    }
}

/// The running statistics of one group.
struct Tally<'a> {
    level: Level,
    models: &'a [&'a Model],
    seating: Seating,
    statistics: Vec<Vec<f64>>,
    starts: Pooled<Lanes>,
    /// By edge: the counts so far, or a grid of one block's if the chain varies.
    moves: Pooled<Lanes>,
}

impl Tally<'_> {
    /// Where the statistics of the moves begin.
    fn moves_offset(&self) -> usize {
        self.models[0].structure.emission_statistics + self.starts.len()
    }

    fn add_states<A>(&mut self, Smoothed { block, posteriors, panels, .. }: &mut Smoothed<A>) {
        let (states, steps, seating) = (self.starts.len(), block.len(), self.seating);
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
            if !seating.is_full() {
                seating.to_panels(simd, (posteriors, Order::by_column(states, steps)), panels);
            }
        });
        for ((model, statistics), panel) in
            self.models.iter().zip(&mut self.statistics).zip(&**panels)
        {
            let weights = if seating.is_full() { &**posteriors } else { panel.all() };
            model.accumulate(self.level, &block.loaded, weights, statistics);
        }
    }

    fn add_moves<A: Arithmetic>(&mut self, choice: &Choice, smoothed: Smoothed<A>) {
        let Smoothed { block, filtered, ratios, moves, panels, .. } = smoothed;
        let (edges, offset) = (self.models[0].chain.wiring.edge_count(), self.moves_offset());
        if moves.stride > 0 || self.moves.is_empty() {
            self.moves = Pooled::filled(Lanes::ZERO, edges.max(moves.stride * block.len()));
        }
        let counts = &mut self.moves[..];
        with_kernel!(self.level, choice, A, |simd, kernel| {
            kernel.count_block(simd, moves, (filtered, ratios), &block.weights, counts)
        });
        if moves.stride == 0 {
            return;
        }
        dispatch!(self.level, |simd| self.seating.to_panels(
            simd,
            (&self.moves, Order::by_step(edges)),
            panels
        ));
        for ((model, statistics), panel) in
            self.models.iter().zip(&mut self.statistics).zip(&*panels)
        {
            if let Weights::Varying { odds, .. } = &model.chain.weights {
                let rows = block.loaded.rows(self.level, model.structure.chain_inputs.clone());
                odds.accumulate(&rows, panel.all(), &mut statistics[offset..]);
            }
        }
    }

    /// The counts of a dense chain as one matrix product, yet to be multiplied by its weights.
    fn add_outer_products<A: Arithmetic>(&mut self, smoothed: Smoothed<A>) {
        let Smoothed { block, filtered, ratios, panels, .. } = smoothed;
        let (states, seating) = (self.starts.len(), self.seating);
        let (before, after) = (bytemuck::cast_slice(filtered), bytemuck::cast_slice_mut(ratios));
        if !block.is_whole {
            dispatch!(self.level, |simd| {
                for (row, weight) in after.chunks_exact_mut(states).zip(&block.weights) {
                    scale(simd, row, std::iter::repeat(weight));
                }
            });
        }
        let is_crowded = 2 * seating.pieces > LANES || states <= LANES;
        if seating.models > 1 || states <= COUNTED_IN_LANES && is_crowded {
            if self.moves.is_empty() {
                self.moves = Pooled::filled(Lanes::ZERO, states * states);
            }
            return add_lanewise_products(self.level, (before, after), states, &mut self.moves);
        }
        let (order, offset) = (Order::by_step(states), self.moves_offset());
        let (left, right) = panels.split_at_mut(1);
        dispatch!(self.level, |simd| {
            seating.to_panels(simd, (before, order), left);
            seating.to_panels(simd, (after, order), right);
        });
        add_cross_products(self.level, &left[0], &right[0], &mut self.statistics[0][offset..]);
    }

    fn finish(mut self, lacks_weights: bool) -> Vec<Vec<f64>> {
        let (offset, first) = (self.moves_offset(), self.models[0]);
        let moves = if first.chain.is_varying() { &[] } else { &self.moves[..] };
        let counts = self.starts.iter().chain(moves);
        for (at, count) in (first.structure.emission_statistics..).zip(counts) {
            self.seating.fold(count, |model, count| self.statistics[model][at] += count);
        }
        for (model, statistics) in self.models.iter().zip(&mut self.statistics) {
            if let (true, Weights::Constant(weights)) = (lacks_weights, &model.chain.weights) {
                let counts = statistics[offset..].iter_mut().zip(weights);
                counts.for_each(|(count, weight)| *count *= weight);
            }
        }
        self.statistics
    }
}

#[inline(always)]
fn scale<'a, S: Simd>(simd: S, values: &mut [Lanes], weights: impl IntoIterator<Item = &'a Lanes>) {
    for (value, weight) in values.iter_mut().zip(weights) {
        *value = (value.load(simd) * weight.load(simd)).into();
    }
}

impl Model {
    /// The expected number of moves from each state to each state. In a semi-Markov model the
    /// diagonal counts the rows on which a stay goes on.
    pub fn transition_counts(&self, data: &Data, runtime: &Runtime) -> Result<Array2<f64>> {
        let expectation = Source::rows(data).expect(&[self], true, runtime)?.swap_remove(0);
        if expectation.log_likelihood == f64::NEG_INFINITY {
            self.check_possible(data, runtime)?;
        }
        let counts = self.move_counts(&expectation.statistics);
        matrix(self.states(), self.states(), |out| {
            out.copy_from_slice(&counts);
            Ok(())
        })
    }
}
