//! Unit-free views of a sample of rows, in which to guess their states.

use crate::data::Data;
use crate::data::profile::Scale;
use crate::model::Structure;
use crate::simd::lanes::LANES;
use crate::simd::panel::Panel;

/// The rows on each side that count as a row's neighbourhood.
const REACH: usize = 6;

/// Symbols are seen as indicators of at most this many groups.
const SYMBOL_GROUPS: usize = 16;

/// A missing value sits at the centre of every view.
pub(super) struct Features {
    /// Each emitted column in standard units.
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
        let groups = |high: f64| SYMBOL_GROUPS.min(high as usize + 1);
        let width = emitted
            .iter()
            .map(|input| if input.support.symbolic { groups(input.support.high) } else { 1 })
            .sum();
        let blank = Panel::zeros(width, rows.len().div_ceil(LANES));
        let (mut level, mut smoothed, mut spread) = (blank.clone(), blank.clone(), blank);
        let mut first = 0;
        for input in emitted {
            let (scale, count) = (
                scales[input.column],
                if input.support.symbolic { groups(input.support.high) } else { 1 },
            );
            let per_sd = scale.variance.sqrt().recip();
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
                let standard = known.map(|value| (value - scale.mean) * per_sd);
                let mean = standard.clone().sum::<f64>() * share;
                level.values_mut(first)[at] =
                    if own.is_finite() { (own - scale.mean) * per_sd } else { 0.0 };
                smoothed.values_mut(first)[at] = mean;
                spread.values_mut(first)[at] =
                    (standard.map(|value| (value - mean).abs()).sum::<f64>() * share + 1e-3).ln();
            }
            standardise(&mut spread.values_mut(first)[..rows.len()]);
            first += count;
        }
        let position = rows.iter().map(|&row| {
            let sequence = data.sequence(data.sequence_of(row));
            (row - sequence.start) as f64 / sequence.len() as f64
        });
        Self { level, smoothed, spread, position: position.collect() }
    }
}

fn standardise(values: &mut [f64]) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let sd = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    values.iter_mut().for_each(|value| *value = (*value - mean) / sd.max(1e-6));
}
