//! The matrix over each row's interval, and the expected jumps and times within it.
//!
//! An interval is halved until it is short, and its series is squared back up. The same steps in
//! reverse give the slope `G` of the log-likelihood in each entry of the generator. The expected
//! jumps from `i` to `j` are then `Q[i][j] · G[i][j]`, and the expected time in `i` is `G[i][i]`.

use std::sync::Arc;

use super::Layout;
use super::series::{LONGEST_SEPARATE, LONGEST_SHARED, Separate, Shared};
use crate::chain::powers::{Factor, Powers, slope};
use crate::chain::{ByStep, RowWeights};
use crate::data::rows::{Loaded, Rows};
use crate::limits::MAX_MAGNITUDE;
use crate::linear::Factors;
use crate::simd::elementary::{exp, ln};
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::product::{column_sum, cross_products};
use crate::simd::semiring::{Extended, Scaled, Semiring};
use crate::simd::spare::Pooled;

/// Its inputs are the covariates, and then the interval.
#[derive(Clone)]
pub(super) struct Exponential {
    layout: Arc<Layout>,
    values: Vec<f64>,
    /// By move: the log of its intensity at the origin.
    logs: Vec<f64>,
    /// If there are no covariates.
    shared: Option<Arc<Shared>>,
    /// Whether the entry into an exact state is a density at the end of the interval.
    is_scoring: bool,
}

/// The working out of one chunk of rows.
struct Work {
    level: Level,
    /// By move.
    intensities: Vec<Lanes>,
    separate: Option<Separate>,
    powers: Powers<Scaled>,
    /// For each halving of the interval, the lanes that took it.
    halvings: Vec<u8>,
    /// The short interval, the same times the uniformising rate, and the factor on its series.
    short: [Lanes; 3],
}

/// A block after the backward pass.
struct Seen<'a> {
    rows: &'a Rows<'a>,
    /// For each entry of the matrix: its posterior, or the slope of the log-likelihood in it.
    columns: &'a mut [Lanes],
    are_slopes: bool,
}

impl Exponential {
    pub fn new(layout: &Arc<Layout>, values: &[f64]) -> Self {
        let shared =
            layout.origin.is_empty().then(|| Shared::new(values, layout.states, layout.depth));
        let logs = layout.predictors().map(|own| own.intercept(values)).collect();
        let (layout, values, shared) = (layout.clone(), values.to_vec(), shared.map(Arc::new));
        Self { layout, values, logs, shared, is_scoring: true }
    }

    fn work(&self, level: Level) -> Work {
        let Layout { states, ref moves, depth, .. } = *self.layout;
        let intensities = self.layout.predictors().map(|own| self.values[own.first]);
        Work {
            level,
            intensities: intensities.map(Lanes::splat).collect(),
            separate: self.shared.is_none().then(|| Separate::new(moves, states, depth)),
            powers: Powers::new(level, states, true),
            halvings: Vec::new(),
            short: [Lanes::ZERO; 3],
        }
    }

    /// The moves whose time is exact, each with its place among all.
    fn exact_moves(&self) -> impl Iterator<Item = (usize, (usize, usize))> {
        let moves = if self.has_exact_moves() { &self.layout.moves[..] } else { &[] };
        moves.iter().copied().enumerate().filter(|(_, (_, to))| self.layout.exact.contains(to))
    }

    fn has_exact_moves(&self) -> bool {
        self.is_scoring && !self.layout.exact.is_empty()
    }

