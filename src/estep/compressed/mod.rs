//! Discrete data as n-grams, on which a fit with a few states takes its E-steps.
//!
//! Where rows take few values, runs of them repeat. A run acts on the chain as one matrix, so the
//! recursions can step an n-gram at a time, with no densities to look up (after zipHMM: Sand and
//! others, 2013). The result is that of a sweep, which takes over wherever it might not be.

mod alphabet;
mod cuts;
mod dictionary;
mod expect;
mod ngrams;
mod pass;
mod shard;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use alphabet::Alphabet;
use dictionary::{Dictionary, LINE};
use shard::{LONGEST_SEGMENT, Shard, number_cuts, stretches};

use super::{EStep, Expectation, LocalEStep, Swept};
use crate::data::Data;
use crate::data::profile::Profile;
use crate::error::Result;
use crate::model::{Model, Structure};
use crate::runtime::Runtime;

const STATES: RangeInclusive<usize> = 2..=8;
const MOST_SYMBOLS: usize = 256;

/// N-grams take up to two bytes a row, which data read in place may not have room for.
const MOST_ROWS: usize = 1 << 28;

/// The values in the matrices of all n-grams. With transposes and gradients, they stay in the
/// cache.
const TABLE_VALUES: usize = 1 << 14;

/// The rows to learn from for each n-gram. A shard works through every n-gram's matrix, so it has
/// as many again for each state.
const ROWS_PER_NGRAM: usize = 32;
const MOST_SHARDS: usize = 256;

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
                    #[cfg(test)]
                    super::sweep::events::record(super::sweep::events::Event::Compressed);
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
    shards: Vec<Shard>,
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
        let alphabet = suits.then(|| Alphabet::new(inputs, surveyed, MOST_SYMBOLS.min(rows / 4)));
        let Some(alphabet) = alphabet.flatten() else { return Ok(None) };

        let matrix_values = states * states.next_power_of_two();
        let most = TABLE_VALUES / matrix_values;
        let sample = alphabet.encode(inputs, data, 0..rows.min(ROWS_PER_NGRAM * most), runtime)?;
        // An n-gram's matrix costs more with more states, so the n-gram must be more common to pay.
        let dictionary = Dictionary::learn(&sample, alphabet.len, most, states as u8);

        let shard_rows = (ROWS_PER_NGRAM * states * dictionary.len()).max(LONGEST_SEGMENT / 2);
        let fewest = if rows > 2 * LONGEST_SEGMENT { 2 } else { 1 };
        let count = (rows / shard_rows / 2 * 2).clamp(fewest, MOST_SHARDS);
        let mut shards = runtime.map(stretches(data, count), 3.0 * rows as f64, |rows| {
            let symbols = alphabet.encode(inputs, data, rows.clone(), runtime)?;
            Ok(Shard::new(data, rows, &symbols, &dictionary))
        })?;
        let cuts = number_cuts(&mut shards);

        let ngrams: usize = shards.iter().map(Shard::len).sum();
        let steps = ngrams + 4 * data.sequences() + states * count * dictionary.len() * 2 / 3;
        let cost = steps as f64 * (4.5 + 0.3 * matrix_values as f64);
        // A step over an n-gram costs a little less than a sweep's over a row.
        let pays = steps <= rows + rows / 4;
        Ok(pays.then_some(Self { alphabet, dictionary, shards, cuts, cost }))
    }
}
