//! Varied starting values, from guesses at the states of a sample of rows.
//!
//! No one kind of guess wins everywhere: clustering suits states that differ in level, and bands of
//! local spread suit states that differ in variance. Each family turns a guess into its own values.

mod custom;
mod features;
mod partition;
mod perturb;
mod relocate;
mod split_merge;
mod vary;

use features::Features;
pub(super) use partition::Portraits;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::FitOptions;
use super::constraints::soften;
use super::problem::Problem;
use crate::data::Data;
use crate::data::rows::Loaded;
use crate::emission::Guess;
use crate::error::Result;
use crate::model::Structure;
use crate::numeric::kmeans::kmeans;
use crate::numeric::random::{Random, gamma, normal, scattered, stream};
use crate::numeric::segments::segments;
use crate::params::{Role, Update};
use crate::runtime::Runtime;
use crate::simd::lanes::{LANES, Level};
use crate::simd::panel::Panel;

const SAMPLE_ROWS: usize = 768;
const KINDS: usize = 8;

/// A sequence with less than this share of the heaviest one's weight is not sampled.
pub(super) const NEGLIGIBLE_WEIGHT: f64 = 1e-3;

pub(super) struct Initializer<'a> {
    problem: &'a Problem,
    structure: &'a Structure,
    runtime: &'a Runtime<'a>,
    level: Level,
    loaded: Loaded,
    features: Features,
    /// One for each sampled row, and zero for padding.
    present: Vec<f64>,
    /// Each sampled row's known state, or NaN. It is empty if none is known.
    labels: Vec<f64>,
    rows: Vec<usize>,
    /// The chance of staying with which a sequence just passes through every state.
    lasting: f64,
}

impl<'a> Initializer<'a> {
    pub fn new(problem: &'a Problem, data: &Data, runtime: &'a Runtime<'a>) -> Self {
        let Problem { structure, scales, options, .. } = problem;
        let wanted = SAMPLE_ROWS
            .max(structure.spec.states * (32 + 2 * structure.inputs.list.len()))
            .min(1 << 15);
        let spaced = |len: usize| spaced_rows(wanted, len);
        let mut rows: Vec<usize> = spaced(data.rows()).collect();
        if let Some(weights) = data.weights() {
            let least = NEGLIGIBLE_WEIGHT * weights.iter().copied().fold(0.0, f64::max);
            let heavy = (0..weights.len()).filter(|&sequence| weights[sequence] >= least);
            let counted: Vec<usize> = heavy.flat_map(|sequence| data.sequence(sequence)).collect();
            rows = spaced(counted.len()).map(|at| counted[at]).collect();
        }
        let known = likeliest_labels(options, data);
        if !known.is_empty() {
            let labelled: Vec<usize> =
                (0..known.len()).filter(|&row| !known[row].is_nan()).collect();
            rows.retain(|&row| known[row].is_nan());
            rows.extend(spaced(labelled.len()).map(|at| labelled[at]));
        }
        let mut labels: Vec<f64> = rows.iter().filter_map(|&row| known.get(row).copied()).collect();
        if labels.iter().all(|label| label.is_nan()) {
            labels.clear();
        }
        let mut present = vec![1.0; rows.len()];
        present.resize(rows.len().next_multiple_of(LANES), 0.0);
        Self {
            problem,
            structure,
            runtime,
            level: runtime.level(),
            loaded: Loaded::pick(&structure.inputs, data, &rows),
            features: Features::new(structure, scales, data, &rows),
            present,
            labels,
            rows,
            lasting: 1.0
                - ((structure.spec.states * data.sequences()) as f64 / data.rows() as f64).min(0.5),
        }
    }

    /// The random numbers of one start.
    fn random(&self, index: usize) -> Random {
        stream(self.problem.options.seed, index)
    }

