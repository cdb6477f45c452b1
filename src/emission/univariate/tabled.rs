//! The probabilities of small counts, looked up and multiplied rather than worked out row by row.

use fearless_simd::f64x4;

use crate::data::rows::{Loaded, Rows};
use crate::emission::Density;
use crate::math::elementary::exp;
use crate::math::grid::Order;
use crate::math::lanes::*;
use crate::math::panel::Panel;
use crate::math::spare::Spare;

/// The states that are looked up together.
const TILE: usize = 4;

/// A place is one byte, and the last stands for a missing value.
const PLACES: usize = 256;
const MISSING: usize = PLACES - 1;

/// A table is filled only up to the first of these that is above every count.
pub(super) const LIMITS: [usize; 3] = [16, 64, MISSING];

/// A product of more columns could underflow, and fewer chunks would not repay a table.
const MOST_COLUMNS: usize = 8;
const LEAST_CHUNKS: usize = 32;

/// Which of the [`LIMITS`] suits some rows of counts, if any does.
pub(super) fn limit_for(rows: &Rows) -> Option<usize> {
    if rows.width() > MOST_COLUMNS || rows.chunks() < LEAST_CHUNKS {
        return None;
    }
    let highest = dispatch!(rows.level, |simd| {
        let mut highest = [splat(simd, 0.0); 2];
        let counts = &rows.all()[..rows.width() * rows.chunks()];
        for pair in counts.chunks(2) {
            highest[0] = highest[0].max_precise(pair[0].load(simd));
            highest[1] = highest[1].max_precise(pair[pair.len() - 1].load(simd));
        }
        highest[0].max(highest[1]).reduce_max()
    });
    LIMITS.iter().position(|&limit| highest < limit as f64)
}

pub(super) struct Tabled {
    states: usize,
    /// For each tile of states and each column.
    tables: Vec<[[f64; TILE]; PLACES]>,
}

impl Tabled {
    /// The table of a density of independent columns, for counts below `limit`.
    pub fn new(
        level: Level,
        density: &impl Density,
        (states, width): (usize, usize),
        limit: usize,
    ) -> Self {
        let mut tables = vec![[[1.0; TILE]; PLACES]; states.div_ceil(TILE) * width];
        let mut logs = Panel::zeros(states, limit.div_ceil(LANES));
        for column in 0..width {
            let count = |input, row| if input == column { row as f64 } else { f64::NAN };
            density.write_log(
                &Loaded::from_fn(width, limit, count).rows(level, 0..width),
                logs.all_mut(),
            );
            dispatch!(level, |simd| for log in logs.all_mut() {
                *log = exp(log.load(simd)).into();
            });
            for state in 0..states {
                let entries = tables[state / TILE * width + column][..limit].iter_mut();
                entries
                    .zip(logs.values(state))
                    .for_each(|(entry, &value)| entry[state % TILE] = value);
            }
        }
        Self { states, tables }
    }

    pub fn write(&self, rows: &Rows, (out, order): (&mut [Lanes], Order)) {
        let (width, chunks) = (rows.width(), rows.chunks());
        let mut places = Spare::new(chunks, width);
        let places = places.all_mut();
        dispatch!(rows.level, |simd| {
            for column in 0..width {
                for (place, count) in
                    places[column..].iter_mut().step_by(width).zip(rows.column(column))
                {
                    *place = (count.load(simd).min_precise(MISSING as f64) + INTEGER_SHIFT).into();
                }
            }
            let places: &[[u64; LANES]] = bytemuck::cast_slice(places);
            for (first, tables) in (0..).step_by(TILE).zip(self.tables.chunks_exact(width)) {
                let order = Order { columns: TILE.min(self.states - first), ..order };
                let out = &mut out[order.at(0, first)..];
                for (chunk, places) in places.chunks_exact(width).enumerate() {
                    let (products, out) =
                        (multiply(simd, tables, places), &mut out[order.span(chunk)]);
                    for pair in 0..order.columns.div_ceil(2) {
                        let entries =
                            unzip(simd, per_lane(|lane| &products[lane].as_chunks().0[pair]));
                        out[order.at(0, 2 * pair)] = entries[0];
                        if 2 * pair + 1 < order.columns {
                            out[order.at(0, 2 * pair + 1)] = entries[1];
                        }
                    }
                }
            }
        });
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
