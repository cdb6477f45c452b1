//! The rows of a stretch in which some columns are missing and others observed, grouped by pattern.

use std::iter::successors;
use std::ops::Range;

use fearless_simd::u64x8;

use super::pattern::{Pattern, Patterns, RowSet};
use crate::data::rows::Rows;
use crate::simd::lanes::*;
use crate::simd::spare::{Pooled, Spare};

/// Patterns are listed by how many columns they miss, so that branches on that are foreseen. The
/// last list holds all larger ones too.
const SIZES: usize = 16;

/// The chunks that a pass over a common pattern takes together. A shorter stretch has none.
pub(super) const TILE: usize = 4;

/// The search for common patterns ends when this many rows have proved not to have one.
const PROBES: usize = 3;

/// The end of a list.
const END: u16 = u16::MAX;

pub(super) struct Gaps {
    width: usize,
    /// A bit for each observed value, with a column for every 64 of the data.
    seen: Spare,
    /// The patterns that are worth a pass over every chunk, each with one of its rows.
    common: Vec<(usize, RowSet)>,
    /// For each size: the first row of its first rare pattern.
    firsts: [u16; SIZES],
    /// For each row with a rare pattern.
    links: Pooled<Link>,
    /// How many rows have rare patterns, and how many values those miss.
    pub rare_rows: usize,
    pub rare_values: usize,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Link {
    /// The next row of this pattern.
    row: u16,
    /// In the first row of a pattern: the first row of the next in its list.
    pattern: u16,
}

impl Gaps {
    /// Looks at the first `width` inputs from chunk `first` on. `observed` is one in the rows that
    /// count. They will be scored under so many `states`.
    pub fn find(
        rows: &Rows,
        (width, first): (usize, usize),
        observed: &[Lanes],
        states: usize,
    ) -> Option<Self> {
        let mut seen = Spare::new(width.div_ceil(64), observed.len());
        dispatch!(rows.level, |simd| {
            let mut complete = RowSet::ALL;
            for (word, seen) in seen.all_mut().chunks_exact_mut(observed.len()).enumerate() {
                let all =
                    mark_seen(simd, rows, (64 * word..width.min(64 * word + 64), first), seen);
                complete = complete.and(RowSet::equal(simd, seen, all));
            }
            let left = RowSet::equal(simd, observed, 1f64.to_bits()).without(complete);
            if left.len() == 0 {
                return None;
            }
            let (common, links) = (Vec::new(), Pooled::new(observed.len() * LANES));
            let mut gaps = Self {
                width,
                seen,
                common,
                firsts: [END; SIZES],
                links,
                rare_rows: 0,
                rare_values: 0,
            };
            let left = gaps.take_common(simd, left, states);
            gaps.link_rare(left);
            Some(gaps)
        })
    }

    /// Compares all rows with a few of those that are `left`, and returns the ones that stay.
    #[inline(always)]
    fn take_common<S: Simd>(&mut self, simd: S, mut left: RowSet, states: usize) -> RowSet {
        // A row under eight states costs about as much as two chunks under one.
        let many = self.seen.chunks() * states.min(LANES) / 2;
        let (mut untried, mut misses) = (left, 0);
        while self.seen.chunks() >= TILE && misses < PROBES && untried.len() >= many {
            let Some(row) = untried.rows().next() else { break };
            let (pattern, mut alike) = (self.patterns().of(row), left);
            for word in 0..self.seen.columns() {
                alike = alike.and(RowSet::equal(simd, self.seen.column(word), pattern.word(word)));
            }
            untried = untried.without(alike);
            if alike.len() < many {
                misses += 1;
                continue;
            }
            left = left.without(alike);
            self.common.push((row, alike));
        }
        left
    }

    /// Puts each row in the list of its pattern, which a hash table finds.
    #[inline(always)]
    fn link_rare(&mut self, rows: RowSet) {
        let slots = (4 * rows.len()).next_power_of_two();
        let mut table = Pooled::filled(END, slots);
        let (table, links) = (&mut table[..], &mut self.links[..]);
        let (patterns, mut values) = (Patterns::new(&self.seen, self.width), 0);
        for row in rows.rows() {
            let pattern = patterns.of(row);
            let (size, mut slot) =
                (pattern.size(), (pattern.hash() >> (64 - slots.ilog2())) as usize);
            while table[slot] != END && !patterns.of(table[slot].into()).equals(pattern) {
                slot = (slot + 1) & (slots - 1);
            }
            if table[slot] == END {
                let next = std::mem::replace(&mut self.firsts[size.min(SIZES) - 1], row as u16);
                (table[slot], links[row]) = (row as u16, Link { row: END, pattern: next });
            } else {
                links[row].row =
                    std::mem::replace(&mut links[table[slot] as usize].row, row as u16);
            }
            values += size;
        }
        (self.rare_rows, self.rare_values) = (rows.len(), values);
    }

    #[inline(always)]
    fn patterns(&self) -> Patterns<'_> {
        Patterns::new(&self.seen, self.width)
    }

    #[inline(always)]
    pub fn common(&self) -> impl Iterator<Item = (Pattern<'_>, &RowSet)> {
        self.common.iter().map(|(row, rows)| (self.patterns().of(*row), rows))
    }

    /// The sizes that rare patterns have, up to [`SIZES`].
    pub fn rare_sizes(&self) -> impl Iterator<Item = usize> {
        (1..=SIZES).filter(|size| self.firsts[size - 1] != END)
    }

    /// The rare patterns of one of those sizes, each with its rows.
    #[inline(always)]
    pub fn rare(
        &self,
        size: usize,
    ) -> impl Iterator<Item = (Pattern<'_>, impl Iterator<Item = usize>)> {
        let (patterns, links) = (self.patterns(), &self.links[..]);
        let follow = |link: u16| (link != END).then_some(usize::from(link));
        let firsts =
            successors(follow(self.firsts[size - 1]), move |&row| follow(links[row].pattern));
        firsts.map(move |first| {
            (patterns.of(first), successors(Some(first), move |&row| follow(links[row].row)))
        })
    }
}

/// Writes a bit for each observed value of up to 64 columns. Returns the bits of a complete row.
#[inline(always)]
fn mark_seen<S: Simd>(
    simd: S,
    rows: &Rows,
    (columns, first): (Range<usize>, usize),
    seen: &mut [Lanes],
) -> u64 {
    let all = u64::MAX >> (64 - columns.len());
    seen.fill(Lanes::splat(f64::from_bits(all)));
    for column in columns.filter(|&column| rows.has_gaps(column)) {
        let bit = u64x8::splat(simd, 1 << (column % 64));
        for (word, value) in seen.iter_mut().zip(&rows.column(column)[first..]) {
            let bits = word.load(simd).to_bits();
            *word = Vector::from_bits(value.load(simd).is_nan().select(bits ^ bit, bits)).into();
        }
    }
    all
}
