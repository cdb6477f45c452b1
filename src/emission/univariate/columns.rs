//! The density of independent columns with one univariate distribution.

use std::sync::OnceLock;

use super::inflation::{Inflation, Masses};
use super::tabled::{LIMITS, Places, Tabled};
use super::{Constants, Features, MAX_MOMENTS, Univariate, Values, settled};
use crate::data::rows::Rows;
use crate::emission::Density;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::product::{column_sum, cross_products};
use crate::simd::spare::Spare;

/// The statistics of one state and column.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Sums {
    /// The weighted sums of the law's moments.
    pub moments: [f64; MAX_MOMENTS],
    /// The weights of the values that follow the law, and of the inflated zeros and ones.
    pub weight: f64,
    pub inflated: [f64; 2],
}

pub(super) const STATISTICS: usize = size_of::<Sums>() / size_of::<f64>();

/// Chunks that are scored together.
const TILE: usize = 4;

#[derive(Clone, Copy)]
struct Entry {
    values: Values,
    constants: Constants,
    masses: Masses,
    /// The logs of the whole chances of a zero and of a one, if those are inflated.
    log_masses: [f64; 2],
    /// The share of the zeros that a law of counts gives by itself.
    own_zeros: f64,
    log_rest: f64,
}

pub(super) struct Columns<U> {
    law: U,
    inflation: Inflation,
    width: usize,
    entries: Vec<Entry>,
    /// For counts, made when first needed.
    tables: [OnceLock<Tabled>; LIMITS.len()],
}

impl<U: Univariate> Columns<U> {
    /// `pairs` has the parameters and the inflated chances, for each state and column.
    pub fn new(
        law: U,
        inflation: Inflation,
        width: usize,
        pairs: impl Iterator<Item = (Values, Masses)>,
    ) -> Self {
        let entries = pairs.map(|(values, masses @ Masses([zero, one]))| {
            let own = if inflation.zeros { masses.rest() * law.tails(values, 0.0).0 } else { 0.0 };
            Entry {
                values,
                constants: law.constants(values),
                masses,
                log_masses: [(zero + own).ln(), one.ln()],
                own_zeros: if own > 0.0 { own / (zero + own) } else { 0.0 },
                log_rest: (-(zero + one).min(1.0)).ln_1p(),
            }
        });
        Self { law, inflation, width, entries: entries.collect(), tables: Default::default() }
    }

    /// Which values follow the law, and which are inflated zeros and ones. The rest are missing.
    #[inline(always)]
    fn classify<S: Simd>(&self, x: Vector<S>) -> (Mask<S>, [Mask<S>; 2]) {
        let zero = x.simd_eq(if self.inflation.zeros { 0.0 } else { f64::NAN });
        let one = x.simd_eq(if self.inflation.ones { 1.0 } else { f64::NAN });
        (present(x) & !(zero | one), [zero, one])
    }

    fn entry(&self, state: usize, column: usize) -> &Entry {
        &self.entries[state * self.width + column]
    }

    /// The density of one column alone.
    fn only(&self, column: usize) -> Self {
        let entries = self.entries[column..].iter().step_by(self.width).copied().collect();
        Self { width: 1, entries, tables: Default::default(), ..*self }
    }

    /// Whether every value of a column follows the law, so that none needs a mask.
    fn is_ordinary(&self, rows: &Rows, column: usize) -> bool {
        !self.inflation.zeros && !self.inflation.ones && !rows.has_gaps(column)
    }

    /// The features of every value, in pairs and by column, if they are costly.
    #[inline(always)]
    fn features<S: Simd>(&self, simd: S, rows: &Rows) -> Spare {
        let len = if U::COSTLY_FEATURES { self.width * rows.chunks() } else { 0 };
        let mut features = Spare::new(1, 2 * len);
        for (out, x) in features.all_mut().as_chunks_mut().0.iter_mut().zip(rows.all()) {
            let [first, second] = self.law.features(x.load(simd));
            *out = [first.into(), second.into()];
        }
        features
    }

