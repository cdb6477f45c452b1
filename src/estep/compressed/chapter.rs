//! Divides the tape into the *chapters* that a thread takes at a time, and those into pieces.

use std::ops::Range;

use super::dictionary::{Dictionary, Line};
use crate::data::Data;

/// The most rows in a piece, whose vectors are all held at once.
pub(super) const LONGEST_PIECE: usize = 1 << 14;

/// Part of a sequence, or all of it.
#[derive(Clone)]
pub(super) struct Piece {
    words: Range<u32>,
    pub weight: f64,
    /// The number of the cut before it and of that after it, unless the sequence ends there.
    pub cuts: [Option<u32>; 2],
    /// The letter of its last row. At the end of a sequence it is in no word, as no move follows.
    pub last: u16,
}

#[derive(Default)]
pub(super) struct Chapter {
    words: Vec<u16>,
    pub pieces: Vec<Piece>,
    /// The most words in a piece.
    pub longest: usize,
}

impl Chapter {
    /// From the `letters` of some rows. It leaves out sequences of no weight, and its cuts are yet
    /// to be numbered.
    pub fn new(data: &Data, rows: Range<usize>, letters: &[u16], dictionary: &Dictionary) -> Self {
        let Self { mut words, mut pieces, mut longest } = Self::default();
        for (sequence, overlap) in data.overlaps(rows.clone()) {
            let weight = data.weights().map_or(1.0, |weights| weights[sequence]);
            let whole = data.sequence(sequence);
            for first in overlap.clone().step_by(LONGEST_PIECE).filter(|_| weight > 0.0) {
                let (start, end) = (words.len(), overlap.end.min(first + LONGEST_PIECE));
                let letters = &letters[first - rows.start..end - rows.start];
                let moves = letters.len() - usize::from(end == whole.end);
                dictionary.parse(&letters[..moves], &mut words);
                longest = longest.max(words.len() - start);
                pieces.push(Piece {
                    words: start as u32..words.len() as u32,
                    weight,
                    cuts: [first > whole.start, end < whole.end].map(|is_cut| is_cut.then_some(0)),
                    last: letters[letters.len() - 1],
                });
            }
        }
        Self { words, pieces, longest }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline(always)]
    pub fn lines(&self, piece: &Piece) -> &[Line] {
        self.words[piece.words.start as usize..piece.words.end as usize].as_chunks().0
    }
}

/// The rows of `count` chapters of about one length, which start with a sequence if one is near.
pub(super) fn stretches(data: &Data, count: usize) -> Vec<Range<usize>> {
    let rows = data.rows();
    let bound = |chapter: usize| {
        let even = (chapter as u64 * rows as u64 / count as u64) as usize;
        let nearby = even.saturating_sub(rows / count / 16) as isize..even as isize + 1;
        data.bounds_in(nearby).last().map_or(even, |bound| bound as usize)
    };
    (0..count).map(|chapter| bound(chapter)..bound(chapter + 1)).collect()
}

/// Numbers the cuts along the tape, and returns how many there are.
pub(super) fn number_cuts(chapters: &mut [Chapter]) -> usize {
    let mut count = 0;
    for piece in chapters.iter_mut().flat_map(|chapter| &mut chapter.pieces) {
        piece.cuts = [piece.cuts[0].map(|_| count - 1), piece.cuts[1].map(|_| count)];
        count += u32::from(piece.cuts[1].is_some());
    }
    count as usize
}
