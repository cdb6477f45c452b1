//! The matrix over each row's interval, and the expected jumps and times within it.
//!
//! An interval is halved until it is short, and its series is squared back up. The same steps in
//! reverse give the slope `G` of the log-likelihood in each entry of the generator. The expected
//! jumps from `i` to `j` are then `Q[i][j] · G[i][j]`, and the expected time in `i` is `G[i][i]`.

use std::sync::Arc;

use super::series::{self, LONGEST, Separate, Shared};
use super::{Exposure, Layout};
use crate::chain::RowWeights;
use crate::chain::powers::{Factor, Powers, slope};
use crate::data::rows::{Loaded, Rows};
use crate::limits::MAX_MAGNITUDE;
use crate::simd::elementary::{exp, ln};
use crate::simd::lanes::*;
use crate::simd::product::{column_sum, cross_products};
use crate::simd::semiring::{Extended, Scaled, Semiring};
use crate::simd::spare::Pooled;

/// Its inputs are the covariates, and then the interval.
#[derive(Clone)]
pub(super) struct Exponential {
    layout: Arc<Layout>,
    /// By move: its intensity, and then its coefficients.
    values: Vec<f64>,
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
    /// The short interval, the same times the uniformising rate, and the factor on its series.
    short: [Lanes; 3],
}

impl Exponential {
    pub fn new(layout: &Arc<Layout>, values: &[f64]) -> Self {
        let terms = series::terms(layout.depth);
        let shared = layout.origin.is_empty().then(|| Shared::new(values, layout.states, terms));
        let places = layout.moves.iter().flat_map(|&pair| layout.places(pair));
        let values = places.map(|at| values[at]).collect();
        Self { layout: layout.clone(), values, shared: shared.map(Arc::new), is_scoring: true }
    }

    fn work(&self, level: Level) -> Work {
        let Layout { states, ref moves, depth, .. } = *self.layout;
        let intensities = self.values.iter().step_by(self.layout.terms());
        Work {
            level,
            intensities: intensities.map(|&intensity| Lanes::splat(intensity)).collect(),
            separate: self
                .shared
                .is_none()
                .then(|| Separate::new(moves, states, series::terms(depth))),
            powers: Powers::new(level, states, true),
            short: [Lanes::ZERO; 3],
        }
    }

    /// The moves whose time is exact, each with its place among all.
    fn exact_moves(&self) -> impl Iterator<Item = (usize, (usize, usize))> {
        let exact = if self.is_scoring { &self.layout.exact[..] } else { &[] };
        let moves = if exact.is_empty() { &[] } else { &self.layout.moves[..] };
        moves.iter().copied().enumerate().filter(|(_, (_, to))| exact.contains(to))
    }

