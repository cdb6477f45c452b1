//! What a survey gathers of the regressors of one design, and what a fit concludes from it.

use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::data::input::Input;
use crate::data::profile::{Profile, Scale};
use crate::data::terms::{Learned, MAX_COMPONENTS, Normal, Terms};
use crate::error::Result;
use crate::numeric::basis::Triangle;
use crate::numeric::random::scattered;
use crate::runtime::Runtime;

/// The most regressors that are factored. Past that, only constant ones are found to be aliased.
const MOST_FACTORED: usize = 1024;

/// The rows that are factored at a time, and at first.
const FACTORED_ROWS: usize = 1024;

/// The values in a partition's sample of the context: without gaps, and with them.
const SAMPLED: [usize; 2] = [1 << 14, 1 << 16];

/// A design is orthogonalised if a regressor has less than this share of its spread to itself.
/// Newton steps through a link are limited in standard units, so those need it sooner.
const DEPENDENT: f64 = 1e-3;
const DEPENDENT_FOR_LINKS: f64 = 0.3;

/// How a design is used.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Kind {
    /// Whether it acts through a link, and so by Newton's method, and never bridges a gap.
    pub is_linked: bool,
    /// Whether a ridge determines its slopes even where the data does not.
    pub is_shrunk: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Regressors {
    /// The place of the emission, or `None` for the transitions.
    pub part: Option<usize>,
    pub kind: Kind,
    /// Of scored rows that have every regressor: all of them, unless fewer show full rank.
    triangle: Triangle,
    /// Whether a scored row was left out of that for a gap.
    has_gaps: bool,
    /// Some rows of the context, and the weight that each stands for.
    sample: Vec<f64>,
    weights: Vec<f64>,
}

/// Up to `wanted` of `len` places, in order and evenly spread, but at no fixed period.
fn spread(wanted: usize, len: usize) -> impl Iterator<Item = usize> {
    let count = wanted.min(len);
    let bound = move |at: usize| (at as u128 * len as u128 / count as u128) as usize;
    (0..count)
        .map(move |at| bound(at) + ((bound(at + 1) - bound(at)) as f64 * scattered(at)) as usize)
}

/// A row, the start of its sequence, and its weight.
type Place = (usize, usize, f64);

/// Up to `wanted` rows of the sequences that have weight. Each stands for those that it displaces.
fn places(data: &Data, wanted: usize) -> impl Iterator<Item = Place> {
    let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
    let counted = (0..data.sequences()).filter(move |&sequence| weight(sequence) > 0.0);
    let total: usize = counted.clone().map(|sequence| data.sequence(sequence).len()).sum();
    let (mut counted, mut before) = (counted.peekable(), 0);
    spread(wanted, total).filter_map(move |at| {
        while let Some(past) = counted.next_if(|&next| before + data.sequence(next).len() <= at) {
            before += data.sequence(past).len();
        }
        let (sequence, each) = (*counted.peek()?, total as f64 / wanted.min(total) as f64);
        let start = data.bounds()[sequence];
        Some((start + at - before, start, weight(sequence) * each))
    })
}

/// The rows in a sample of this many values.
fn sample_rows(values: usize, len: usize) -> usize {
    values.checked_div(len).unwrap_or(0).max(8 * len)
}