    /// The start of this `index`. Each kind of guess has its turn.
    pub fn fresh(&self, index: usize) -> Result<Vec<f64>> {
        let mut random = self.random(index);
        if self.is_symbolic() && !matches!(index % KINDS, 0 | 2 | 4) {
            return self.loose(&mut random);
        }
        let (weights, transitions) =
            (self.weights(index, &mut random), self.guess_transitions(index, &mut random));
        self.values(&weights, &transitions, true, &mut random)
    }

    /// States that are much alike, with transitions so uneven that they draw them apart. It suits
    /// symbols, for which no clustering of single rows says anything of the states.
    fn loose(&self, random: &mut Random) -> Result<Vec<f64>> {
        let states = self.structure.spec.states;
        let mut weights = Panel::zeros(states, self.present.len() / LANES);
        (0..states).for_each(|state| weights.values_mut(state).copy_from_slice(&self.present));
        // Each state leans to one successor, which makes cycles of every length.
        let mut successors: Vec<usize> = (0..states).collect();
        successors.shuffle(random);
        let straying = random.random_range(0.02f64.ln()..0.8f64.ln()).exp();
        let mut transitions: Vec<f64> =
            (0..states * states).map(|_| gamma(0.3, random) + 0.01).collect();
        for (row, successor) in transitions.chunks_exact_mut(states).zip(successors) {
            row[successor] += row.iter().sum::<f64>() * (1.0 - straying) / straying;
        }
        self.values(&weights, &transitions, true, random)
    }

    /// Whether states may trade places, which [`Self::variation`] needs.
    pub fn can_vary(&self) -> bool {
        let is_free = self.structure.chain.has_one_graph() && !self.is_anchored();
        self.structure.spec.states > 1 && is_free && self.labels.is_empty()
    }

    /// Whether some transitions are ruled out, so that it matters where in the chain a state is.
    pub fn is_ordered(&self) -> bool {
        self.structure.chain.allowed.contains(&false) && self.structure.chain.can_move()
    }

    /// Values that suit a guess at the states of the rows and at the counts of transitions.
    fn values(
        &self,
        weights: &Panel,
        transitions: &[f64],
        is_rough: bool,
        random: &mut Random,
    ) -> Result<Vec<f64>> {
        let (structure, mut values) = (self.structure, self.problem.base.to_vec());
        let mut update = Update {
            free: &self.problem.open,
            ..self.problem.m_step.constraints.update(&mut values)
        };
        for part in structure
            .parts
            .iter()
            .filter(|part| self.problem.open[part.values.clone()].contains(&true))
        {
            let rows = self.loaded.rows(self.level, part.inputs.clone());
            let guess =
                Guess { rows, weights: weights.all(), points: &self.features.level, is_rough };
            part.family.start(&guess, &mut update.part(part.values.clone()), random)?;
        }
        self.start_customs(weights, &mut update)?;
        structure.chain.start(transitions, &mut update.part(structure.chain_values.clone()))?;
        // A probability that the sample never showed may still be needed by the data.
        soften(&self.problem.open, structure, &mut values, 1e-9);
        Ok(values)
    }

    /// Whether every column holds symbols, and the states may trade places.
    pub fn is_symbolic(&self) -> bool {
        let are_symbols = self.structure.inputs.list.iter().all(|input| input.support.symbolic);
        self.can_vary() && !self.is_ordered() && are_symbols && self.structure.transmat().is_some()
    }

    pub fn has_symbols(&self) -> bool {
        let parts = self.structure.parts.iter().filter(|part| !part.blocks.is_empty());
        parts
            .map(|part| &self.structure.inputs.list[part.inputs.start])
            .any(|input| input.support.symbolic)
    }

    /// Whether given values already say where the states are.
    fn is_anchored(&self) -> bool {
        let mut locations =
            self.structure.blocks.iter().filter(|block| block.role == Role::Location);
        locations.any(|block| !self.problem.open[block.range()].contains(&true))
    }