    #[inline(always)]
    fn features_at<S: Simd>(&self, simd: S, (values, stored): Stored, at: usize) -> Features<S> {
        match U::COSTLY_FEATURES {
            true => [stored[at][0].load(simd), stored[at][1].load(simd)],
            false => self.law.features(values[at].load(simd)),
        }
    }

    /// Puts the log-densities in `out`, added to what is there if `adds`.
    fn put_logs(&self, rows: &Rows, adds: bool, out: &mut [Lanes]) {
        let is_ordinary = (0..self.width).all(|column| self.is_ordinary(rows, column));
        let mut bases = Spare::new(self.width, rows.chunks());
        let bases = bases.all_mut();
        let features = dispatch!(rows.level, |simd| {
            let features = self.features(simd, rows);
            let stored = part((rows.all(), features.all().as_chunks().0), 0, bases.len());
            for (at, base) in bases.iter_mut().enumerate() {
                *base = self.law.log_base(self.features_at(simd, stored, at)).into();
            }
            features
        });
        let inputs = ((rows.all(), features.all().as_chunks().0), &bases[..]);
        match is_ordinary {
            true => {
                dispatch!(rows.level, |simd| self.put_states::<_, true>(simd, inputs, adds, out))
            }
            false => {
                dispatch!(rows.level, |simd| self.put_states::<_, false>(simd, inputs, adds, out))
            }
        }
    }

    #[inline(always)]
    fn put_states<S: Simd, const ORDINARY: bool>(
        &self,
        simd: S,
        inputs: (Stored, &[Lanes]),
        adds: bool,
        out: &mut [Lanes],
    ) {
        let chunks = inputs.1.len() / self.width;
        for (entries, out) in
            self.entries.chunks_exact(self.width).zip(out.chunks_exact_mut(chunks))
        {
            let (tiles, rest) = out.as_chunks_mut::<TILE>();
            for (tile, out) in tiles.iter_mut().enumerate() {
                self.put_tile::<S, TILE, ORDINARY>(
                    simd,
                    entries,
                    inputs,
                    (tile * TILE, chunks, adds),
                    out,
                );
            }
            for (chunk, out) in (tiles.len() * TILE..).zip(rest) {
                let out = std::array::from_mut(out);
                self.put_tile::<S, 1, ORDINARY>(simd, entries, inputs, (chunk, chunks, adds), out);
            }
        }
    }

    /// One state's log-densities of `N` chunks, summed over the columns.
    #[inline(always)]
    fn put_tile<S: Simd, const N: usize, const ORDINARY: bool>(
        &self,
        simd: S,
        entries: &[Entry],
        (stored, bases): (Stored, &[Lanes]),
        (first, chunks, adds): (usize, usize, bool),
        out: &mut [Lanes; N],
    ) {
        let mut sums = [splat(simd, 0.0); N];
        for (column, entry) in entries.iter().enumerate() {
            let place = column * chunks + first;
            let (stored, bases) = (part(stored, place, N), &bases[place..place + N]);
            for at in 0..N {
                let log = self.law.log_density(entry.constants, self.features_at(simd, stored, at));
                // The two can be large and cancel. Done by column, that rounds as in a table.
                let log = log + bases[at].load(simd);
                let (ordinary, [zero, one]) = self.classify(stored.0[at].load(simd));
                let inflated = zero.select(
                    splat(simd, entry.log_masses[0]),
                    masked(one, splat(simd, entry.log_masses[1])),
                );
                sums[at] += match ORDINARY {
                    true => log,
                    false => ordinary.select(log + entry.log_rest, inflated),
                };
            }
        }
        for at in 0..N {
            let log = settled(sums[at]);
            if adds { out[at].add(log) } else { out[at] = log.into() }
        }
    }