    /// Leaves `exp(Q t)` for one chunk in `work.powers`.
    fn exponentiate(&self, rows: &Rows, chunk: usize, work: &mut Work) {
        let (Layout { moves, origin, .. }, terms) = (&*self.layout, self.layout.terms());
        let Work { level, intensities, separate, powers, short } = work;
        // For each halving, the lanes that took it.
        let mut halvings = Vec::new();
        dispatch!(*level, |simd| {
            let mut rate = splat(simd, self.shared.as_ref().map_or(0.0, |shared| shared.rate));
            if let Some(Separate { values, .. }) = separate {
                let leaving = &mut values[moves.len()..];
                leaving.fill(Lanes::ZERO);
                for (at, own) in self.values.chunks_exact(terms).enumerate() {
                    let mut log = splat(simd, own[0].max(f64::MIN_POSITIVE).ln());
                    for (covariate, (&slope, &origin)) in own[1..].iter().zip(origin).enumerate() {
                        let value = rows.column(covariate)[chunk].load(simd);
                        log = masked(present(value), value - origin).mul_add(slope, log);
                    }
                    let intensity = exp(log.min(MAX_MAGNITUDE.ln())) * f64::from(own[0] > 0.0);
                    intensities[at] = intensity.into();
                    leaving[moves[at].0].add(intensity);
                    rate = rate.max(leaving[moves[at].0].load(simd));
                }
            }
            let interval = rows.column(origin.len())[chunk].load(simd);
            let mut interval = masked(interval.simd_gt(0.0), interval);
            loop {
                let is_long = (interval * rate).simd_gt(LONGEST) & rate.is_finite();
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
        halvings.into_iter().for_each(|lanes| powers.multiply(Factor::Itself, lanes));
    }

    /// Copies a matrix, with the density of each exact entry in place of its probability.
    #[inline(always)]
    fn timed<S: Simd, A: Semiring>(&self, simd: S, (matrix, work): (&[A], &Work), out: &mut [A]) {
        let states = self.layout.states;
        out.copy_from_slice(matrix);
        for (_, (_, to)) in self.exact_moves() {
            (0..states)
                .filter(|&from| from != to)
                .for_each(|from| out[from * states + to] = A::ZERO);
        }
        for (at, (via, to)) in self.exact_moves() {
            let intensity = A::from_weight(work.intensities[at].load(simd));
            for first in (0..matrix.len()).step_by(states) {
                let density = matrix[first + via].mul_add(simd, intensity, out[first + to]);
                out[first + to] = density.tidy(simd);
            }
        }
    }

    /// From the `posteriors` of a chunk, writes the slopes in the matrix over the short interval,
    /// and adds by move the `jumps` that were seen exactly.
    fn pull_back<A: Semiring>(
        &self,
        (powers, work): (&mut Powers<A>, &Work),
        posteriors: (&[Lanes], usize),
        (slopes, jumps): (&mut [A], &mut [Lanes]),
    ) {
        let states = self.layout.states;
        dispatch!(work.level, |simd| {
            self.timed(simd, (powers.power(), work), slopes);
            for (at, own) in slopes.iter_mut().enumerate() {
                *own = slope(posteriors.0[at * posteriors.1].load(simd), *own);
            }
            for (at, (via, to)) in self.exact_moves() {
                let intensity = A::from_weight(work.intensities[at].load(simd));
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

    /// Works out each chunk in turn, and shows `visit` the slopes in its series.
    fn for_each_chunk(
        &self,
        (rows, transitions): (&Rows, &[Lanes]),
        jumps: &mut [Lanes],
        mut visit: impl FnMut(usize, &mut Work, &mut [Lanes], &mut [Lanes]),
    ) {
        let (states, mut work) = (self.layout.states, self.work(rows.level));
        let mut slopes = Pooled::<Scaled>::new(states * states);
        let mut powers = Powers::new(rows.level, states, true);
        for chunk in 0..rows.chunks() {
            self.exponentiate(rows, chunk, &mut work);
            std::mem::swap(&mut powers, &mut work.powers);
            let posteriors = (&transitions[chunk..], rows.chunks());
            if powers.is_raised() && powers.underflows(&self.layout.possible) != 0 {
                let mut exact = vec![Extended::ZERO; slopes.len()];
                self.pull_back((&mut powers.extended(), &work), posteriors, (&mut exact, jumps));
                // The slope in an entry that is always zero may be out of range.
                slopes.fill(Scaled::ZERO);
                dispatch!(rows.level, |simd| for &at in &self.layout.possible {
                    slopes[at] = Scaled::from_weight(exact[at].plain(simd));
                });
            } else {
                self.pull_back((&mut powers, &work), posteriors, (&mut slopes, jumps));
            }
            visit(chunk, &mut work, bytemuck::cast_slice_mut(&mut slopes), jumps);
        }
    }

    /// The statistics of a shared series are its slopes, summed against each power of `λt`.
    fn accumulate_shared(&self, shared: &Shared, seen: (&Rows, &[Lanes]), statistics: &mut [f64]) {
        let (level, chunks, moves) = (seen.0.level, seen.0.chunks(), self.layout.moves.len());
        let (mut all, mut powers) =
            (Pooled::new(seen.1.len()), Pooled::new(shared.terms() * chunks));
        let mut jumps = vec![Lanes::ZERO; moves];
        self.for_each_chunk(seen, &mut jumps, |chunk, work, slopes, _| {
            dispatch!(level, |simd| {
                for (at, slope) in slopes.iter().enumerate() {
                    all[at * chunks + chunk] = slope.load(simd).into();
                }
                let (x, mut power) = (work.short[1].load(simd), work.short[2].load(simd));
                for term in 0..shared.terms() {
                    powers[term * chunks + chunk] = power.into();
                    power *= x;
                }
            })
        });
        let (direct, by_term) = statistics.split_at_mut(2 * moves);
        cross_products(level, (&all, &powers), chunks, |at, sum| by_term[at] += sum);
        direct
            .iter_mut()
            .step_by(2)
            .zip(jumps)
            .for_each(|(to, by)| *to += by.0.iter().sum::<f64>());
    }

    /// Those of separate series are each move's [`Exposure`].
    fn accumulate_separate(&self, seen: (&Rows, &[Lanes]), statistics: &mut [f64]) {
        let (Layout { states, moves, origin, basis, .. }, rows) = (&*self.layout, seen.0);
        let (chunks, terms) = (rows.chunks(), self.layout.terms());
        let mut exposures = Pooled::<Lanes>::new(2 * moves.len() * chunks);
        let mut by_entry = vec![Lanes::ZERO; moves.len() + states];
        self.for_each_chunk(
            seen,
            &mut vec![Lanes::ZERO; moves.len()],
            |chunk, work, slopes, jumps| {
                let Some(separate) = &mut work.separate else { return };
                dispatch!(rows.level, |simd| {
                    separate.pull_back(simd, slopes, &mut by_entry);
                    let scale = work.short[0].load(simd) * work.short[2].load(simd);
                    for (at, &(from, _)) in moves.iter().enumerate() {
                        let scale = scale * work.intensities[at].load(simd);
                        let exact = std::mem::replace(&mut jumps[at], Lanes::ZERO).load(simd);
                        exposures[2 * at * chunks + chunk] =
                            by_entry[at].load(simd).mul_add(scale, exact).into();
                        exposures[(2 * at + 1) * chunks + chunk] =
                            (by_entry[moves.len() + from].load(simd) * scale).into();
                    }
                })
            },
        );
        let mut products = Pooled::filled(Lanes::splat(1.0), terms * terms * chunks);
        dispatch!(rows.level, |simd| {
            for (covariate, (&origin, &centre)) in origin.iter().zip(&basis.centres).enumerate() {
                let own = products[(1 + covariate) * chunks..].iter_mut();
                for (term, value) in own.zip(rows.column(covariate)) {
                    *term = (value.load(simd) - origin - centre).into();
                }
            }
            basis.transform(simd, &mut products[chunks..], chunks);
            for at in terms * chunks..products.len() {
                let [a, b] = [at / chunks / terms, at / chunks % terms]
                    .map(|term| products[term * chunks + at % chunks]);
                products[at] = (a.load(simd) * b.load(simd)).into();
            }
        });
        cross_products(rows.level, (&exposures, &products), chunks, |at, sum| {
            statistics[at] += sum
        });
    }

    /// Each move's, from the statistics of an E-step under these values.
    pub fn exposures(&self, statistics: &[f64]) -> Vec<Exposure> {
        let (Layout { states, moves, .. }, len) = (&*self.layout, self.layout.terms().pow(2));
        let (direct, by_term) = statistics[states * states..].split_at(2 * moves.len() * len);
        let exposure =
            |own: &[f64]| Exposure { jumps: own[..len].into(), predicted: own[len..].into() };
        let mut exposures: Vec<_> = direct.chunks_exact(2 * len).map(exposure).collect();
        if let Some(slopes) = self.shared.as_ref().map(|shared| shared.pull_back(by_term)) {
            for ((exposure, &(from, to)), intensity) in
                exposures.iter_mut().zip(moves).zip(&self.values)
            {
                exposure.jumps[0] += intensity * slopes[from * states + to];
                exposure.predicted[0] += intensity * slopes[from * states + from];
            }
        }
        exposures
    }
}

impl RowWeights for Exponential {
    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        let loaded = Loaded::from_fn(inputs.len(), 1, |input, _| inputs[input]);
        let mut out = vec![Lanes::ZERO; self.layout.states.pow(2)];
        self.write(&loaded.rows(Level::new(), 0..inputs.len()), false, &mut out);
        let is_known = !inputs.iter().any(|input| input.is_nan());
        out.iter().map(|entry| if is_known { entry.0[0] } else { f64::NAN }).collect()
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let (mut work, chunks) = (self.work(rows.level), rows.chunks());
        let mut matrix = Pooled::<Scaled>::new(self.layout.states.pow(2));
        for chunk in 0..chunks {
            self.exponentiate(rows, chunk, &mut work);
            let is_suspect = logs && work.powers.is_raised();
            let lost = if is_suspect { work.powers.underflows(&self.layout.possible) } else { 0 };
            let exact = (lost != 0).then(|| work.powers.extended());
            dispatch!(rows.level, |simd| {
                self.timed(simd, (work.powers.power(), &work), &mut matrix);
                for (at, entry) in matrix.iter().enumerate() {
                    let entry = entry.plain(simd);
                    out[at * chunks + chunk] = if logs { ln(entry) } else { entry }.into();
                }
                if let Some(exact) = &exact {
                    let mut matrix = exact.power().to_vec();
                    self.timed(simd, (exact.power(), &work), &mut matrix);
                    let lost = Mask::from_bitmask(simd, lost.into());
                    for (out, entry) in out[chunk..].iter_mut().step_by(chunks).zip(matrix) {
                        *out = lost.select(entry.ln(simd), out.load(simd)).into();
                    }
                }
            });
        }
    }

    /// The transitions from row to row, each move's [`Exposure`], and those of any shared series.
    fn statistics_len(&self) -> usize {
        let series = self.shared.as_ref().map_or(0, |shared| shared.terms());
        self.layout.states.pow(2) * (1 + series)
            + 2 * self.layout.moves.len() * self.layout.terms().pow(2)
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let (counts, rest) = statistics.split_at_mut(self.layout.states.pow(2));
        dispatch!(rows.level, |simd| {
            for (count, column) in counts.iter_mut().zip(transitions.chunks_exact(rows.chunks())) {
                *count += column_sum(simd, column);
            }
        });
        match &self.shared {
            Some(shared) => self.accumulate_shared(shared, (rows, transitions), rest),
            None if self.layout.moves.is_empty() => {}
            None => self.accumulate_separate((rows, transitions), rest),
        }
    }

    fn moves(&self, statistics: &[f64]) -> Option<Vec<f64>> {
        let Layout { states, ref moves, .. } = *self.layout;
        let mut counts = vec![0.0; states * states];
        for (&(from, to), exposure) in moves.iter().zip(self.exposures(statistics)) {
            counts[from * states + to] = exposure.jumps[0];
        }
        Some(counts)
    }

    fn prospective(&self) -> Option<Arc<dyn RowWeights>> {
        let differs = self.exact_moves().next().is_some();
        differs.then(|| Arc::new(Self { is_scoring: false, ..self.clone() }) as _)
    }
}