    /// Leaves `exp(Q t)` for one chunk in `work.powers`.
    fn exponentiate(&self, rows: &Rows, chunk: usize, work: &mut Work) {
        let Layout { moves, origin, .. } = &*self.layout;
        let Work { level, intensities, separate, powers, halvings, short } = work;
        let longest = if separate.is_some() { LONGEST_SEPARATE } else { LONGEST_SHARED };
        dispatch!(*level, |simd| {
            let mut rate = splat(simd, self.shared.as_ref().map_or(0.0, |shared| shared.rate));
            if let Some(Separate { values, .. }) = separate {
                let leaving = &mut values[moves.len()..];
                leaving.fill(Lanes::ZERO);
                for (at, own) in self.layout.predictors().enumerate() {
                    let mut log = splat(simd, self.logs[at]);
                    for (covariate, (&slope, &origin)) in
                        self.values[own.first_slope..].iter().zip(origin).enumerate()
                    {
                        let value = rows.column(covariate)[chunk].load(simd);
                        log = masked(present(value), value - origin).mul_add(slope, log);
                    }
                    let intensity = exp(log.min(MAX_MAGNITUDE.ln()));
                    intensities[at] = intensity.into();
                    leaving[moves[at].0].add(intensity);
                    rate = rate.max(leaving[moves[at].0].load(simd));
                }
            }
            let interval = rows.column(origin.len())[chunk].load(simd);
            let mut interval = masked(interval.simd_gt(0.0), interval);
            loop {
                let is_long = (interval * rate).simd_gt(longest) & rate.is_finite();
                if !is_long.any_true() {
                    break;
                }
                interval = is_long.select(interval * 0.5, interval);
                halvings.push(is_long.to_bitmask() as u8);
            }
            let base = bytemuck::cast_slice_mut(powers.restart());
            let scale = match (&self.shared, separate) {
                (Some(shared), _) => shared.write(interval * rate, base),
                (_, Some(separate)) => {
                    let (moving, staying) = separate.values.split_at_mut(moves.len());
                    for (value, intensity) in moving.iter_mut().zip(&*intensities) {
                        *value = (intensity.load(simd) * interval).into();
                    }
                    for value in staying {
                        *value = ((rate - value.load(simd)) * interval).into();
                    }
                    separate.write(simd, base)
                }
                _ => unreachable!("the series is shared or separate"),
            };
            *short = [interval.into(), (interval * rate).into(), scale.into()];
        });
        halvings.drain(..).for_each(|lanes| powers.multiply(Factor::Itself, lanes));
    }

    /// Copies a matrix, with the density of each exact entry in place of its probability.
    #[inline(always)]
    fn timed<S: Simd, A: Semiring>(
        &self,
        simd: S,
        (matrix, intensities): (&[A], &[Lanes]),
        out: &mut [A],
    ) {
        let states = self.layout.states;
        out.copy_from_slice(matrix);
        for (_, (_, to)) in self.exact_moves() {
            (0..states)
                .filter(|&from| from != to)
                .for_each(|from| out[from * states + to] = A::ZERO);
        }
        for (at, (via, to)) in self.exact_moves() {
            let intensity = A::from_weight(intensities[at].load(simd));
            for first in (0..matrix.len()).step_by(states) {
                let density = matrix[first + via].mul_add(simd, intensity, out[first + to]);
                out[first + to] = density.tidy(simd);
            }
        }
    }

    /// Writes the matrix of each chunk in some order.
    fn write_in(&self, rows: &Rows, logs: bool, (out, order): (&mut [Lanes], Order)) {
        let mut work = self.work(rows.level);
        let mut timed = Pooled::<Scaled>::new(order.columns);
        for chunk in 0..rows.chunks() {
            self.exponentiate(rows, chunk, &mut work);
            let is_suspect = logs && work.powers.is_raised();
            let lost = if is_suspect { work.powers.underflows(&self.layout.possible) } else { 0 };
            let (exact, out) =
                ((lost != 0).then(|| work.powers.extended()), &mut out[order.span(chunk)]);
            dispatch!(rows.level, |simd| {
                let mut matrix = work.powers.power();
                if self.has_exact_moves() {
                    self.timed(simd, (matrix, &work.intensities), &mut timed);
                    matrix = &timed;
                }
                for (at, entry) in matrix.iter().enumerate() {
                    let entry = entry.plain(simd);
                    out[order.at(0, at)] = if logs { ln(entry) } else { entry }.into();
                }
                if let Some(exact) = &exact {
                    let mut matrix = exact.power().to_vec();
                    self.timed(simd, (exact.power(), &work.intensities), &mut matrix);
                    let lost = Mask::from_bitmask(simd, lost.into());
                    for (out, entry) in out.iter_mut().step_by(order.per_column).zip(matrix) {
                        *out = lost.select(entry.ln(simd), out.load(simd)).into();
                    }
                }
            });
        }
    }

    /// From what was `seen` of a chunk, writes the slopes in the matrix over the short interval, and
    /// adds by move the `jumps` whose time was exact.
    fn pull_back<A: Semiring>(
        &self,
        (powers, (level, intensities)): (&mut Powers<A>, (Level, &[Lanes])),
        (seen, chunk): (&Seen, usize),
        (slopes, jumps): (&mut [A], &mut [Lanes]),
    ) {
        let (states, chunks) = (self.layout.states, seen.rows.chunks());
        dispatch!(level, |simd| {
            if !seen.are_slopes {
                self.timed(simd, (powers.power(), intensities), slopes);
            }
            for (at, own) in slopes.iter_mut().enumerate() {
                let value = seen.columns[at * chunks + chunk].load(simd);
                *own = if seen.are_slopes { A::from_weight(value) } else { slope(value, *own) };
            }
            for (at, (via, to)) in self.exact_moves() {
                let intensity = A::from_weight(intensities[at].load(simd));
                for first in (0..slopes.len()).step_by(states) {
                    let through = slopes[first + to].mul(simd, intensity);
                    jumps[at].add(through.mul(simd, powers.power()[first + via]).plain(simd));
                    slopes[first + via] = slopes[first + via].add(simd, through);
                }
            }
            for (_, (_, to)) in self.exact_moves() {
                (0..states).for_each(|from| slopes[from * states + to] = A::ZERO);
            }
        });
        powers.pull_back(slopes);
    }

