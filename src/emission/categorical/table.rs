//! Looks up and counts symbols, eight rows at a time.

use std::borrow::Cow;
use std::sync::OnceLock;

use fearless_simd::{f64x2, f64x4};
use rand::RngExt;

use crate::data::rows::Rows;
use crate::emission::Density;
use crate::numeric::add_to;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::elementary::ln_all;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

/// The states that are looked up and counted together.
const TILE: usize = 4;

/// Counts of up to this many values are kept once for each lane. With few symbols, each addition
/// would otherwise wait for the last one to the same count.
const COPIED: usize = 64;

/// Tables and counts have a row per symbol, then one for a missing value.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub states: usize,
    pub symbols: usize,
    /// The length of a row: the states, padded to two or a multiple of four.
    pub stride: usize,
}

impl Layout {
    pub fn new(states: usize, symbols: usize) -> Self {
        Self {
            states,
            symbols,
            stride: states.next_multiple_of(if states <= 2 { 2 } else { TILE }),
        }
    }

    fn len(&self) -> usize {
        (self.symbols + 1) * self.stride
    }

    pub fn counts_len(&self) -> usize {
        self.len() * if self.len() <= COPIED { LANES } else { 1 }
    }

    /// The sum of the lanes' counts.
    pub fn pooled<'a>(&self, counts: &'a [f64]) -> Cow<'a, [f64]> {
        let (first, copies) = counts.split_at(self.len());
        let mut pooled = Cow::Borrowed(first);
        copies.chunks_exact(self.len()).for_each(|copy| add_to(pooled.to_mut(), copy));
        pooled
    }
}

pub(super) struct Table {
    layout: Layout,
    plain: Vec<f64>,
    logs: OnceLock<Vec<f64>>,
    /// Running sums along each state's row, for drawing and for tails.
    cumulative: OnceLock<Vec<f64>>,
}

impl Table {
    /// `values` has a row of probabilities for each state.
    pub fn new(layout: Layout, values: &[f64]) -> Self {
        let Layout { symbols, stride, .. } = layout;
        let mut plain = vec![1.0; layout.len().next_multiple_of(LANES)];
        for (state, row) in values.chunks_exact(symbols).enumerate() {
            plain[state..].iter_mut().step_by(stride).zip(row).for_each(|(to, &from)| *to = from);
        }
        let (logs, cumulative) = Default::default();
        Self { layout, plain, logs, cumulative }
    }

    /// Puts each row's entries of `table` in `out`, added to what is there if `ADD`.
    fn look_up<const ADD: bool>(&self, table: &[f64], rows: &Rows, out: (&mut [Lanes], Order)) {
        let (Layout { states, symbols, stride }, (out, order)) = (self.layout, out);
        dispatch!(rows.level, |simd| {
            let places =
                find_places((rows.column(0), symbols), stride.div_ceil(TILE), splat(simd, 0.0));
            let stretch = order.steps_at_once(rows.chunks());
            for (chunk, places) in (0..).step_by(stretch).zip(places.all().chunks(stretch)) {
                let places = bytemuck::cast_slice(places);
                let by_eights = states / LANES * LANES;
                for first in (0..by_eights).step_by(LANES) {
                    let out = (&mut out[order.at(chunk, first)..], order);
                    look_up_eight::<_, ADD>(simd, (&table[first..], places), out);
                }
                for first in (by_eights..states).step_by(TILE) {
                    let out = (&mut out[order.at(chunk, first)..], order);
                    let (pairs, tiles) =
                        ((table.as_chunks().0, places), (table[first..].as_chunks().0, places));
                    match (stride, states - first) {
                        (2, 1) => look_up_states::<_, 2, ADD>(simd, pairs, 1, out),
                        (2, _) => look_up_states::<_, 2, ADD>(simd, pairs, 2, out),
                        (_, 1) => look_up_states::<_, TILE, ADD>(simd, tiles, 1, out),
                        (_, 2) => look_up_states::<_, TILE, ADD>(simd, tiles, 2, out),
                        (_, 3) => look_up_states::<_, TILE, ADD>(simd, tiles, 3, out),
                        _ => look_up_states::<_, TILE, ADD>(simd, tiles, TILE, out),
                    }
                }
            }
        });
    }

