//! The rows of a block in which some columns are missing and others observed, grouped by pattern.

use fearless_simd::u64x8;

use crate::data::rows::Rows;
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

/// The low bits of a sort key, which hold the row.
const ROW_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct Gaps {
    /// Counted from the first chunk, with those of one pattern together.
    pub rows: Vec<u64>,
    /// For each pattern: its missing columns, and then its observed ones.
    columns: Vec<usize>,
    /// For each pattern: how many columns are missing, and in how many rows.
    sizes: Vec<(usize, usize)>,
    /// For each missing value of each row: its place in a panel of these chunks.
    pub places: Vec<usize>,
}

pub(super) struct Pattern<'a> {
    pub missing: &'a [usize],
    pub observed: &'a [usize],
    pub rows: &'a [u64],
}

impl Gaps {
    /// Looks at the first `width` inputs, in at most `1 << ROW_BITS` rows from chunk `first` on.
    /// `observed` is zero in the rows that are to be left out.
    pub fn find(rows: &Rows, width: usize, first: usize, observed: &[Lanes]) -> Self {
        let (words, len) = (width.div_ceil(64), observed.len() * LANES);
        let mut bits = Spare::new(words, observed.len());
        let mut keys = dispatch!(rows.level, |simd| {
            mark_gaps(simd, rows, (width, first), bits.all_mut());
            marked_rows(simd, bits.all(), observed)
        });
        let bits: &[u64] = bytemuck::cast_slice(bits.all());
        let words = |row: u64| (0..words).map(move |word| bits[word * len + row as usize]);
        for key in &mut keys {
            // Patterns whose hashes collide are only split into more groups. Those of one size
            // are kept together so that branches on it are foreseen.
            let (size, hash) = words(*key).fold((0, 0), |(size, hash): (u32, u64), word| {
                let mixed = (hash.rotate_left(31) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
                (size + word.count_ones(), mixed)
            });
            *key |= u64::from(size) << 48 | hash >> 32 << ROW_BITS;
        }
        keys.sort_unstable();
        let places = Vec::with_capacity(keys.iter().map(|key| (key >> 48) as usize).sum());
        let sizes = Vec::with_capacity(keys.len());
        let columns = Vec::with_capacity(keys.len().min(64) * width);
        let mut gaps = Self { rows: Vec::new(), columns, sizes, places };
        keys.iter_mut().for_each(|key| *key %= 1 << ROW_BITS);
        for alike in keys.chunk_by(|&a, &b| words(a).eq(words(b))) {
            let start = gaps.columns.len();
            let marked = |flip: u64| {
                let words = words(alike[0]).enumerate();
                words
                    .flat_map(move |(at, word)| set_bits(word ^ flip).map(move |bit| 64 * at + bit))
            };
            marked(0).for_each(|column| gaps.columns.push(column));
            let missing = gaps.columns.len() - start;
            gaps.columns.extend(marked(u64::MAX).take(width - missing));
            gaps.sizes.push((missing, alike.len()));
            for &row in alike {
                for column in &gaps.columns[start..start + missing] {
                    gaps.places.push(column * len + row as usize);
                }
            }
        }
        Self { rows: keys, ..gaps }
    }

    #[inline(always)]
    pub fn patterns(&self, width: usize) -> impl Iterator<Item = Pattern<'_>> {
        let mut later = &self.rows[..];
        self.columns.chunks_exact(width).zip(&self.sizes).map(
            move |(columns, &(missing, count))| {
                let ((missing, observed), (rows, rest)) =
                    (columns.split_at(missing), later.split_at(count));
                later = rest;
                Pattern { missing, observed, rows }
            },
        )
    }
}

/// Writes a bit for each missing value, with a column of `bits` for every 64 of the data.
#[inline(always)]
fn mark_gaps<S: Simd>(simd: S, rows: &Rows, (width, first): (usize, usize), bits: &mut [Lanes]) {
    let len = bits.len() / width.div_ceil(64);
    bits.fill(Lanes::ZERO);
    for column in (0..width).filter(|&column| rows.has_gaps(column)) {
        let bit = Vector::from_bits(u64x8::splat(simd, 1 << (column % 64)));
        let words = &mut bits[column / 64 * len..][..len];
        for (word, value) in words.iter_mut().zip(&rows.column(column)[first..]) {
            let marked = masked(value.load(simd).is_nan(), bit).to_bits();
            *word = Vector::from_bits(word.load(simd).to_bits() | marked).into();
        }
    }
}

/// The observed rows that have a bit set.
#[inline(always)]
fn marked_rows<S: Simd>(simd: S, bits: &[Lanes], observed: &[Lanes]) -> Vec<u64> {
    let mut rows = Vec::with_capacity(observed.len() * LANES);
    for first in (0..observed.len()).step_by(LANES) {
        let mut marked = 0;
        for chunk in first..observed.len().min(first + LANES) {
            let (mut any, mut at) = (u64x8::splat(simd, 0), chunk);
            while let Some(word) = bits.get(at) {
                (any, at) = (any | word.load(simd).to_bits(), at + observed.len());
            }
            let is_marked = !any.simd_eq(0) & observed[chunk].load(simd).simd_gt(0.0);
            marked |= is_marked.to_bitmask() << ((chunk - first) * LANES);
        }
        set_bits(marked).for_each(|row| rows.push((first * LANES + row) as u64));
    }
    rows
}
