//! Discrete data as words, on which a fit with a few states takes its E-steps.
//!
//! Where rows take few values, runs of them repeat. A run acts on the chain as one matrix, so the
//! recursions can step a word at a time, with no densities to look up (after zipHMM: Sand and
//! others, 2013). The result is that of a sweep, which takes over wherever it might not be.

mod alphabet;
mod cuts;
mod dictionary;
mod expect;
mod matrix;
mod pass;
mod words;

use std::ops::{Range, RangeInclusive};

use alphabet::Alphabet;
use dictionary::{Dictionary, LINE, Line};

use crate::data::Data;
use crate::data::profile::Profile;
use crate::error::Result;
use crate::model::Structure;
use crate::runtime::Runtime;

const STATES: RangeInclusive<usize> = 2..=8;

/// Words take up to two bytes a row, which data read in place may not have room for.
const MOST_ROWS: usize = 1 << 28;

/// The values in the matrices of all words. With transposes and gradients, they stay in the cache.
const TABLE_VALUES: usize = 1 << 14;

const LONGEST_PIECE: usize = 1 << 14;

/// Each chapter works through the whole dictionary, so it has this many rows for each word and state.
const ROWS_PER_WORD: usize = 32;
const MOST_CHAPTERS: usize = 256;

/// Part of a sequence, or all of it.
#[derive(Clone)]
struct Piece {
    words: Range<u32>,
    weight: f64,
    /// The number of the cut before it and of that after it, unless the sequence ends there.
    cuts: [Option<u32>; 2],
    /// The letter of a sequence's last row, which is in no word since no move follows it.
    last: u16,
}

/// The pieces that one thread takes at a time.
#[derive(Default)]
struct Chapter {
    words: Vec<u16>,
    pieces: Vec<Piece>,
    /// The most words in a piece.
    longest: usize,
}

impl Chapter {
    #[inline(always)]
    fn lines(&self, piece: &Piece) -> &[Line] {
        self.words[piece.words.start as usize..piece.words.end as usize].as_chunks().0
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
    /// `None` unless the model suits it and it pays. `surveyed` has the profile of each column, and
    /// the number of rows, of some data that includes this.
    pub fn new(
        structure: &Structure,
        data: &Data,
        surveyed: (&[Profile], usize),
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let (states, rows, inputs) = (structure.spec.states, data.rows(), &structure.inputs);
        let has_long_sequences = LINE * data.sequences() <= rows;
        if !(STATES.contains(&states)
            && structure.form.is_dense()
            && has_long_sequences
            && rows <= MOST_ROWS)
        {
            return Ok(None);
        }
        let matrix_values = states * states.next_power_of_two();
        let most = TABLE_VALUES / matrix_values;
        let Some(alphabet) = Alphabet::new(inputs, surveyed, most.min(rows / 4).min(256)) else {
            return Ok(None);
        };
        let sample = alphabet.spell(inputs, data, 0..rows.min(ROWS_PER_WORD * most), runtime)?;
        // A word's matrix costs more with more states, so the word must be more common to pay.
        let dictionary = Dictionary::learn(&sample, alphabet.len, most, states as u8);
        let mut text = Self { alphabet, dictionary, chapters: Vec::new(), cuts: 0, cost: 0.0 };
        let count =
            rows / (ROWS_PER_WORD * states * text.dictionary.len()).max(LONGEST_PIECE / 2) / 2 * 2;
        let count = count.clamp(1 + usize::from(rows > 2 * LONGEST_PIECE), MOST_CHAPTERS);
        let bound = |chapter: usize| {
            let even = (chapter as u64 * rows as u64 / count as u64) as usize;
            let nearby = even.saturating_sub(rows / count / 16) as isize..even as isize + 1;
            data.bounds_in(nearby).last().map_or(even, |bound| bound as usize)
        };
        let stretches = (0..count).map(|chapter| bound(chapter)..bound(chapter + 1)).collect();
        text.chapters = runtime.map(stretches, 3.0 * rows as f64, |rows| {
            text.chapter(structure, data, rows, runtime)
        })?;
        // Pieces are in order, so a piece's second cut is the next one's first.
        for piece in text.chapters.iter_mut().flat_map(|chapter| &mut chapter.pieces) {
            piece.cuts[0] = piece.cuts[0].map(|_| text.cuts as u32 - 1);
            piece.cuts[1] = piece.cuts[1].map(|_| text.cuts as u32);
            text.cuts += usize::from(piece.cuts[1].is_some());
        }
        let words: usize = text.chapters.iter().map(|chapter| chapter.words.len()).sum();
        let steps = words + 4 * data.sequences() + states * count * text.dictionary.len() * 2 / 3;
        text.cost = steps as f64 * (4.5 + 0.3 * matrix_values as f64);
        Ok(Some(text))
    }

    /// The words of some rows, apart from sequences of no weight. Its cuts are yet to be numbered.
    fn chapter(
        &self,
        structure: &Structure,
        data: &Data,
        rows: Range<usize>,
        runtime: &Runtime,
    ) -> Result<Chapter> {
        let mut chapter = Chapter::default();
        let letters = self.alphabet.spell(&structure.inputs, data, rows.clone(), runtime)?;
        for (sequence, overlap) in data.overlaps(rows.clone()) {
            let weight = data.weights().map_or(1.0, |weights| weights[sequence]);
            let whole = data.sequence(sequence);
            for first in overlap.clone().step_by(LONGEST_PIECE).filter(|_| weight > 0.0) {
                let end = overlap.end.min(first + LONGEST_PIECE);
                let letters = &letters[first - rows.start..end - rows.start];
                let start = chapter.words.len();
                self.dictionary.parse(
                    &letters[..letters.len() - usize::from(end == whole.end)],
                    &mut chapter.words,
                );
                chapter.longest = chapter.longest.max(chapter.words.len() - start);
                chapter.pieces.push(Piece {
                    words: start as u32..chapter.words.len() as u32,
                    weight,
                    cuts: [first > whole.start, end < whole.end].map(|is_cut| is_cut.then_some(0)),
                    last: letters[letters.len() - 1],
                });
            }
        }
        Ok(chapter)
    }
}