    fn look_up_logs<const ADD: bool>(&self, rows: &Rows, out: &mut [Lanes]) {
        let order = Order::by_column(self.layout.states, rows.chunks());
        self.look_up::<ADD>(self.logs(), rows, (out, order));
    }

    fn logs(&self) -> &[f64] {
        self.logs.get_or_init(|| ln_all(&self.plain))
    }

    fn cumulative(&self, state: usize) -> &[f64] {
        let Layout { states, symbols, .. } = self.layout;
        let all = self.cumulative.get_or_init(|| {
            let running = |state| {
                self.row(state).scan(0.0, |sum, probability| {
                    *sum += probability;
                    Some(*sum)
                })
            };
            (0..states).flat_map(running).collect()
        });
        &all[state * symbols..][..symbols]
    }

    fn row(&self, state: usize) -> impl Iterator<Item = f64> {
        self.plain[state..].iter().step_by(self.layout.stride).take(self.layout.symbols).copied()
    }
}

#[inline(always)]
fn put<S: Simd, const ADD: bool>(simd: S, out: &mut Lanes, entry: Lanes) {
    if ADD { out.add(entry.load(simd)) } else { *out = entry }
}

/// A column of symbols, and the row that stands for a missing one.
type Codes<'a> = (&'a [Lanes], usize);

/// Each symbol's place, as `symbol * scale + offset` for the offset of its lane, in the low bits.
/// Reading places back from memory is quicker than taking them out of a vector.
#[inline(always)]
fn find_places<S: Simd>((codes, missing): Codes, scale: usize, offsets: Vector<S>) -> Spare {
    let (simd, mut places) = (offsets.simd, Spare::new(1, codes.len()));
    for (place, codes) in places.all_mut().iter_mut().zip(codes) {
        let codes = codes.load(simd);
        let codes = present(codes).select(codes, splat(simd, missing as f64));
        *place = codes.mul_add(scale as f64, offsets + INTEGER_SHIFT).into();
    }
    places
}

/// Puts in `out` the first few `states` of the entries at each place.
#[inline(always)]
fn look_up_states<S: Simd, const N: usize, const ADD: bool>(
    simd: S,
    (table, places): (&[[f64; N]], &[[u64; LANES]]),
    states: usize,
    (out, order): (&mut [Lanes], Order),
) {
    let order = Order { columns: states, ..order };
    for (chunk, places) in places.iter().enumerate() {
        let rows = per_lane(|lane| &table[places[lane] as u32 as usize]);
        let out = &mut out[order.span(chunk)];
        for pair in 0..states.div_ceil(2) {
            let entries = unzip(simd, per_lane(|lane| &rows[lane].as_chunks().0[pair]));
            for state in 2 * pair..states.min(2 * pair + 2) {
                put::<S, ADD>(simd, &mut out[order.at(0, state)], entries[state % 2]);
            }
        }
    }
}

/// The same for eight states, whose entries are a square to transpose.
#[inline(always)]
fn look_up_eight<S: Simd, const ADD: bool>(
    simd: S,
    (table, places): (&[f64], &[[u64; LANES]]),
    (out, order): (&mut [Lanes], Order),
) {
    let order = Order { columns: LANES, ..order };
    for (chunk, places) in places.iter().enumerate() {
        let row = |lane: usize| &table[places[lane] as u32 as usize * TILE..][..LANES];
        let entries = transpose(simd, per_lane(|lane| &row(lane).as_chunks().0[0]));
        let out = &mut out[order.span(chunk)];
        for state in 0..LANES {
            put::<S, ADD>(simd, &mut out[order.at(0, state)], entries[state]);
        }
    }
}

