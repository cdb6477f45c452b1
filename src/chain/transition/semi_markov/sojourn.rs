//! One state's distribution of sojourns: its chance of leaving at each age, and its M-step.

use std::ops::Range;

use crate::data::rows::Loaded;
use crate::data::support::Support;
use crate::emission::{Density, Family, Guess, refit};
use crate::error::Result;
use crate::limits::MAX_DURATION;
use crate::numeric::random::stream;
use crate::numeric::solve::uphill_step;
use crate::numeric::weighted_ln;
use crate::params::{Derivatives, Update};
use crate::simd::lanes::{LANES, Lanes, Level};
use crate::simd::panel::Panel;

/// Without a given limit, ages are tracked until this share of sojourns is left.
const UNTRACKED: f64 = 1e-13;

/// A family whose sojourns are never longer than this has all of its ages tracked.
const TRACKED_WHOLE: usize = 1024;

/// The fewest ages that are tracked where nothing says how far covariates range.
const TRACKED_BLIND: usize = 256;

/// For one age: staying on, and leaving. Either their chances or their expected counts.
pub(super) type Fork = [f64; 2];

/// The family counts the rows of a sojourn after the first.
pub(super) struct Sojourn {
    pub state: usize,
    pub family: Box<dyn Family>,
    pub values: Range<usize>,
    /// Whether the family depends on covariates, and the range of each if that is known.
    pub is_driven: bool,
    pub ranges: Vec<Option<(f64, f64)>>,
}

/// What an E-step says of one state's sojourns.
pub(super) enum Seen<'a> {
    /// The counts of the forks, and the chances that those were gathered under.
    Forks(&'a [Fork], &'a [Fork]),
    /// The family's own, if it has covariates.
    Statistics(&'a [f64]),
}

impl Sojourn {
    pub fn support(&self) -> Support {
        self.family.inputs()[0].support
    }

    /// The middle of each covariate's range.
    pub fn typical(&self) -> impl Iterator<Item = f64> {
        self.ranges.iter().map(|range| range.map_or(0.0, |(least, most)| least.midpoint(most)))
    }

    /// The family's inputs at the ends of the ranges that make sojourns longest.
    fn slowest(&self, density: &dyn Density) -> Vec<f64> {
        let mut row: Vec<f64> = [f64::NAN].into_iter().chain(self.typical()).collect();
        for (at, range) in (1..).zip(&self.ranges) {
            let Some((least, most)) = *range else { continue };
            let [low, high] = [least, most].map(|end| {
                row[at] = end;
                density.mean(0, 0, &row)
            });
            row[at] = if low > high { least } else { most };
        }
        row
    }

    /// How many ages to track.
    pub fn ages(&self, density: &dyn Density, limit: Option<usize>) -> usize {
        let possible = (self.support().high + 1.0).min(MAX_DURATION as f64) as usize;
        // Cutting a bounded distribution short would allow sojourns that are longer than any of its.
        let is_bounded = self.support().symbolic || possible <= TRACKED_WHOLE;
        let mut candidates = std::iter::successors(Some(16), |ages| Some(ages + ages / 8));
        let least = if self.ranges.contains(&None) { TRACKED_BLIND } else { 0 };
        let enough = || {
            let row = self.slowest(density);
            let is_ample =
                |ages| !is_bounded && ages >= least && longer(density, ages, &row) < UNTRACKED;
            candidates.find(|&ages| ages >= possible || is_ample(ages))
        };
        limit.or_else(enough).unwrap_or(possible).min(possible)
    }

    pub fn chances(&self, density: &dyn Density, ages: usize) -> Vec<Fork> {
        let loaded = self.load(&self::ages(ages));
        let mut logs = vec![Lanes::ZERO; loaded.chunks()];
        density.add_log(&loaded.rows(Level::new(), 0..1), &mut logs);
        // Summed from the oldest age in logs, where the chances themselves would underflow.
        let is_all = ages as f64 > self.support().high;
        let mut log_longer =
            if is_all { f64::NEG_INFINITY } else { longer(density, ages, &[f64::NAN]).ln() };
        let mut chances = vec![[0.0, 1.0]; ages];
        for (chance, &log) in chances.iter_mut().zip(bytemuck::cast_slice::<_, f64>(&logs)).rev() {
            let peak = log.max(log_longer);
            if peak > f64::NEG_INFINITY {
                let (staying, leaving) = ((log_longer - peak).exp(), (log - peak).exp());
                *chance = [staying / (staying + leaving), leaving / (staying + leaving)];
                log_longer = peak + (staying + leaving).ln();
            }
        }
        chances
    }

    /// Fits the family to geometric sojourns with this chance of `staying`.
    pub fn start(&self, staying: f64, update: &mut Update) -> Result<()> {
        const QUANTILES: u32 = 64;
        let quantile = |at| ((f64::from(at) + 0.5) / f64::from(QUANTILES)).log(staying).floor();
        let (extras, weights): (Vec<f64>, Vec<f64>) = match self.support() {
            Support { symbolic: true, high, .. } => (0..=high as u32)
                .map(f64::from)
                .map(|extra| (extra, staying.powf(extra) + 1e-6))
                .unzip(),
            _ => (0..QUANTILES).map(|at| (quantile(at), 1.0)).unzip(),
        };
        if !self.is_driven {
            return self.fit(&extras, weights, update);
        }
        let (loaded, weights) = self.weighted(&extras, weights);
        let rows = loaded.rows(Level::new(), 0..1 + self.ranges.len());
        let guess = Guess { rows, weights: &weights, points: &Panel::default(), is_rough: false };
        self.family.start(&guess, update, &mut stream(0, 0))
    }

