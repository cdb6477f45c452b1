//! Divides the concatenated rows into the *shards* that a thread takes at a time, and those into
//! segments.

use std::ops::Range;

use super::dictionary::{Dictionary, Line};
use crate::data::Data;

/// The most rows in a segment, whose vectors are all held at once.
pub(super) const LONGEST_SEGMENT: usize = 1 << 14;

/// Part of a sequence, or all of it.
#[derive(Clone)]
pub(super) struct Segment {
    ngrams: Range<u32>,
    pub weight: f64,
    /// The number of the cut before it and of that after it, unless the sequence ends there.
    pub cuts: [Option<u32>; 2],
    /// The symbol of its last row. At the end of a sequence it is in no n-gram, as no transition
    /// follows.
    pub last: u16,
}

#[derive(Default)]
pub(super) struct Shard {
    ngrams: Vec<u16>,
    pub segments: Vec<Segment>,
    /// The most n-grams in a segment.
    pub longest: usize,
}

impl Shard {
    /// From the `symbols` of some rows. It leaves out sequences of no weight, and its cuts are yet
    /// to be numbered.
    pub fn new(data: &Data, rows: Range<usize>, symbols: &[u16], dictionary: &Dictionary) -> Self {
        let Self { mut ngrams, mut segments, mut longest } = Self::default();
        for (sequence, overlap) in data.overlaps(rows.clone()) {
            let weight = data.weights().map_or(1.0, |weights| weights[sequence]);
            let whole = data.sequence(sequence);
            for first in overlap.clone().step_by(LONGEST_SEGMENT).filter(|_| weight > 0.0) {
                let (start, end) = (ngrams.len(), overlap.end.min(first + LONGEST_SEGMENT));
                let symbols = &symbols[first - rows.start..end - rows.start];
                let transitions = symbols.len() - usize::from(end == whole.end);
                dictionary.parse(&symbols[..transitions], &mut ngrams);
                longest = longest.max(ngrams.len() - start);
                segments.push(Segment {
                    ngrams: start as u32..ngrams.len() as u32,
                    weight,
                    cuts: [first > whole.start, end < whole.end].map(|is_cut| is_cut.then_some(0)),
                    last: symbols[symbols.len() - 1],
                });
            }
        }
        Self { ngrams, segments, longest }
    }

    pub fn len(&self) -> usize {
        self.ngrams.len()
    }

    #[inline(always)]
    pub fn lines(&self, segment: &Segment) -> &[Line] {
        self.ngrams[segment.ngrams.start as usize..segment.ngrams.end as usize].as_chunks().0
    }
}

/// The rows of `count` shards of about one length, which start with a sequence if one is near.
pub(super) fn stretches(data: &Data, count: usize) -> Vec<Range<usize>> {
    let rows = data.rows();
    let bound = |shard: usize| {
        let even = (shard as u64 * rows as u64 / count as u64) as usize;
        let nearby = even.saturating_sub(rows / count / 16) as isize..even as isize + 1;
        data.bounds_in(nearby).last().map_or(even, |bound| bound as usize)
    };
    (0..count).map(|shard| bound(shard)..bound(shard + 1)).collect()
}

/// Numbers the cuts along the concatenation, and returns how many there are.
pub(super) fn number_cuts(shards: &mut [Shard]) -> usize {
    let mut count = 0;
    for segment in shards.iter_mut().flat_map(|shard| &mut shard.segments) {
        segment.cuts = [segment.cuts[0].map(|_| count - 1), segment.cuts[1].map(|_| count)];
        count += u32::from(segment.cuts[1].is_some());
    }
    count as usize
}
