//! Extrapolates toward the fixed point of EM, from the updates seen so far.
//!
//! Early on, it follows the last two updates (SQUAREM: Varadhan and Roland, 2008), which also
//! works far from a maximum. A fit that is still going has several slow directions, so it then
//! mixes many updates to cancel their steps (Anderson, 1965).

use std::collections::VecDeque;

use crate::fit::constraints::{Constraints, normalise_free};
use crate::model::Structure;
use crate::numeric::dot;
use crate::numeric::linalg::solve;
use crate::params::{Domain, ParameterMap};

/// The factor by which the longest extrapolation grows after a success and shrinks after a failure.
const GROWTH: f64 = 4.0;

/// The most updates, and the most numbers, to remember.
const MEMORY: usize = 16;
const MEMORY_VALUES: usize = 1 << 21;

/// The most numbers to remember for each run of a search.
const FRUGAL_VALUES: usize = 1 << 16;

/// The updates to see before mixing.
const MIX_FROM: usize = 24;

/// Nearly parallel steps would otherwise get huge weights.
const RIDGE: f64 = 1e-10;

/// The most extrapolations to make the other way after a mix fails.
const LONGEST_PAUSE: usize = 8;

/// Coordinates in which any step stays inside the domain, or is easily put back.
fn unbounded(structure: &Structure, values: &[f64]) -> Vec<f64> {
    let mut coordinates = values.to_vec();
    for block in &structure.blocks {
        let own = coordinates[block.range()].iter_mut();
        match block.domain {
            Domain::Real | Domain::Covariance => {}
            Domain::Positive | Domain::Rate => own.for_each(|x| *x = x.max(f64::MIN_POSITIVE).ln()),
            Domain::Probability => own.for_each(|x| *x = x.sqrt().asin()),
            Domain::Simplex => own.for_each(|x| *x = x.sqrt()),
        }
    }
    coordinates
}

/// The values at some coordinates where they are free, and those of `update` elsewhere.
fn bounded(structure: &Structure, free: &[bool], mut values: Vec<f64>, update: &[f64]) -> Vec<f64> {
    for block in &structure.blocks {
        let (own, free) = (&mut values[block.range()], &free[block.range()]);
        match block.domain {
            Domain::Real | Domain::Covariance => {}
            Domain::Positive | Domain::Rate => {
                own.iter_mut().for_each(|x| *x = x.clamp(-690.0, 690.0).exp())
            }
            Domain::Probability => own.iter_mut().for_each(|x| *x = x.sin().powi(2)),
            Domain::Simplex => own.iter_mut().for_each(|x| *x *= *x),
        }
        for ((value, &free), &kept) in own.iter_mut().zip(free).zip(&update[block.range()]) {
            *value = if free { *value } else { kept };
        }
        if block.domain == Domain::Simplex && free.contains(&true) {
            let rows =
                own.chunks_exact_mut(block.row_len()).zip(free.chunks_exact(block.row_len()));
            rows.for_each(|(row, free)| normalise_free(row, free));
        }
    }
    values
}

/// One EM update, in unbounded coordinates.
struct Step {
    end: Vec<f64>,
    change: Vec<f64>,
    /// The change without units, so that no extrapolation depends on those of the data.
    measured: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Squared { at_limit: bool },
    Mixed,
}

pub(super) struct Extrapolator {
    /// Newest last.
    steps: VecDeque<Step>,
    most_values: usize,
    seen: usize,
    longest: f64,
    last: Method,
    /// The extrapolations to make before mixing again, and how many after the next mix that fails.
    pause: (usize, usize),
}

impl Default for Extrapolator {
    fn default() -> Self {
        Self {
            steps: VecDeque::new(),
            most_values: MEMORY_VALUES,
            seen: 0,
            longest: GROWTH,
            last: Method::Mixed,
            pause: (0, 1),
        }
    }
}

impl Extrapolator {
    pub fn frugal() -> Self {
        Self { most_values: FRUGAL_VALUES, ..Self::default() }
    }

    /// Drops the updates seen so far.
    pub fn forget(&mut self) {
        *self = Self { most_values: self.most_values, ..Self::default() };
    }

