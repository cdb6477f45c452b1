//! What a fit learns of the data before its first E-step, and the subsample that it screens on.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::FitOptions;
use crate::data::Data;
use crate::data::input::{Input, Inputs};
use crate::data::profile::{Extent, Profile};
use crate::data::support::Support;
use crate::error::Result;
use crate::math::random::scattered;
use crate::model::{Spec, Structure};
use crate::runtime::Runtime;

/// The length of a window cut from a long sequence.
const WINDOW: usize = 512;

/// The rows that are read at a time in looking for a usable one.
const SCANNED: usize = 2048;

/// The lengths of the sequences and a summary of each column. It holds no rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub(super) profiles: Vec<Profile>,
    lengths: Vec<usize>,
    /// By sequence.
    pub(super) weights: Vec<f64>,
    /// Whether any row has all the earlier ones that it depends on.
    pub(super) has_usable_row: bool,
}

impl Survey {
    /// Also checks every value that the model reads.
    pub(super) fn of(structure: &Structure, data: &Data, runtime: &Runtime) -> Result<Self> {
        let mut list: Vec<Input> = (0..structure.inputs.width)
            .map(|column| Input::new(column, Support::ANYTHING))
            .collect();
        for input in structure.inputs.list.iter().rev().filter(|input| input.lag <= 0) {
            list[input.column].support = if input.lag == 0 { input.support } else { Support::REAL };
        }
        let inputs = Inputs { list, ..structure.inputs.clone() };
        let profiles = Profile::of(&inputs, data, runtime)?;
        let mut has_usable_row = structure.inputs.longest_lag() == 0;
        // A column may be read twice with other rules, and a fault must be placed in the data, not
        // in a subsample.
        let is_checked = |input: &Input| input.support == inputs.list[input.column].support;
        let are_checked = structure.inputs.list.iter().all(is_checked);
        for first in (0..data.rows()).step_by(SCANNED) {
            if has_usable_row && are_checked {
                break;
            }
            let rows = first..data.rows().min(first + SCANNED);
            structure.inputs.for_each_block(data, rows, runtime, |_, loaded| {
                let observed = |chunk| structure.observed(runtime.level(), loaded, chunk) != 0;
                has_usable_row = has_usable_row || (0..loaded.chunks()).any(observed);
            })?;
        }
        let weights = data.weights().map_or_else(|| vec![1.0; data.sequences()], <[f64]>::to_vec);

        Ok(Self { profiles, lengths: data.lengths(), weights, has_usable_row })
    }

    /// The survey of partitions placed end to end.
    pub fn joined(parts: Vec<Self>) -> Self {
        let weights = parts.iter().flat_map(|part| &part.weights).copied().collect();
        let has_usable_row = parts.iter().any(|part| part.has_usable_row);
        let (profiles, lengths): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.profiles, part.lengths)).unzip();
        Self {
            profiles: Profile::merged(profiles),
            lengths: lengths.concat(),
            weights,
            has_usable_row,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.lengths.iter().sum()
    }

    /// The number of values in each column that are not missing.
    pub fn counts(&self) -> Vec<usize> {
        self.profiles.iter().map(|profile| profile.count as usize).collect()
    }

    /// The least variance that means anything in each column.
    pub fn floors(&self) -> Vec<f64> {
        self.profiles.iter().map(|profile| profile.scale().floor).collect()
    }

    /// The mean of each column that does not hold symbols.
    pub fn means(&self) -> Vec<f64> {
        self.profiles.iter().map(|profile| profile.mean).collect()
    }

    /// The spec with what a model keeps of its training data.
    pub(super) fn informed(&self, spec: Spec, _options: &FitOptions) -> Result<Spec> {
        Ok(spec)
    }

    pub(super) fn extent(&self) -> Extent {
        let longest = self.lengths.iter().copied().max().unwrap_or(1);
        Extent { scales: self.profiles.iter().map(Profile::scale).collect(), longest }
    }

    /// About `wanted` rows spread over the tape by weight: whole sequences, or windows of long
    /// ones.
    pub(super) fn windows(&self, wanted: usize) -> Vec<Range<usize>> {
        let sequences = || self.lengths.iter().zip(&self.weights);
        let mass: f64 = sequences().map(|(&length, weight)| length as f64 * weight).sum();
        let (mut windows, mut start, mut due) = (Vec::new(), 0, 0.0);
        for (&length, weight) in sequences() {
            let step = if length > 4 * WINDOW { WINDOW } else { length };
            for first in (start..start + length).step_by(step) {
                // One is taken for each whole one that falls due, at a varying place in its turn.
                due += (wanted.max(8 * WINDOW) as f64 * weight / mass).min(1.0);
                if due > windows.len() as f64 + scattered(windows.len()) {
                    windows.push(first..(first + step).min(start + length));
                }
            }
            start += length;
        }
        windows
    }
}