    /// Works out a chunk, and leaves in `slopes` those in its series.
    fn slopes_of(
        &self,
        seen: (&Seen, usize),
        work: &mut Work,
        (slopes, jumps): (&mut [Scaled], &mut [Lanes]),
    ) {
        self.exponentiate(seen.0.rows, seen.1, work);
        let Work { powers, intensities, level, .. } = work;
        let known = (*level, &intensities[..]);
        if powers.is_raised() && powers.underflows(&self.layout.possible) != 0 {
            let mut exact = vec![Extended::ZERO; slopes.len()];
            self.pull_back((&mut powers.extended(), known), seen, (&mut exact, jumps));
            // The slope in an entry that is always zero may be out of range.
            slopes.fill(Scaled::ZERO);
            dispatch!(known.0, |simd| for &at in &self.layout.possible {
                slopes[at] = Scaled::from_weight(exact[at].plain(simd));
            });
        } else {
            self.pull_back((powers, known), seen, (slopes, jumps));
        }
    }

    /// Adds the statistics that follow the transitions from row to row.
    fn accumulate_seen(&self, seen: Seen, statistics: &mut [f64]) {
        match &self.shared {
            Some(shared) => self.accumulate_shared(shared, seen, statistics),
            None if self.layout.moves.is_empty() => {}
            None => self.accumulate_separate(&seen, statistics),
        }
    }

    /// Those of a shared series are its slopes, summed against each power of `λt`.
    fn accumulate_shared(&self, shared: &Shared, seen: Seen, statistics: &mut [f64]) {
        let (rows, moves, mut work) =
            (seen.rows, self.layout.moves.len(), self.work(seen.rows.level));
        let (level, chunks) = (rows.level, rows.chunks());
        let mut slopes = Pooled::<Scaled>::new(self.layout.states.pow(2));
        let (mut jumps, mut shorts) = (vec![Lanes::ZERO; moves], Pooled::<Lanes>::new(chunks));
        let mut powers = Pooled::<Lanes>::new(shared.terms() * chunks);
        let is_ready = seen.are_slopes && !self.has_exact_moves();
        let most = dispatch!(level, |simd| {
            let mut most = splat(simd, 0.0);
            for (chunk, interval) in rows.column(0).iter().enumerate() {
                let mut x =
                    masked(interval.load(simd).simd_gt(0.0), interval.load(simd)) * shared.rate;
                // Where no interval is halved, the slopes are already those in the series.
                if !is_ready || x.simd_gt(LONGEST_SHARED).any_true() {
                    self.slopes_of((&seen, chunk), &mut work, (&mut slopes, &mut jumps));
                    for (at, slope) in slopes.iter().enumerate() {
                        seen.columns[at * chunks + chunk] = slope.plain(simd).into();
                    }
                    x = work.short[1].load(simd);
                }
                (shorts[chunk], powers[chunk], most) = (x.into(), exp(-x).into(), most.max(x));
            }
            most.reduce_max()
        });
        let terms = shared.terms_for(most);
        dispatch!(level, |simd| for term in 1..terms {
            let (earlier, own) = powers[(term - 1) * chunks..].split_at_mut(chunks);
            for ((own, earlier), x) in own.iter_mut().zip(earlier).zip(&*shorts) {
                *own = (earlier.load(simd) * x.load(simd)).into();
            }
        });
        let (direct, by_term) = statistics.split_at_mut(2 * moves);
        cross_products(level, (seen.columns, &powers[..terms * chunks]), chunks, |at, sum| {
            by_term[at / terms * shared.terms() + at % terms] += sum
        });
        for (total, jumps) in direct.iter_mut().zip(jumps) {
            *total += jumps.0.iter().sum::<f64>();
        }
    }