    /// Notes that EM updates `from` to `to`.
    pub fn record(
        &mut self,
        structure: &Structure,
        constraints: &Constraints,
        from: &[f64],
        to: &[f64],
    ) {
        let (mut change, end) = (unbounded(structure, from), unbounded(structure, to));
        change.iter_mut().zip(&end).for_each(|(start, end)| *start = end - *start);
        let measured = change.iter().zip(&constraints.per_unit).map(|(change, per)| change * per);
        let step = Step { measured: measured.collect(), end, change };
        if self.steps.len() >= (self.most_values / to.len()).clamp(2, MEMORY) {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        self.seen += 1;
    }

    /// Values beyond `update`, the end of the last recorded step, if any are worth trying.
    /// `is_chained` says whether that step began where the one before it ended.
    pub fn extrapolate(
        &mut self,
        structure: &Structure,
        map: &ParameterMap,
        update: &[f64],
        is_chained: bool,
    ) -> Option<Vec<f64>> {
        let mixes = self.seen >= MIX_FROM && self.steps.len() > 2 && self.pause.0 == 0;
        let coordinates =
            if mixes { self.mixed() } else { is_chained.then(|| self.squared())?? };
        let mut values = bounded(structure, &map.free, coordinates, update);
        let is_finite = values.iter().all(|value| value.is_finite());
        (is_finite && map.project(&structure.blocks, &mut values).is_ok()).then_some(values)
    }

    /// Learns whether the last extrapolation raised the objective.
    pub fn judge(&mut self, succeeded: bool) {
        match (self.last, succeeded) {
            (Method::Squared { at_limit }, true) => {
                self.longest *= if at_limit { GROWTH } else { 1.0 }
            }
            (Method::Squared { .. }, false) => self.longest = (self.longest / GROWTH).max(2.0),
            (Method::Mixed, true) => self.pause = (0, 1),
            (Method::Mixed, false) => {
                self.pause = (self.pause.1, (2 * self.pause.1).min(LONGEST_PAUSE))
            }
        }
    }

    fn squared(&mut self) -> Option<Vec<f64>> {
        self.pause.0 = self.pause.0.saturating_sub(1);
        let (first, second) =
            (&self.steps[self.steps.len() - 2], &self.steps[self.steps.len() - 1]);
        let bend: f64 =
            first.measured.iter().zip(&second.measured).map(|(a, b)| (b - a).powi(2)).sum();
        // A length of one would be the plain update.
        let length = Some((dot(&first.measured, &first.measured) / bend).sqrt())
            .filter(|&length| length > 1.05)?;
        self.last = Method::Squared { at_limit: length >= self.longest };
        let length = length.min(self.longest);
        let terms = first.end.iter().zip(&first.change).zip(&second.change);
        Some(
            terms
                .map(|((end, change), next)| {
                    end - change + length * (2.0 * change + length * (next - change))
                })
                .collect(),
        )
    }

    /// The combination of the steps' ends whose combined change is least.
    fn mixed(&mut self) -> Vec<f64> {
        self.last = Method::Mixed;
        let (count, newest) = (self.steps.len() - 1, &self.steps[self.steps.len() - 1]);
        let pairs = || self.steps.iter().zip(self.steps.iter().skip(1));
        let differences: Vec<Vec<f64>> = pairs()
            .map(|(a, b)| a.measured.iter().zip(&b.measured).map(|(a, b)| b - a).collect())
            .collect();
        let mut products = vec![0.0; count * count];
        for (a, b) in (0..count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            products[a * count + b] =
                dot(&differences[a], &differences[b]) * if a == b { 1.0 + RIDGE } else { 1.0 };
            products[b * count + a] = products[a * count + b];
        }
        let target: Vec<f64> =
            differences.iter().map(|difference| dot(difference, &newest.measured)).collect();
        let weights = solve(&products, &target).unwrap_or_default();
        let mut mixed = newest.end.clone();
        for ((a, b), weight) in pairs().zip(weights) {
            mixed
                .iter_mut()
                .zip(a.end.iter().zip(&b.end))
                .for_each(|(mixed, (a, b))| *mixed -= weight * (b - a));
        }
        mixed
    }
}