    /// The expected sojourns of each length, with censored ones completed by the old chances.
    fn completed(counts: &[Fork], chances: &[Fork]) -> Vec<f64> {
        let mut sojourns = Vec::with_capacity(counts.len());
        let (mut arrived, mut unfinished) = (0.0, 0.0);
        for (&[aged, left], &[staying, leaving]) in
            counts.iter().zip(chances).take(counts.len() - 1)
        {
            unfinished += f64::max(arrived - left - aged, 0.0);
            sojourns.push(left + unfinished * leaving);
            (arrived, unfinished) = (aged, unfinished * staying);
        }
        sojourns.push((arrived + unfinished).max(counts[counts.len() - 1][1]));
        sojourns
    }

    /// Sojourns that reach the oldest age are not the family's own, so its formulas miss them.
    fn is_cut(&self, completed: &[f64]) -> bool {
        completed[completed.len() - 1] > 1e-9 && !self.support().symbolic
    }

    pub fn update(&self, seen: Seen, update: &mut Update) -> Result<()> {
        let (counts, chances) = match seen {
            Seen::Forks(counts, chances) => (counts, chances),
            Seen::Statistics(statistics) => {
                self.family.update(statistics, update);
                return Ok(());
            }
        };
        let (old, completed) = (update.values.to_vec(), Self::completed(counts, chances));
        let is_cut = self.is_cut(&completed);
        self.fit(&ages(counts.len()), completed, update)?;
        if is_cut {
            self.climb(counts, &old, update);
        }
        Ok(())
    }

    pub fn derivatives(&self, values: &[f64], seen: Seen, out: &mut Derivatives) -> Result<()> {
        let (counts, chances) = match seen {
            Seen::Forks(counts, chances) => (counts, chances),
            Seen::Statistics(statistics) => {
                self.family.derivatives(values, statistics, out);
                return Ok(());
            }
        };
        let completed = Self::completed(counts, chances);
        if self.is_cut(&completed) {
            let chances = |values: &[f64]| self.chances_of(values, counts.len());
            out.add_differences(&self.family.blocks(), values, counts.as_flattened(), chances);
            return Ok(());
        }
        let (loaded, weights) = self.weighted(&ages(counts.len()), completed);
        let mut statistics = vec![0.0; self.family.statistics_len()];
        self.family.density(values)?.accumulate(
            &loaded.rows(Level::new(), 0..1),
            &weights,
            &mut statistics,
        );
        self.family.derivatives(values, &statistics, out);
        Ok(())
    }

    /// The forks of so many ages, end to end.
    fn chances_of(&self, values: &[f64], ages: usize) -> Option<Vec<f64>> {
        Some(self.chances(&*self.family.density(values).ok()?, ages).into_flattened())
    }

    /// Newton steps on the expected log-likelihood of the counts, one parameter at a time.
    fn climb(&self, counts: &[Fork], old: &[f64], update: &mut Update) {
        const NUDGE: f64 = 1e-4;
        let objective = |values: &[f64]| {
            let chances = self.chances_of(values, counts.len());
            let terms = counts.as_flattened().iter().zip(chances.iter().flatten());
            terms.map(|(&count, &chance)| weighted_ln(count, chance)).sum::<f64>()
        };
        if objective(old) > objective(update.values) {
            update.values.copy_from_slice(old);
        }
        for at in (0..3 * old.len()).map(|round| round % old.len()).filter(|&at| update.free[at]) {
            let moved = |log: f64| {
                let mut values = update.values.to_vec();
                values[at] *= log.exp();
                (objective(&values), values[at])
            };
            let (down, here, up) = (moved(-NUDGE).0, moved(0.0).0, moved(NUDGE).0);
            let step = uphill_step(
                (up - down) / (2.0 * NUDGE),
                (up - 2.0 * here + down) / (NUDGE * NUDGE),
            );
            let mut trials = (0..8).map(|halvings| moved(step / f64::from(1 << halvings)));
            if let Some((_, value)) = trials.find(|trial| trial.0 > here) {
                update.values[at] = value;
            }
        }
    }

    /// Rows with these counts, and typical values of any covariates.
    fn load(&self, extras: &[f64]) -> Loaded {
        let (most, covariates) = (self.support().high, self.typical().collect::<Vec<_>>());
        Loaded::from_fn(1 + covariates.len(), extras.len(), |input, row| match input {
            0 => extras[row].min(most),
            _ => covariates[input - 1],
        })
    }

    fn weighted(&self, extras: &[f64], mut weights: Vec<f64>) -> (Loaded, Vec<Lanes>) {
        let loaded = self.load(extras);
        weights.resize(loaded.chunks() * LANES, 0.0);
        (loaded, weights.as_chunks().0.iter().map(|&chunk| Lanes(chunk)).collect())
    }

    /// Fits the family to weighted numbers of rows after the first.
    fn fit(&self, extras: &[f64], weights: Vec<f64>, update: &mut Update) -> Result<()> {
        let (loaded, weights) = self.weighted(extras, weights);
        (0..3).try_for_each(|_| {
            refit(&*self.family, &loaded.rows(Level::new(), 0..1), &weights, update)
        })
    }
}

/// The rows after the first of a sojourn at each of so many ages.
fn ages(count: usize) -> Vec<f64> {
    (0..count as u32).map(f64::from).collect()
}

/// The chance that a sojourn lasts more than so many rows.
fn longer(density: &dyn Density, rows: usize, inputs: &[f64]) -> f64 {
    density.tails(0, 0, rows as f64 - 1.0, inputs).1
}
