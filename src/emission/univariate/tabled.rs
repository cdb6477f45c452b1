//! The probabilities of small counts, looked up and multiplied rather than worked out row by row.

use super::UNLIKELY;
use crate::data::rows::{Loaded, Rows};
use crate::emission::Density;
use crate::simd::elementary::exp_all;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::row::Row;
use crate::simd::spare::Pooled;

/// A place is one byte, and the last stands for a missing value.
const MISSING: usize = u8::MAX as usize;

/// Some unused places keep the tables' small counts out of each other's cache sets.
const PLACES: usize = MISSING + 1 + 48;

/// A table is filled only up to the first of these that is above every count.
pub(super) const LIMITS: [usize; 3] = [16, 64, MISSING];

/// The rows of data for each count in a table that repay the making of it.
const ROWS_PER_COUNT: usize = 32;

/// Tables of more columns would not stay in the cache.
const MOST_COLUMNS: usize = 8;

/// Where some rows' counts are in a table.
pub(super) struct Places {
    /// By chunk and then by column, in the low byte.
    places: Pooled<Lanes>,
    /// Which of the [`LIMITS`] suits them.
    pub limit: usize,
}

impl Places {
    /// `None` unless a table suits the rows.
    pub fn of(rows: &Rows) -> Option<Self> {
        let (width, most) = (rows.width(), rows.total_rows / ROWS_PER_COUNT);
        if width > MOST_COLUMNS || most < LIMITS[0] {
            return None;
        }
        let mut places = Pooled::<Lanes>::new(rows.chunks() * width);
        let highest = dispatch!(rows.level, |simd| {
            let (places, mut highest) = (&mut places[..], splat(simd, 0.0));
            for column in 0..width {
                for (chunk, count) in rows.column(column).iter().enumerate() {
                    let mut count = count.load(simd);
                    if rows.has_gaps(column) {
                        highest = highest.max_precise(count);
                        count = count.min_precise(MISSING as f64);
                    } else {
                        highest = highest.max(count);
                    }
                    places[chunk * width + column] = (count + INTEGER_SHIFT).into();
                }
            }
            highest.reduce_max()
        });
        let limit = LIMITS.iter().position(|&limit| highest < limit as f64 && limit <= most)?;
        Some(Self { places, limit })
    }
}

pub(super) struct Tabled {
    states: usize,
    /// For each tile of states, column and place: the tile. The last repeats its last state.
    entries: Vec<Lanes>,
}

/// The states that are looked up together.
fn tile(states: usize) -> usize {
    if states <= 4 { 4 } else { 8 }
}

impl Tabled {
    /// From the density of each column alone, for counts below `limit`.
    pub fn new(level: Level, columns: &[impl Density], states: usize, limit: usize) -> Self {
        let (tile, padded) = (tile(states), states.next_multiple_of(tile(states)));
        let mut entries = vec![Lanes::splat(1.0); padded * columns.len() * PLACES / LANES];
        let values: &mut [f64] = bytemuck::cast_slice_mut(&mut entries);
        let counts = Loaded::from_fn(1, limit, |_, count| count as f64);
        let mut chances = Panel::zeros(states, counts.chunks());
        for (column, density) in columns.iter().enumerate() {
            density.write_log(&counts.rows(level, 0..1), chances.all_mut());
            exp_all(level, chances.all_mut());
            for state in 0..padded {
                let first = (state / tile * columns.len() + column) * PLACES * tile + state % tile;
                let own = &chances.values(state.min(states - 1))[..limit];
                values[first..]
                    .iter_mut()
                    .step_by(tile)
                    .zip(own)
                    .for_each(|(to, from)| *to = *from);
            }
        }
        Self { states, entries }
    }

    /// Says whether every row is likely enough for what was written to be used.
    pub fn write(&self, rows: &Rows, places: &Places, out: (&mut [Lanes], Order)) -> bool {
        let places = (bytemuck::cast_slice(&places.places), rows.width());
        with_constant!(TILE = tile(self.states), [4; 8], {
            dispatch!(rows.level, |simd| self.write_tiles::<_, [f64; TILE]>(simd, places, out))
        })
    }

    #[inline(always)]
    fn write_tiles<S: Simd, R: Row>(
        &self,
        simd: S,
        (places, width): (&[[u64; LANES]], usize),
        (out, order): (&mut [Lanes], Order),
    ) -> bool {
        let tables: &[[R; PLACES]] = bytemuck::cast_slice(&self.entries).as_chunks().0;
        let (tile, mut least) = (R::Vector::<S>::LEN, splat(simd, 1.0));
        for (chunk, places) in places.chunks_exact(width).enumerate() {
            let (out, mut best) = (&mut out[order.span(chunk)], splat(simd, 0.0));
            for first in (0..self.states).step_by(tile) {
                let products = multiply(simd, &tables[first / tile * width..], places);
                for pair in (0..tile / 2).filter(|pair| first + 2 * pair < self.states) {
                    let entries =
                        unzip(simd, per_lane(|lane| &products[lane].as_ref().as_chunks().0[pair]));
                    best = best.max(entries[0].load(simd).max(entries[1].load(simd)));
                    out[order.at(0, first + 2 * pair)] = entries[0];
                    if first + 2 * pair + 1 < self.states {
                        out[order.at(0, first + 2 * pair + 1)] = entries[1];
                    }
                }
            }
            least = least.min(best);
        }
        least.simd_ge(UNLIKELY).all_true()
    }
}

/// For each of eight rows, the product over the columns of the entries at its places.
#[inline(always)]
fn multiply<S: Simd, R: Row>(
    simd: S,
    tables: &[[R; PLACES]],
    places: &[[u64; LANES]],
) -> [R; LANES] {
    // Half of the rows at a time, so that their products stay in registers.
    const HALF: usize = LANES / 2;
    let mut out = [R::zeroed(); LANES];
    for first in [0, HALF] {
        let mut products = [R::Vector::<S>::splat(simd, 1.0); HALF];
        for (table, places) in tables.iter().zip(places) {
            for at in 0..HALF {
                products[at] *= table[usize::from(places[first + at] as u8)].load(simd);
            }
        }
        for at in 0..HALF {
            out[first + at] = R::of(products[at]);
        }
    }
    out
}