    /// Each state's weight on each sampled row.
    fn weights(&self, index: usize, random: &mut Random) -> Panel {
        let states = self.structure.spec.states;
        let guessed = self.guess(index, random);
        // Counts need some of every row, or a state starts with a rate of zero and stays there.
        let counts = self.structure.inputs.list.iter().any(|input| input.support.whole);
        let shared = match index / KINDS % 2 {
            _ if self.is_anchored() && index.is_multiple_of(2) => 1.0,
            0 if !counts => 1e-12,
            _ => 0.05,
        };
        let unlabelled = if self.labels.is_empty() || index % 4 == 3 { 1.0 } else { 1e-3 };
        let (mut weights, least) =
            (Panel::zeros(states, self.loaded.chunks()), shared / states as f64);
        for state in 0..states {
            weights.values_mut(state)[..self.rows.len()].fill(unlabelled * least);
        }
        for (row, &guess) in guessed[..self.rows.len()].iter().enumerate() {
            if let Some(&label) = self.labels.get(row).filter(|label| !label.is_nan()) {
                (0..states).for_each(|state| weights.values_mut(state)[row] = least);
                weights.values_mut(label as usize)[row] += 1.0 - shared;
            } else {
                weights.values_mut(guess)[row] += unlabelled * (1.0 - shared);
            }
        }
        weights
    }

    fn guess(&self, index: usize, random: &mut Random) -> Vec<usize> {
        let Features { level, smoothed, spread, position } = &self.features;
        let states = self.structure.spec.states;
        let cluster = |points: &Panel, rounds, random: &mut Random| {
            kmeans(self.level, points, &self.present, states, rounds, random)
        };
        let bands = |keys: &[f64], random: &mut Random| {
            bands(keys, &self.present, states, index > 1, random)
        };
        if self.structure.chain.is_left_right() {
            let pieces = |points: &Panel| segments(points, position, &self.present, states);
            return match (index, index % 4) {
                (1, _) => pieces(level),
                (2, _) => pieces(&side_by_side(level, spread)),
                (_, 0) => bands(position, random),
                // Clusters find states that only some sequences pass through.
                (_, kind) => self.in_order_of_time(cluster(
                    if kind == 2 { level } else { smoothed },
                    5,
                    random,
                )),
            };
        }
        match index % KINDS {
            0 => cluster(level, 10, random),
            1 => bands(&projected(spread, true, random), random),
            2 => cluster(smoothed, 5, random),
            3 => cluster(level, 0, random),
            4 => cluster(&side_by_side(level, spread), 5, random),
            5 => bands(&projected(level, false, random), random),
            6 => cluster(level, 2, random),
            _ => cluster(&side_by_side(smoothed, spread), 2, random),
        }
    }

    /// Renumbers a guess so that its states come in the order of their mean times.
    fn in_order_of_time(&self, guess: Vec<usize>) -> Vec<usize> {
        let mut weights = Panel::zeros(self.structure.spec.states, self.present.len() / LANES);
        (0..self.rows.len()).for_each(|row| weights.values_mut(guess[row])[row] = 1.0);
        let times = self.times(&weights);
        let is_before = |a: usize, b: usize| (times[a], a) < (times[b], b);
        let rank = |state| (0..times.len()).filter(|&other| is_before(other, state)).count();
        let ranks: Vec<usize> = (0..times.len()).map(rank).collect();
        guess.into_iter().map(|state| ranks[state]).collect()
    }

    /// Sticky for guesses that looked at neighbouring rows, and often restless for the rest.
    fn guess_transitions(&self, index: usize, random: &mut Random) -> Vec<f64> {
        let states = self.structure.spec.states;
        let staying = match index % KINDS {
            _ if self.structure.chain.is_left_right() => self.lasting,
            _ if index == 0 => 0.8,
            // Symbols that alternate are found only from a chain that does, and none from no
            // memory.
            0 | 3 | 5 | 6 if self.has_symbols() || random.random() => {
                random.random_range(0.1..0.7) / states.max(2) as f64
            }
            _ => 1.0 - random.random_range(0.02f64.ln()..0.3f64.ln()).exp(),
        };
        let mut counts = vec![0.0; states * states];
        for (from, (row, allowed)) in counts
            .chunks_exact_mut(states)
            .zip(self.structure.chain.allowed.chunks_exact(states))
            .enumerate()
        {
            let targets = (0..states).filter(|&to| to != from && allowed[to]);
            let each = (1.0 - staying) / targets.clone().count() as f64;
            targets.for_each(|to| {
                row[to] = each * if index == 0 { 1.0 } else { gamma(2.0, random) / 2.0 }
            });
            row[from] = staying;
        }
        counts
    }
}

