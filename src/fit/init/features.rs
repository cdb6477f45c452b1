//! Unit-free views of a sample of rows, in which to guess their states.

use std::f64::consts::{FRAC_PI_2, SQRT_2};

use crate::data::Data;
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::data::support::Support;
use crate::model::Structure;
use crate::numeric::dot;
use crate::simd::lanes::LANES;
use crate::simd::panel::Panel;

/// The rows on each side that count as a row's neighbourhood.
const REACH: usize = 6;

/// Symbols are seen as indicators of at most this many groups.
const SYMBOL_GROUPS: usize = 16;

/// The most covariates of one part whose products with its values are views.
const LEANINGS: usize = 8;

/// A missing value sits at the centre of every view.
pub(super) struct Features {
    /// Each emitted column in standard units, and under links its products with covariates.
    pub level: Panel,
    /// Its mean over the neighbourhood.
    pub smoothed: Panel,
    /// The standardised log of its spread over the neighbourhood.
    pub spread: Panel,
    /// How far through its sequence each row is.
    pub position: Vec<f64>,
}

impl Features {
    pub fn new(structure: &Structure, scales: &[Scale], data: &Data, rows: &[usize]) -> Self {
        let parts = structure.parts.iter().filter(|part| !part.blocks.is_empty());
        let emitted: Vec<_> = parts
            .flat_map(|part| &structure.inputs.list[part.inputs.clone()][..part.outputs])
            .collect();
        let views = |support: Support| match support {
            Support { symbolic: true, high, .. } => SYMBOL_GROUPS.min(high as usize + 1),
            _ => 1 + usize::from(support == Support::ANGLE),
        };
        let leanings = leanings(structure);
        let width =
            emitted.iter().map(|input| views(input.support)).sum::<usize>() + leanings.len();
        let blank = Panel::zeros(width, rows.len().div_ceil(LANES));
        let (mut level, mut smoothed, mut spread) = (blank.clone(), blank.clone(), blank);
        let mut first = 0;
        for input in emitted {
            let (scale, count) = (scales[input.column], views(input.support));
            let per_sd = scale.variance.sqrt().recip();
            // An angle is seen as its cosine and sine from the mean direction, so it has no origin.
            let direction = (input.support == Support::ANGLE).then(|| {
                mean_direction(rows.iter().map(|&row| data.column(input.column).get(row)))
            });
            let viewed = |view: usize, value: f64| match direction {
                Some(direction) => SQRT_2 * (value - direction + FRAC_PI_2 * view as f64).sin(),
                None => (value - scale.mean) * per_sd,
            };
            let mut window = [0.0; 2 * REACH + 1];
            for (at, &row) in rows.iter().enumerate() {
                input.read(data, row as isize - REACH as isize, &mut window);
                let (own, known) = (window[REACH], window.iter().filter(|value| value.is_finite()));
                let share = 1.0 / known.clone().count().max(1) as f64;
                if input.support.symbolic {
                    known.for_each(|&code| {
                        smoothed.values_mut(first + code as usize % count)[at] += share
                    });
                    level.values_mut(first + own as usize % count)[at] = f64::from(own.is_finite());
                    continue;
                }
                for (view, place) in (first..first + count).enumerate() {
                    let standard = known.clone().map(|&value| viewed(view, value));
                    let mean = standard.clone().sum::<f64>() * share;
                    let deviation = standard.map(|value| (value - mean).abs()).sum::<f64>() * share;
                    level.values_mut(place)[at] =
                        if own.is_finite() { viewed(view, own) } else { 0.0 };
                    smoothed.values_mut(place)[at] = mean;
                    spread.values_mut(place)[at] = (deviation + 1e-3).ln();
                }
            }
            (first..first + count)
                .for_each(|at| standardise(&mut spread.values_mut(at)[..rows.len()]));
            first += count;
        }
        let scale = (leanings.len() as f64).sqrt().recip();
        for (place, inputs) in (first..).zip(leanings) {
            for (at, &row) in rows.iter().enumerate() {
                let [own, mean] = leaning(inputs, scales, data, row);
                (level.values_mut(place)[at], smoothed.values_mut(place)[at]) = (scale * own, mean);
            }
        }
        let position = rows.iter().map(|&row| {
            let sequence = data.sequence(data.sequence_of(row));
            (row - sequence.start) as f64 / sequence.len() as f64
        });
        Self { level, smoothed, spread, position: position.collect() }
    }
}

/// The first emitted column of each part that has links, with each of its first covariates.
fn leanings(structure: &Structure) -> Vec<[Input; 2]> {
    let mut found = Vec::new();
    for (placed, part) in
        structure.parts.iter().zip(&structure.spec.emissions).filter(|own| own.0.outputs > 0)
    {
        let terms = part.family.links().map(|links| links.terms(&part.columns).len());
        let inputs = &structure.inputs.list[placed.inputs.clone()];
        let covariates = inputs[placed.outputs..].iter().take(terms.unwrap_or(0).min(LEANINGS));
        found.extend(covariates.map(|&covariate| [inputs[0], covariate]));
    }
    found
}

/// The product of two inputs in standard units at a row, and its mean over the neighbourhood. It
/// tells apart states that differ only in their slopes.
fn leaning(inputs: [Input; 2], scales: &[Scale], data: &Data, row: usize) -> [f64; 2] {
    let [values, covariates] = inputs.map(|input| {
        let (mut window, scale) = ([0.0; 2 * REACH + 1], scales[input.column]);
        input.read(data, row as isize - REACH as isize, &mut window);
        let per_sd = scale.variance.sqrt().recip();
        window.map(|value| match input.support.symbolic {
            _ if value.is_nan() => 0.0,
            true => 2.0 * (value % 2.0) - 1.0,
            false => (value - scale.mean) * per_sd,
        })
    });
    [values[REACH] * covariates[REACH], dot(&values, &covariates) / values.len() as f64]
}

fn mean_direction(angles: impl Iterator<Item = f64>) -> f64 {
    let add = |(sines, cosines), angle: f64| (sines + angle.sin(), cosines + angle.cos());
    let (sines, cosines): (f64, f64) =
        angles.filter(|angle| angle.is_finite()).fold((0.0, 0.0), add);
    sines.atan2(cosines)
}

pub(super) fn standardise(values: &mut [f64]) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let sd = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    values.iter_mut().for_each(|value| *value = (*value - mean) / sd.max(1e-6));
}
