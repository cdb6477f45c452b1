//! A mixture of several distributions of one family in each state.

use rand::RngExt;

use super::{Density, Emission, Family, Footprint, Guess, Points, Setting, TailSums, mix};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::terms::Learned;
use crate::error::{Result, ensure};
use crate::limits::MAX_STATES;
use crate::numeric::kmeans::kmeans;
use crate::numeric::random::{Random, choose};
use crate::numeric::special::Tails;
use crate::params::{Derivatives, Domain, ParameterBlock, Prior, Role, Update};
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::product::column_sum;
use crate::simd::shift::softmax;
use crate::simd::spare::Spare;

/// The inner family's values and statistics come first, then those of the weights.
pub(super) struct Mixture {
    inner: Box<dyn Family>,
    weights: ParameterBlock,
    outputs: usize,
}

impl Mixture {
    pub fn new(
        setting: &Setting,
        family: &Emission,
        components: usize,
        learned: Option<&Learned>,
    ) -> Result<Self> {
        ensure!(setting.components.is_none(), "a Mixture of Mixtures is one Mixture: raise n_mix");
        ensure!((1..=MAX_STATES).contains(&components), "n_mix must be from 1 to {MAX_STATES}");
        Ok(Self {
            inner: family
                .build_with(&Setting { components: Some(components), ..*setting }, learned)?,
            weights: setting.block("weights", &[components], Domain::Simplex, Role::Weights),
            outputs: setting.columns.len(),
        })
    }

    fn inner_len(&self, values: &[f64]) -> usize {
        values.len() - self.weights.len()
    }

    fn update_weights(&self, counts: &[f64], update: &mut Update) {
        let (first, components) = (self.inner_len(update.values), self.weights.row_len());
        for (state, counts) in counts.chunks_exact(components).enumerate() {
            let start = first + state * components;
            update.set_shares(start..start + components, |component| counts[component]);
        }
    }
}

impl Family for Mixture {
    fn blocks(&self) -> Vec<ParameterBlock> {
        [self.inner.blocks(), vec![self.weights.clone()]].concat()
    }

    fn inputs(&self) -> Vec<Input> {
        self.inner.inputs()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (inner, weights) = values.split_at(self.inner_len(values));
        Ok(Box::new(Mixed {
            inner: self.inner.density(inner)?,
            weights: weights.to_vec(),
            log_weights: weights.iter().map(|weight| weight.ln()).collect(),
            components: self.weights.row_len(),
            outputs: self.outputs,
        }))
    }

    fn statistics_len(&self) -> usize {
        self.inner.statistics_len() + self.weights.len()
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        let (inner, counts) = statistics.split_at(self.inner_len(statistics));
        self.inner.update(inner, &mut update.part(0..self.inner_len(update.values)));
        self.update_weights(counts, update);
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        let (inner, counts) = statistics.split_at(self.inner_len(statistics));
        let (own, weights) = values.split_at(self.inner_len(values));
        self.inner.derivatives(own, inner, &mut out.part(0..own.len()));
        out.add_counts(own.len(), weights, |at| counts[at]);
    }

    fn recentre(&self, old: &[f64], new: &[f64], statistics: &mut [f64]) -> bool {
        let (values, own) = (..self.inner_len(old), ..self.inner_len(statistics));
        self.inner.recentre(&old[values], &new[values], &mut statistics[own])
    }

    fn neutral(&self) -> Vec<f64> {
        let even = vec![1.0 / self.weights.row_len() as f64; self.weights.len()];
        [self.inner.neutral(), even].concat()
    }

    /// Clusters each state's rows into its components.
    fn start(&self, guess: &Guess, update: &mut Update, random: &mut Random) -> Result<()> {
        const SHARED: f64 = 0.02;
        let (components, chunks) = (self.weights.row_len(), guess.rows.chunks());
        let mut shares = Panel::zeros(self.weights.len(), chunks);
        let rounds = random.random_range(0..10);
        for (state, weights) in guess.weights.chunks_exact(chunks).enumerate() {
            let weights: &[f64] = bytemuck::cast_slice(weights);
            let labels =
                kmeans(guess.rows.level, guess.points, weights, components, rounds, random);
            for component in 0..components {
                let shares = shares.values_mut(state * components + component);
                for ((share, weight), &label) in shares.iter_mut().zip(weights).zip(&labels) {
                    *share = weight * (SHARED / components as f64 + f64::from(label == component));
                }
            }
        }
        let counts: Vec<f64> =
            (0..shares.columns()).map(|at| shares.values(at).iter().sum()).collect();
        self.update_weights(&counts, update);
        let inner = 0..self.inner_len(update.values);
        self.inner.start(
            &Guess { weights: shares.all(), ..*guess },
            &mut update.part(inner),
            random,
        )
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        self.inner.log_prior(&values[..self.inner_len(values)], &prior[..self.inner_len(values)])
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let (inner, weights) = values.split_at(self.inner_len(values));
        let mut prints = self.inner.footprints(inner, &statistics[..self.inner_len(statistics)]);
        for (prints, weight) in prints.chunks_exact_mut(self.outputs).zip(weights) {
            prints.iter_mut().for_each(|print| print.share *= weight);
        }
        prints
    }

