//! Numbers every row that some columns of small whole numbers can hold. Each is a *symbol*.

use std::ops::Range;

use crate::data::Data;
use crate::data::input::Inputs;
use crate::data::profile::Profile;
use crate::data::rows::Loaded;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

/// What one input adds to a symbol: its value times `place`. A missing value is the last digit.
struct Digit {
    highest: usize,
    base: usize,
    place: usize,
}

pub(super) struct Alphabet {
    digits: Vec<Digit>,
    pub len: usize,
    /// The row that each symbol stands for.
    pub rows: Loaded,
}

impl Alphabet {
    /// `None` unless the inputs are whole numbers that make at most `most` symbols. The `profiles`
    /// are of the columns of all `rows`.
    pub fn new(
        inputs: &Inputs,
        (profiles, rows): (&[Profile], usize),
        most: usize,
    ) -> Option<Self> {
        let (mut digits, mut len) = (Vec::new(), 1);
        for input in &inputs.list {
            let (support, profile) = (input.support, &profiles[input.column]);
            let highest = if support.symbolic { support.high } else { profile.max.max(0.0) };
            let highest = (support.whole && highest < most as f64).then_some(highest as usize)?;
            let base = highest + 1 + usize::from(profile.count < rows as f64);
            digits.push(Digit { highest, base, place: len });
            len = Some(len * base).filter(|&len| len <= most)?;
        }
        let rows = Loaded::from_fn(digits.len(), len, |input, symbol| {
            let Digit { highest, base, place } = digits[input];
            Some(symbol / place % base)
                .filter(|&value| value <= highest)
                .map_or(f64::NAN, |value| value as f64)
        });
        Some(Self { digits, len, rows })
    }

    /// The symbols of some rows of the concatenation.
    pub fn encode(
        &self,
        inputs: &Inputs,
        data: &Data,
        rows: Range<usize>,
        runtime: &Runtime,
    ) -> Result<Vec<u16>> {
        let mut symbols = Vec::with_capacity(rows.len());
        inputs.for_each_block(data, rows, runtime, |block, loaded| {
            let columns = loaded.rows(runtime.level(), 0..self.digits.len());
            let mut sums = Spare::new(1, loaded.chunks());
            // This leaves each sum in the low bits.
            sums.all_mut().fill(Lanes::splat(INTEGER_SHIFT));
            dispatch!(runtime.level(), |simd| {
                for (input, &Digit { base, place, .. }) in self.digits.iter().enumerate() {
                    for (sum, value) in sums.all_mut().iter_mut().zip(columns.column(input)) {
                        sum.add(value.load(simd).min_precise((base - 1) as f64) * place as f64);
                    }
                }
                symbols
                    .extend(sums.values(0)[..block.len()].iter().map(|sum| sum.to_bits() as u16));
            });
        })?;
        Ok(symbols)
    }
}