/// Each row's label, or the state that its weights favour over all others, or NaN.
fn likeliest_labels(options: &FitOptions, data: &Data) -> Vec<f64> {
    let Some(first) = options.labels else { return Vec::new() };
    let mut read = vec![0.0; data.rows()];
    if !options.label_weights {
        data.column(first).read(0, &mut read);
        return read;
    }
    let mut best = vec![(f64::NEG_INFINITY, f64::NAN); data.rows()];
    for column in first..data.width() {
        data.column(column).read(0, &mut read);
        for (best, &log) in best.iter_mut().zip(&read).filter(|(best, log)| **log >= best.0) {
            *best = (log, if log > best.0 { (column - first) as f64 } else { f64::NAN });
        }
    }
    best.into_iter().map(|(_, label)| label).collect()
}

/// One row from each of `count` equal stretches, at a varying place so that no period is locked on.
pub(super) fn spaced_rows(count: usize, len: usize) -> impl Iterator<Item = usize> {
    let count = count.min(len);
    (0..count).map(move |at| {
        let (start, end) = (at * len / count, (at + 1) * len / count);
        start + (scattered(at) * (end - start) as f64) as usize
    })
}

/// The keys below which these rising `shares` of the weight lie.
fn quantiles(keys: &[f64], weights: &[f64], shares: &[f64]) -> Vec<f64> {
    let mut pairs: Vec<(f64, f64)> = keys.iter().copied().zip(weights.iter().copied()).collect();
    let total: f64 = pairs.iter().map(|pair| pair.1).sum();
    // Halving by rank finds each without a whole sort. `below` is the weight before `first`.
    let (mut first, mut below) = (0, 0.0);
    let key = |share: &f64| {
        let mut end = pairs.len();
        while end - first > 1 {
            let (own, half) = (&mut pairs[first..end], (end - first) / 2);
            own.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
            match below + own[..half].iter().map(|pair| pair.1).sum::<f64>() {
                reached if reached < share * total => (first, below) = (first + half, reached),
                _ => end = first + half,
            }
        }
        pairs[first].0
    };
    shares.iter().map(key).collect()
}

/// Splits rows by the rank of their keys, into equal shares or `uneven` ones.
fn bands(
    keys: &[f64],
    weights: &[f64],
    states: usize,
    uneven: bool,
    random: &mut Random,
) -> Vec<usize> {
    let mut total = 0.0;
    let mut next = || {
        total += if uneven { 0.05 + gamma(1.0, random) } else { 1.0 };
        total
    };
    let ends: Vec<f64> = (0..states).map(|_| next()).collect();
    let shares: Vec<f64> = ends[..states - 1].iter().map(|end| end / total).collect();
    let cuts = quantiles(keys, weights, &shares);
    keys.iter().map(|key| cuts.partition_point(|cut| cut < key)).collect()
}

/// The rows along a random direction. It rises with the first column, and with all if `positive`.
fn projected(points: &Panel, positive: bool, random: &mut Random) -> Vec<f64> {
    let mut keys = vec![0.0; points.chunks() * LANES];
    for column in 0..points.columns() {
        let weight = if positive || column == 0 { normal(random).abs() } else { normal(random) };
        keys.iter_mut().zip(points.values(column)).for_each(|(key, value)| *key += weight * value);
    }
    keys
}

fn side_by_side(left: &Panel, right: &Panel) -> Panel {
    let mut both = Panel::zeros(left.columns() + right.columns(), left.chunks());
    both.all_mut()
        .iter_mut()
        .zip(left.all().iter().chain(right.all()))
        .for_each(|(to, from)| *to = *from);
    both
}
