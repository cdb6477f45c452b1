//! Which columns a row has, and which rows of a stretch have something in common, as bits.

use super::stretch::LONGEST;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// The pattern of each row of a stretch.
#[derive(Clone, Copy)]
pub(super) struct Patterns<'a> {
    /// By word and then by row: a bit for each observed value.
    seen: &'a [u64],
    rows: usize,
    width: usize,
}

impl<'a> Patterns<'a> {
    #[inline(always)]
    pub fn new(seen: &'a Panel, width: usize) -> Self {
        Self { seen: bytemuck::cast_slice(seen.all()), rows: seen.chunks() * LANES, width }
    }

    #[inline(always)]
    pub fn of(self, row: usize) -> Pattern<'a> {
        Pattern { all: self, row, first: self.seen[row] }
    }
}

/// The columns that one row has, 64 to a word.
#[derive(Clone, Copy)]
pub(super) struct Pattern<'a> {
    all: Patterns<'a>,
    row: usize,
    /// Kept at hand, as it is nearly always the only word.
    first: u64,
}

impl Pattern<'_> {
    #[inline(always)]
    fn words(self) -> usize {
        self.all.width.div_ceil(64)
    }

    #[inline(always)]
    pub fn word(self, at: usize) -> u64 {
        if at == 0 { self.first } else { self.all.seen[at * self.all.rows + self.row] }
    }

    #[inline(always)]
    fn fold(self, add: impl Fn(u64, u64) -> u64) -> u64 {
        (1..self.words()).fold(add(0, self.first), |sum, at| add(sum, self.word(at)))
    }

    /// The number of missing columns.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.all.width - self.fold(|seen, word| seen + u64::from(word.count_ones())) as usize
    }

    /// Its high bits are the well-mixed ones.
    #[inline(always)]
    pub fn hash(self) -> u64 {
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(31) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        self.fold(mix)
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> bool {
        self.first == other.first && (1..self.words()).all(|at| self.word(at) == other.word(at))
    }

    /// Fills `columns` with the `size` that are missing, and then with those that are observed.
    #[inline(always)]
    pub fn list(self, size: usize, columns: &mut [usize]) {
        let (missing, observed) = columns.split_at_mut(size);
        self.list_bits(u64::MAX, missing);
        self.list_bits(0, observed);
    }

    #[inline(always)]
    fn list_bits(self, flip: u64, out: &mut [usize]) {
        let (mut at, mut bits) = (0, self.first ^ flip);
        for out in out {
            while bits == 0 {
                (at, bits) = (at + 1, self.word(at + 1) ^ flip);
            }
            *out = 64 * at + bits.trailing_zeros() as usize;
            bits &= bits - 1;
        }
    }
}

/// Some rows of a stretch, with a byte for each chunk.
#[derive(Clone, Copy)]
pub(super) struct RowSet([[u8; 8]; LONGEST / 8]);

impl RowSet {
    pub const ALL: Self = Self([[u8::MAX; 8]; LONGEST / 8]);

    /// The rows in which a column holds these bits.
    #[inline(always)]
    pub fn equal<S: Simd>(simd: S, column: &[Lanes], bits: u64) -> Self {
        let mut set = Self([[0; 8]; LONGEST / 8]);
        for (byte, values) in set.0.as_flattened_mut().iter_mut().zip(column) {
            *byte = values.load(simd).to_bits().simd_eq(bits).to_bitmask() as u8;
        }
        set
    }

    #[inline(always)]
    pub fn and(self, other: Self) -> Self {
        self.combined(other, |own, other| own & other)
    }

    #[inline(always)]
    pub fn without(self, other: Self) -> Self {
        self.combined(other, |own, other| own & !other)
    }

    #[inline(always)]
    fn combined(mut self, other: Self, combine: impl Fn(u8, u8) -> u8) -> Self {
        for (own, &other) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *own = combine(*own, other);
        }
        self
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.iter().map(|&word| u64::from_le_bytes(word).count_ones() as usize).sum()
    }

    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().map(|&word| u64::from_le_bytes(word)).enumerate();
        words.flat_map(|(at, word)| set_bits(word).map(move |bit| 64 * at + bit))
    }

    #[inline(always)]
    pub fn mask<S: Simd>(&self, simd: S, chunk: usize) -> Mask<S> {
        Mask::from_bitmask(simd, self.0.as_flattened()[chunk].into())
    }
}
