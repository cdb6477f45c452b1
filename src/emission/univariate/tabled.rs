//! The probabilities of small counts, looked up and multiplied rather than worked out row by row.

use fearless_simd::f64x4;

use crate::data::rows::{Loaded, Rows};
use crate::emission::Density;
use crate::math::elementary::exp_all;
use crate::math::grid::Order;
use crate::math::lanes::*;
use crate::math::panel::Panel;
use crate::math::spare::Pooled;

/// The states that are looked up together.
const TILE: usize = 4;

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

/// A row this unlikely in every state is left to logs, which are shifted and so cannot underflow.
const UNLIKELY: f64 = 1e-100;

/// Which of the [`LIMITS`] suits some rows of counts, if any does.
pub(super) fn limit_for(rows: &Rows) -> Option<usize> {
    let most = rows.tape_rows / ROWS_PER_COUNT;
    if rows.width() > MOST_COLUMNS || most < LIMITS[0] {
        return None;
    }
    let highest = dispatch!(rows.level, |simd| {
        let mut highest = [splat(simd, 0.0); 2];
        for pair in rows.all()[..rows.width() * rows.chunks()].chunks(2) {
            highest[0] = highest[0].max_precise(pair[0].load(simd));
            highest[1] = highest[1].max_precise(pair[pair.len() - 1].load(simd));
        }
        highest[0].max(highest[1]).reduce_max()
    });
    LIMITS.iter().position(|&limit| highest < limit as f64 && limit <= most)
}

pub(super) struct Tabled {
    states: usize,
    /// For each tile of states and each column. A last tile is padded with its last state.
    tables: Vec<[[f64; TILE]; PLACES]>,
}

impl Tabled {
    /// From the density of each column alone, for counts below `limit`.
    pub fn new(level: Level, columns: &[impl Density], states: usize, limit: usize) -> Self {
        let mut tables = vec![[[1.0; TILE]; PLACES]; states.div_ceil(TILE) * columns.len()];
        let counts = Loaded::from_fn(1, limit, |_, count| count as f64);
        let mut chances = Panel::zeros(states, counts.chunks());
        for (column, density) in columns.iter().enumerate() {
            density.write_log(&counts.rows(level, 0..1), chances.all_mut());
            exp_all(level, chances.all_mut());
            for state in 0..states.next_multiple_of(TILE) {
                let entries = tables[state / TILE * columns.len() + column][..limit].iter_mut();
                let own = chances.values(state.min(states - 1));
                entries.zip(own).for_each(|(entry, &chance)| entry[state % TILE] = chance);
            }
        }
        Self { states, tables }
    }

    /// Says whether every row is likely enough for what was written to be used.
    pub fn write(&self, rows: &Rows, (out, order): (&mut [Lanes], Order)) -> bool {
        let width = rows.width();
        let mut places = Pooled::<Lanes>::new(rows.chunks() * width);
        dispatch!(rows.level, |simd| {
            for column in 0..width {
                for (place, count) in
                    places[column..].iter_mut().step_by(width).zip(rows.column(column))
                {
                    // The shift leaves it in the low byte.
                    *place = (count.load(simd).min_precise(MISSING as f64) + INTEGER_SHIFT).into();
                }
            }
            let mut least = splat(simd, 1.0);
            for (chunk, places) in bytemuck::cast_slice(&places).chunks_exact(width).enumerate() {
                let (out, mut best) = (&mut out[order.span(chunk)], splat(simd, 0.0));
                for (first, tables) in (0..).step_by(TILE).zip(self.tables.chunks_exact(width)) {
                    let products = multiply(simd, tables, places);
                    for pair in (0..TILE / 2).filter(|pair| first + 2 * pair < self.states) {
                        let entries =
                            unzip(simd, per_lane(|lane| &products[lane].as_chunks().0[pair]));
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
        })
    }
}

/// For each of eight rows, the product over the columns of the entries at its places.
#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    tables: &[[[f64; TILE]; PLACES]],
    places: &[[u64; LANES]],
) -> [[f64; TILE]; LANES] {
    let mut products = [f64x4::splat(simd, 1.0); LANES];
    for (table, places) in tables.iter().zip(places) {
        for lane in 0..LANES {
            products[lane] *= f64x4::load_array_ref(simd, &table[usize::from(places[lane] as u8)]);
        }
    }
    let mut out = [[0.0; TILE]; LANES];
    for lane in 0..LANES {
        out[lane] = products[lane].to_array();
    }
    out
}