impl Regressors {
    pub fn of(
        (part, terms, kind): (Option<usize>, &Terms, Kind),
        profiles: &[Profile],
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Self> {
        let context = if kind.is_linked { Vec::new() } else { terms.context() };
        let has_gaps =
            context.iter().any(|input| profiles[input.column].count < data.rows() as f64);
        let (mut sample, mut weights) = (Vec::new(), Vec::new());
        let wanted = sample_rows(SAMPLED[usize::from(has_gaps)], context.len());
        for (row, start, weight) in places(data, wanted) {
            if terms.scores(data, start, row) {
                sample.extend(context.iter().map(|input| input.get(data, start, row)));
                weights.push(weight);
            }
        }
        let mut found =
            Self { part, kind, triangle: Triangle::new(0), has_gaps: true, sample, weights };
        if terms.len() <= MOST_FACTORED && !kind.is_shrunk {
            (found.triangle, found.has_gaps) = (Triangle::new(terms.len()), false);
            found.factor(terms, data, runtime)?;
        }
        Ok(found)
    }

    /// A sample usually shows that the design has full rank. To show that it has not takes every
    /// row, as a covariate may differ from the others in only one.
    fn factor(&mut self, terms: &Terms, data: &Data, runtime: &Runtime) -> Result<()> {
        let (regressors, mut values) = (terms.regressors(), Vec::new());
        let count = FACTORED_ROWS.max(4 * terms.len());
        let first: Vec<Place> = places(data, count).collect();
        let mut others = places(data, usize::MAX)
            .filter(|place| first.binary_search_by_key(&place.0, |taken| taken.0).is_err());
        let mut batch = first.clone();
        while !batch.is_empty() {
            // Rounding grows more slowly if each batch has a triangle of its own.
            let mut triangle = Triangle::new(terms.len());
            for (at, &(row, start, _)) in batch.iter().enumerate() {
                if at % 256 == 255 {
                    runtime.check()?;
                }
                if terms.scores(data, start, row) {
                    values.clear();
                    values.extend(regressors.iter().map(|input| input.get(data, start, row)));
                    match values.iter().any(|value| value.is_nan()) {
                        true => self.has_gaps = true,
                        false => triangle.add(&values),
                    }
                }
            }
            self.triangle.absorb(triangle);
            if self.is_telling(terms) && !self.triangle.basis(terms.intercept).sds.contains(&0.0) {
                break;
            }
            batch = others.by_ref().take(count).collect();
        }
        Ok(())
    }

    /// Whether the complete rows are enough to speak for the others.
    fn is_telling(&self, terms: &Terms) -> bool {
        self.triangle.rows > if self.has_gaps { 10 * (1 + terms.len()) } else { 0 }
    }

    pub fn absorb(&mut self, other: Self) {
        self.triangle.absorb(other.triangle);
        self.has_gaps |= other.has_gaps;
        self.sample.extend(other.sample);
        self.weights.extend(other.weights);
    }

    /// Cuts the samples of many partitions down to the size of a few.
    pub fn thin(&mut self) {
        let len = self.sample.len() / self.weights.len().max(1);
        let kept = || spread(sample_rows(4 * SAMPLED[1], len), self.weights.len());
        let each = self.weights.len() as f64 / kept().count() as f64;
        (self.sample, self.weights) = (
            kept().flat_map(|row| &self.sample[row * len..][..len]).copied().collect(),
            kept().map(|row| self.weights[row] * each).collect(),
        );
    }

    /// Whether a regressor is constant on the rows that are scored.
    pub fn is_constant(&self, terms: &Terms, regressor: usize, profile: &Profile) -> bool {
        profile.min >= profile.max || !self.has_gaps && self.is_flat(terms, regressor)
    }

    /// Whether the data determines a regression on only some of the covariates, by their columns.
    pub fn determines(&self, terms: &Terms, columns: &[usize]) -> bool {
        let own = (0..terms.len()).filter(|&at| columns.contains(&terms.covariates[at]));
        self.is_telling(terms) && self.triangle.tells_apart(&own.collect::<Vec<_>>())
    }

    /// The share of the scored rows that have no value in any lag, nor in any further one.
    pub fn stranded(&self, terms: &Terms) -> f64 {
        let context = terms.context();
        if terms.lags == 0 || self.sample.is_empty() {
            return 0.0;
        }
        let lacks = |(input, value): (&Input, &f64)| {
            value.is_nan() || !terms.emitted.contains(&input.column)
        };
        let rows = self.sample.chunks_exact(context.len()).zip(&self.weights);
        let stranded = rows.filter(|(row, _)| context.iter().zip(*row).all(lacks));
        stranded.map(|(_, weight)| weight).sum::<f64>() / self.weights.iter().sum::<f64>()
    }

    fn is_flat(&self, terms: &Terms, regressor: usize) -> bool {
        self.is_telling(terms) && self.triangle.is_constant(regressor)
    }

    pub fn learned(&self, terms: &Terms, profiles: &[Profile], states: usize) -> Learned {
        let regressors = terms.regressors();
        let basis = self.is_telling(terms).then(|| self.triangle.basis(terms.intercept));
        let is_aliased = |&at: &usize| {
            let profile = &profiles[regressors[at].column];
            if self.kind.is_shrunk {
                return profile.count == 0.0;
            }
            if profile.min >= profile.max && (terms.intercept || profile.mean == 0.0) {
                return true;
            }
            // One that is constant only in the complete rows is determined by the others.
            basis.as_ref().is_some_and(|basis| basis.sds[at] == 0.0)
                && (self.is_constant(terms, at, profile) || !self.is_flat(terms, at))
        };
        let aliased = (0..regressors.len()).filter(is_aliased).collect();
        let least = if self.kind.is_linked { DEPENDENT_FOR_LINKS } else { DEPENDENT };
        let mut basis = basis.filter(|basis| basis.independence() < least);
        for (sd, input) in basis.iter_mut().flat_map(|basis| &mut basis.sds).zip(&regressors) {
            if *sd == 0.0 {
                *sd = profiles[input.column].scale().variance.sqrt();
            }
        }
        // Only the estimates from data with gaps depend on the context, so only that earns a mixture.
        // It has a component for each state, or more for the rows that follow a switch.
        let mut components = vec![states.min(MAX_COMPONENTS), MAX_COMPONENTS];
        components.dedup();
        components.retain(|_| self.has_gaps && states > 1);
        let context = self.context(terms, profiles, &components).unwrap_or_default();
        let own_sds = if basis.is_some() { self.triangle.own_sds() } else { Vec::new() };
        let step = |(at, input): (usize, &Input)| {
            let scale = profiles[input.column].scale();
            scale.step() * own_sds.get(at).map_or(1.0, |own| (own / scale.variance.sqrt()).min(1.0))
        };
        let steps =
            regressors.iter().enumerate().filter(|_| self.kind.is_linked).map(step).collect();
        Learned { part: self.part, aliased, basis, context, steps }
    }

    fn context(
        &self,
        terms: &Terms,
        profiles: &[Profile],
        components: &[usize],
    ) -> Option<Vec<Normal>> {
        self.weights.first()?;
        let scale = |profile: &Profile| {
            // The rounding in a constant's mean may be far larger than its variance.
            let mean = if profile.min == profile.max { profile.min } else { profile.mean };
            Scale { mean, ..profile.scale() }
        };
        let inputs = terms.context();
        let scales: Vec<_> = inputs.iter().map(|input| scale(&profiles[input.column])).collect();
        Normal::estimate(&inputs, &scales, (&self.sample, &self.weights), components)
    }
}