    /// Adds one state's statistics of one column, apart from the weight of an ordinary column.
    #[inline(always)]
    fn add_sums<S: Simd, const ORDINARY: bool>(
        &self,
        simd: S,
        (entry, stored): (&Entry, Stored),
        weights: &[Lanes],
        totals: &mut [f64; STATISTICS],
    ) {
        let mut sums = [splat(simd, 0.0); STATISTICS];
        for (chunk, (x, weight)) in stored.0.iter().zip(weights).enumerate() {
            let (x, weight) = (x.load(simd), weight.load(simd));
            let moments = self.law.moments(entry.constants, self.features_at(simd, stored, chunk));
            let (ordinary, [zero, one]) = self.classify(x);
            let shared = masked(zero, weight * entry.own_zeros);
            let own = if ORDINARY { weight } else { ordinary.select(weight, shared) };
            // A moment may be infinite where its weight is zero.
            for moment in 0..U::MOMENTS {
                sums[moment] += masked(own.simd_gt(0.0), own * moments[moment]);
            }
            if !ORDINARY {
                sums[MAX_MOMENTS] += own;
                sums[MAX_MOMENTS + 1] += masked(zero, weight) - shared;
                sums[MAX_MOMENTS + 2] += masked(one, weight);
            }
        }
        for at in 0..STATISTICS {
            if at < U::MOMENTS || at >= MAX_MOMENTS && !ORDINARY {
                totals[at] += sums[at].reduce_sum();
            }
        }
    }
}

/// Some values, and their features if those are costly.
type Stored<'a> = (&'a [Lanes], &'a [[Lanes; 2]]);

#[inline(always)]
fn part((values, features): Stored, first: usize, len: usize) -> Stored {
    (&values[first..first + len], features.get(first..first + len).unwrap_or_default())
}

impl<U: Univariate> Density for Columns<U> {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, true, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, false, out);
    }

    fn write_plain(&self, rows: &Rows, out: (&mut [Lanes], Order)) -> bool {
        let Some(places) = self.law.support().whole.then(|| Places::of(rows)).flatten() else {
            return false;
        };
        let table = self.tables[places.limit].get_or_init(|| {
            let columns: Vec<_> = (0..self.width).map(|column| self.only(column)).collect();
            Tabled::new(rows.level, &columns, self.entries.len() / self.width, LIMITS[places.limit])
        });
        table.write(rows, &places, out)
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let (statistics, chunks) = (statistics.as_chunks_mut::<STATISTICS>().0, rows.chunks());
        let are_products =
            U::MOMENTS == 1 && (0..self.width).all(|column| self.is_ordinary(rows, column));
        if are_products {
            let columns = (weights, &rows.all()[..self.width * chunks]);
            cross_products(rows.level, columns, chunks, |pair, sum| statistics[pair][0] += sum);
        }
        dispatch!(rows.level, |simd| {
            let features = self.features(simd, rows);
            for (state, weights) in weights.chunks_exact(chunks).enumerate() {
                let weight = column_sum(simd, weights);
                for column in 0..self.width {
                    let stored =
                        part((rows.all(), features.all().as_chunks().0), column * chunks, chunks);
                    let inputs = (self.entry(state, column), stored);
                    let totals = &mut statistics[state * self.width + column];
                    if self.is_ordinary(rows, column) {
                        if !are_products {
                            self.add_sums::<_, true>(simd, inputs, weights, totals);
                        }
                        totals[MAX_MOMENTS] += weight;
                    } else {
                        self.add_sums::<_, false>(simd, inputs, weights, totals);
                    }
                }
            }
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        for (value, entry) in row.iter_mut().zip(&self.entries[state * self.width..]) {
            *value = entry.masses.draw((&self.law, entry.values), self.law.support(), random);
        }
    }

    fn tails(&self, state: usize, column: usize, x: f64, _: &[f64]) -> Tails {
        let entry = self.entry(state, column);
        entry.masses.tails(self.law.tails(entry.values, x), x)
    }

    fn has_fixed_tails(&self) -> bool {
        true
    }

    fn resultant(&self, state: usize, column: usize, _: &[f64]) -> (f64, f64) {
        self.law.resultant(self.entry(state, column).values)
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        let entry = self.entry(state, column);
        entry.masses.mean(self.law.mean(entry.values))
    }
}