    /// Those of separate series are the regressions' own. A move's slope is its expected jumps less
    /// those that its intensity predicts for the time at risk, and its information is the latter.
    fn accumulate_separate(&self, seen: &Seen, statistics: &mut [f64]) {
        let (Layout { states, moves, origin, regressions, .. }, rows) = (&*self.layout, seen.rows);
        let (chunks, mut work) = (rows.chunks(), self.work(rows.level));
        let mut exposures = Pooled::<Lanes>::new(2 * moves.len() * chunks);
        let (mut slopes, mut jumps) = (Pooled::new(states * states), Pooled::new(moves.len()));
        let mut by_entry = Pooled::<Lanes>::new(moves.len() + states);
        for chunk in 0..chunks {
            jumps.fill(Lanes::ZERO);
            self.slopes_of((seen, chunk), &mut work, (&mut slopes, &mut jumps));
            let Some(separate) = &mut work.separate else { return };
            dispatch!(rows.level, |simd| {
                separate.pull_back(simd, bytemuck::cast_slice_mut(&mut slopes), &mut by_entry);
                let scale = work.short[0].load(simd) * work.short[2].load(simd);
                for (at, &(from, _)) in moves.iter().enumerate() {
                    let scale = scale * work.intensities[at].load(simd);
                    let jumps = by_entry[at].load(simd).mul_add(scale, jumps[at].load(simd));
                    let predicted = by_entry[moves.len() + from].load(simd) * scale;
                    exposures[2 * at * chunks + chunk] = (jumps - predicted).into();
                    exposures[(2 * at + 1) * chunks + chunk] = predicted.into();
                }
            })
        }
        let shifted = |input: usize, row: usize| rows.values(input)[row] - origin[input];
        let shifted = Loaded::from_fn(origin.len(), chunks * LANES, shifted);
        let covariates = (&shifted.rows(rows.level, 0..origin.len()), 0);
        regressions.accumulate(
            covariates,
            statistics,
            &mut |at, Factors { slopes, curvatures, .. }| {
                slopes.copy_from_slice(&exposures[2 * at * chunks..][..chunks]);
                curvatures.copy_from_slice(&exposures[(2 * at + 1) * chunks..][..chunks]);
            },
        );
    }

    /// The statistics of the regressions, from those of an E-step under these values.
    pub fn regressed(&self, statistics: &[f64]) -> Vec<f64> {
        let Layout { states, ref moves, ref regressions, .. } = *self.layout;
        let (own, by_term) = statistics[states * states..].split_at(regressions.statistics_len());
        let mut own = own.to_vec();
        if let Some(slopes) = self.shared.as_ref().map(|shared| shared.pull_back(by_term)) {
            for (at, &(from, to)) in moves.iter().enumerate() {
                let [jumps, predicted] = [to, from]
                    .map(|end| self.values[from * states + to] * slopes[from * states + end]);
                own[at] += jumps - predicted;
                own[moves.len() + at] += predicted;
            }
        }
        own
    }
}

impl RowWeights for Exponential {
    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        self.written_at(inputs, self.layout.states.pow(2))
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        self.write_in(
            rows,
            logs,
            (out, Order::by_column(self.layout.states.pow(2), rows.chunks())),
        );
    }

    fn works_by_step(&self) -> Option<&dyn ByStep> {
        Some(self)
    }

    /// The transitions from row to row, those of the regressions, and those of any shared series.
    fn statistics_len(&self) -> usize {
        let series = self.shared.as_ref().map_or(0, |shared| shared.terms());
        self.layout.states.pow(2) * (1 + series) + self.layout.regressions.statistics_len()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let (counts, rest) = statistics.split_at_mut(self.layout.states.pow(2));
        dispatch!(rows.level, |simd| {
            for (count, column) in counts.iter_mut().zip(transitions.chunks_exact(rows.chunks())) {
                *count += column_sum(simd, column);
            }
        });
        let columns = &mut Pooled::copy_of(transitions);
        self.accumulate_seen(Seen { rows, columns, are_slopes: false }, rest);
    }

    fn moves(&self, statistics: &[f64]) -> Option<Vec<f64>> {
        let Layout { states, ref moves, .. } = *self.layout;
        let mut counts = vec![0.0; states * states];
        let found = self.layout.regressions.intercepts(&self.regressed(statistics));
        for (&(from, to), (slope, predicted)) in moves.iter().zip(found) {
            counts[from * states + to] = (slope + predicted).max(0.0);
        }
        Some(counts)
    }

    fn prospective(&self) -> Option<Arc<dyn RowWeights>> {
        self.has_exact_moves().then(|| Arc::new(Self { is_scoring: false, ..self.clone() }) as _)
    }
}

impl ByStep for Exponential {
    fn write_grid(&self, rows: &Rows, grid: &mut [Lanes]) {
        self.write_in(rows, false, (grid, Order::by_step(self.layout.states.pow(2))));
    }

    fn accumulate_slopes(&self, rows: &Rows, columns: &mut [Lanes], statistics: &mut [f64]) {
        self.accumulate_seen(Seen { rows, columns, are_slopes: true }, statistics);
    }
}
