//! Discrete data as words, on which a fit with a few states takes its E-steps.
//!
//! Where rows take few values, runs of them repeat. A run acts on the chain as one matrix, so the
//! recursions can step a word at a time, with no densities to look up (after zipHMM: Sand and
//! others, 2013). The result is that of a sweep, which takes over wherever it might not be.

mod alphabet;
mod chapter;
mod cuts;
mod dictionary;
mod expect;
mod pass;
#[cfg(test)]
mod tests;
mod words;

use std::ops::RangeInclusive;

use alphabet::Alphabet;
use chapter::{Chapter, LONGEST_PIECE, number_cuts, stretches};
use dictionary::{Dictionary, LINE};

use super::{EStep, Expectation, LocalEStep, Swept};
use crate::data::Data;
use crate::data::profile::Profile;
use crate::error::Result;
use crate::model::{Model, Structure};
use crate::runtime::Runtime;

const STATES: RangeInclusive<usize> = 2..=8;
const MOST_LETTERS: usize = 256;

/// Words take up to two bytes a row, which data read in place may not have room for.
const MOST_ROWS: usize = 1 << 28;

/// The values in the matrices of all words. With transposes and gradients, they stay in the cache.
const TABLE_VALUES: usize = 1 << 14;

/// The rows to learn from for each word. A chapter works through every word's matrix, so it has as
/// many again for each state.
const ROWS_PER_WORD: usize = 32;
const MOST_CHAPTERS: usize = 256;

/// The E-step on compressed data. It falls back on the `rows` for a model too extreme for it.
pub(super) struct OnCompressed<'a> {
    pub compressed: Compressed,
    pub rows: Swept<'a>,
}

impl EStep for OnCompressed<'_> {
    fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        let cost = models.first().map_or(0.0, |first| self.spreading_cost(first, models.len()));
        runtime.map(models.to_vec(), cost, |model| {
            match self.compressed.expect(model, statistics, runtime)? {
                Some((log_likelihood, statistics)) => {
                    Ok(Expectation { log_likelihood, statistics })
                }
                None => Ok(self.rows.expect(&[model], statistics, runtime)?.swap_remove(0)),
            }
        })
    }

    fn local(&self) -> Option<&dyn LocalEStep> {
        Some(self)
    }
}

impl LocalEStep for OnCompressed<'_> {
    fn data(&self) -> &Data<'_> {
        self.rows.0
    }

    fn cost(&self, _: &Model) -> f64 {
        self.compressed.cost
    }

    fn batch_len(&self, _: &Model) -> usize {
        1
    }
}

pub(crate) struct Compressed {
    alphabet: Alphabet,
    dictionary: Dictionary,
    chapters: Vec<Chapter>,
    cuts: usize,
    /// Rough nanoseconds of an E-step.
    pub cost: f64,
}

impl Compressed {
    /// `None` unless the model and the data suit it. `surveyed` has the profile of each column, and
    /// the number of rows, of some data that includes this.
    pub fn new(
        structure: &Structure,
        data: &Data,
        surveyed: (&[Profile], usize),
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let (states, rows, inputs) = (structure.spec.states, data.rows(), &structure.inputs);
        let suits = STATES.contains(&states)
            && structure.chain.is_dense()
            && !structure.chain.is_left_right()
            && (LINE * data.sequences()..=MOST_ROWS).contains(&rows);
        let alphabet = suits.then(|| Alphabet::new(inputs, surveyed, MOST_LETTERS.min(rows / 4)));
        let Some(alphabet) = alphabet.flatten() else { return Ok(None) };

        let matrix_values = states * states.next_power_of_two();
        let most = TABLE_VALUES / matrix_values;
        let sample = alphabet.spell(inputs, data, 0..rows.min(ROWS_PER_WORD * most), runtime)?;
        // A word's matrix costs more with more states, so the word must be more common to pay.
        let dictionary = Dictionary::learn(&sample, alphabet.len, most, states as u8);

        let chapter_rows = (ROWS_PER_WORD * states * dictionary.len()).max(LONGEST_PIECE / 2);
        let fewest = if rows > 2 * LONGEST_PIECE { 2 } else { 1 };
        let count = (rows / chapter_rows / 2 * 2).clamp(fewest, MOST_CHAPTERS);
        let mut chapters = runtime.map(stretches(data, count), 3.0 * rows as f64, |rows| {
            let letters = alphabet.spell(inputs, data, rows.clone(), runtime)?;
            Ok(Chapter::new(data, rows, &letters, &dictionary))
        })?;
        let cuts = number_cuts(&mut chapters);

        let words: usize = chapters.iter().map(Chapter::len).sum();
        let steps = words + 4 * data.sequences() + states * count * dictionary.len() * 2 / 3;
        let cost = steps as f64 * (4.5 + 0.3 * matrix_values as f64);
        // A step over a word costs a little less than a sweep's over a row.
        let pays = steps <= rows + rows / 4;
        Ok(pays.then_some(Self { alphabet, dictionary, chapters, cuts, cost }))
    }
}