    fn cost(&self) -> f64 {
        2.0 * self.weights.row_len() as f64 * self.inner.cost()
    }
}

struct Mixed {
    inner: Box<dyn Density>,
    weights: Vec<f64>,
    log_weights: Vec<f64>,
    components: usize,
    outputs: usize,
}

impl Mixed {
    /// Each component's share of its state in each row, and each state's log-density.
    fn shares(&self, rows: &Rows) -> (Spare, Spare) {
        let (chunks, count) = (rows.chunks(), self.weights.len());
        let (mut shares, mut logs) =
            (Spare::new(count, chunks), Spare::new(count / self.components, chunks));
        for (component, &log_weight) in self.log_weights.iter().enumerate() {
            shares.column_mut(component).fill(Lanes::splat(log_weight));
        }
        self.inner.add_log(rows, shares.all_mut());
        let states = shares.all_mut().chunks_exact_mut(self.components * chunks);
        let states = states.zip(logs.all_mut().chunks_exact_mut(chunks));
        dispatch!(rows.level, |simd| {
            for (shares, logs) in states {
                softmax(simd, shares, logs);
            }
        });
        (shares, logs)
    }

    /// A state's components, as states of the inner family, with their weights.
    fn components(&self, state: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        (state * self.components..(state + 1) * self.components).map(|at| (at, self.weights[at]))
    }
}

impl Density for Mixed {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let (_, logs) = self.shares(rows);
        dispatch!(rows.level, |simd| {
            for (out, log) in out.iter_mut().zip(logs.all()) {
                out.add(log.load(simd));
            }
        });
    }

    fn bridges_gaps(&self) -> bool {
        self.inner.bridges_gaps()
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let ((mut shares, mut observed), chunks) = (self.shares(rows), rows.chunks());
        let (shares, observed) = (shares.all_mut(), observed.all_mut());
        let scored = (self.outputs, rows.lacking().is_some() && self.bridges_gaps());
        let (inner, counts) = statistics.split_at_mut(statistics.len() - self.weights.len());
        dispatch!(rows.level, |simd| {
            for chunk in 0..chunks {
                observed[chunk] =
                    masked(rows.observed(simd, scored, chunk), splat(simd, 1.0)).into();
            }
            for (component, shares) in shares.chunks_exact_mut(chunks).enumerate() {
                let weights = &weights[component / self.components * chunks..];
                for ((share, weight), observed) in shares.iter_mut().zip(weights).zip(&*observed) {
                    *share = (share.load(simd) * weight.load(simd) * observed.load(simd)).into();
                }
                counts[component] += column_sum(simd, shares);
            }
        });
        self.inner.accumulate(rows, shares, inner);
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        let component = choose(self.components(state).map(|(_, weight)| weight), random);
        self.inner.draw(state * self.components + component, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        mix(self.components(state), |component| self.inner.tails(component, column, x, row))
    }

    fn has_fixed_tails(&self) -> bool {
        self.inner.has_fixed_tails()
    }

    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        let mut shares = Spare::new(1, sums.len());
        for (component, share) in self.components(state) {
            let weights: &[f64] = bytemuck::cast_slice(points.weights);
            shares.values_mut(0).iter_mut().zip(weights).for_each(|(to, from)| *to = share * from);
            self.inner.add_tails(component, &Points { weights: shares.all(), ..*points }, sums);
        }
    }

    fn resultant(&self, state: usize, column: usize, row: &[f64]) -> (f64, f64) {
        mix(self.components(state), |component| self.inner.resultant(component, column, row))
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        self.components(state).map(|(at, weight)| weight * self.inner.mean(at, column, row)).sum()
    }
}