/// Adds each row's weights in `N` states to the counts at its place.
#[inline(always)]
fn count_states<S: Simd, const N: usize>(
    simd: S,
    (counts, places): (&mut [[f64; N]], &[[u64; LANES]]),
    weights: [&[Lanes]; N],
) {
    for (chunk, places) in places.iter().enumerate() {
        let pairs: [&[[f64; 2]]; N] = std::array::from_fn(|at| weights[at][chunk].0.as_chunks().0);
        for (pair, places) in places.as_chunks::<2>().0.iter().enumerate() {
            let pairs = [0, 1, N - 2, N - 1].map(|at| &pairs[at][pair]);
            for (weights, &place) in unzip_four(simd, pairs).into_iter().zip(places) {
                let sums = &mut counts[place as u32 as usize];
                match N {
                    2 => (f64x2::from_slice(simd, sums) + weights.split().0).store_slice(sums),
                    _ => (f64x4::from_slice(simd, sums) + weights).store_slice(sums),
                }
            }
        }
    }
}

/// The same for the eight states whose columns `weights` begins with.
#[inline(always)]
fn count_eight<S: Simd>(
    simd: S,
    (counts, places): (&mut [f64], &[[u64; LANES]]),
    weights: &[Lanes],
) {
    for (chunk, own) in places.iter().enumerate() {
        for (weights, &place) in
            transpose_strided(simd, weights, chunk, places.len()).iter().zip(own)
        {
            let sums = &mut counts[place as u32 as usize * TILE..][..LANES];
            (Vector::from_slice(simd, sums) + weights.load(simd)).store_slice(sums);
        }
    }
}

impl Density for Table {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.look_up_logs::<true>(rows, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.look_up_logs::<false>(rows, out);
    }

    fn write_plain(&self, rows: &Rows, out: (&mut [Lanes], Order)) -> bool {
        self.look_up::<false>(&self.plain, rows, out);
        true
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], counts: &mut [f64]) {
        let Layout { states, symbols, stride } = self.layout;
        let tiles = stride.div_ceil(TILE);
        let apart = if counts.len() > self.layout.len() { (symbols + 1) * tiles } else { 0 };
        let copies = Lanes(per_lane(|lane| (lane * apart) as f64));
        dispatch!(rows.level, |simd| {
            let places = find_places((rows.column(0), symbols), tiles, copies.load(simd));
            let places: &[[u64; LANES]] = bytemuck::cast_slice(places.all());
            let by_eights = states / LANES * LANES;
            for first in (0..by_eights).step_by(LANES) {
                count_eight(simd, (&mut counts[first..], places), &weights[first * places.len()..]);
            }
            for first in (by_eights..states).step_by(TILE) {
                // Padding repeats the last state, and its counts are never read.
                let column = |at: usize| {
                    let state = (first + at).min(states - 1);
                    &weights[state * rows.chunks()..][..places.len()]
                };
                let counts = &mut counts[first..];
                match stride {
                    2 => count_states(
                        simd,
                        (counts.as_chunks_mut().0, places),
                        [column(0), column(1)],
                    ),
                    _ => count_states(
                        simd,
                        (counts.as_chunks_mut().0, places),
                        [column(0), column(1), column(2), column(3)],
                    ),
                }
            }
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        let cumulative = self.cumulative(state);
        let target = random.random::<f64>() * cumulative[self.layout.symbols - 1];
        row[0] = cumulative.partition_point(|&sum| sum <= target) as f64;
    }

    fn tails(&self, state: usize, _: usize, x: f64, _: &[f64]) -> Tails {
        if x < 0.0 {
            return (0.0, 1.0);
        }
        let below = self.cumulative(state).get(x as usize).map_or(1.0, |sum| sum.min(1.0));
        (below, 1.0 - below)
    }

    fn has_fixed_tails(&self) -> bool {
        true
    }

    fn mean(&self, state: usize, _: usize, _: &[f64]) -> f64 {
        self.row(state).enumerate().map(|(code, probability)| code as f64 * probability).sum()
    }
}
