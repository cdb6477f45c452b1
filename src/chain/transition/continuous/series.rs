//! The exponential of a generator over a short interval, as a series with no negative term.
//!
//! With a rate `λ` that is at least every state's intensity of leaving, `B = I + Q / λ` is a
//! transition matrix, and `exp(Q t) = Σ (λt)ⁿ Bⁿ / n!` over `Σ (λt)ⁿ / n!` (Jensen's uniformisation).
//! Nothing cancels, so it holds for stiff, defective and complex spectra alike.

use std::sync::LazyLock;

use crate::simd::lanes::*;

/// The most that `λt` may be. A term of a shared series is cheap beside a squaring.
pub(super) const LONGEST_SHARED: f64 = 4.0;
pub(super) const LONGEST_SEPARATE: f64 = 1.0;

/// For each term that `λt` up to `longest` needs: the `λt` up to which it is below rounding, in an
/// entry that may take `depth` jumps to reach.
fn thresholds(longest: f64, depth: usize) -> Vec<f64> {
    static BY_POWER: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let factorials = (1..40).scan(1.0, |factorial, power| {
            *factorial *= f64::from(power);
            Some((*factorial * f64::EPSILON / 8.0).powf(f64::from(power).recip()))
        });
        factorials.collect()
    });
    let later = BY_POWER.iter().copied().take_while(|&threshold| threshold < longest);
    std::iter::repeat_n(-1.0, 1 + depth).chain(later).collect()
}

/// The entries whose sums are in registers together.
const GROUP: usize = 8;

/// The series of one generator that serves every row, from the powers of its `B`.
pub(super) struct Shared {
    pub rate: f64,
    states: usize,
    step: Vec<f64>,
    /// By group of entries and then by term: `Bⁿ / n!`.
    coefficients: Vec<[f64; GROUP]>,
    /// By term: `1 / n!`.
    factorials: Vec<f64>,
    thresholds: Vec<f64>,
}

/// `a b`, where `b` is read through its strides.
fn product(a: &[f64], b: impl Fn(usize, usize) -> f64, size: usize) -> Vec<f64> {
    let entry = |at: usize| (0..size).map(|via| a[at - at % size + via] * b(via, at % size)).sum();
    (0..size * size).map(entry).collect()
}

impl Shared {
    /// From intensities with a zero diagonal.
    pub fn new(intensities: &[f64], states: usize, depth: usize) -> Self {
        let thresholds = thresholds(LONGEST_SHARED, depth);
        let terms = thresholds.len();
        let leaving: Vec<f64> = intensities.chunks(states).map(|row| row.iter().sum()).collect();
        let rate = leaving.iter().copied().fold(1e-290, f64::max);
        let mut step: Vec<f64> = intensities.iter().map(|intensity| intensity / rate).collect();
        (0..states).for_each(|at| step[at * (states + 1)] = (rate - leaving[at]) / rate);

        let mut power: Vec<f64> =
            (0..step.len()).map(|at| f64::from(at % (states + 1) == 0)).collect();
        let mut coefficients = vec![[0.0; GROUP]; step.len().div_ceil(GROUP) * terms];
        let mut factorials = vec![1.0];
        for term in 0..terms {
            for (at, entry) in power.iter().enumerate() {
                coefficients[at / GROUP * terms + term][at % GROUP] = entry * factorials[term];
            }
            power = product(&power, |row, column| step[row * states + column], states);
            factorials.push(factorials[term] / (term + 1) as f64);
        }
        factorials.pop();
        Self { rate, states, step, coefficients, factorials, thresholds }
    }

    pub fn terms(&self) -> usize {
        self.factorials.len()
    }

    /// The terms that `λt` up to `most` needs.
    #[inline]
    pub fn terms_for(&self, most: f64) -> usize {
        self.thresholds.partition_point(|&threshold| threshold < most)
    }

    /// Writes the matrix for `x = λt`, and returns what the series was divided by, inverted.
    #[inline(always)]
    pub fn write<S: Simd>(&self, x: Vector<S>, out: &mut [Lanes]) -> Vector<S> {
        let (simd, needed) = (x.simd, self.terms_for(x.reduce_max()));
        for (out, terms) in out.chunks_mut(GROUP).zip(self.coefficients.chunks_exact(self.terms()))
        {
            let mut sums = [splat(simd, 0.0); GROUP];
            let mut factor = splat(simd, 0.0);
            for (term, &threshold) in terms[..needed].iter().zip(&self.thresholds[..needed]).rev() {
                for at in 0..GROUP {
                    sums[at] = sums[at].mul_add(factor, term[at]);
                }
                // A lane drops the terms that it does not need, so that no other sways its bits.
                factor = masked(x.simd_gt(threshold), x);
            }
            for at in 0..GROUP {
                if let Some(out) = out.get_mut(at) {
                    *out = sums[at].into();
                }
            }
        }
        scale_rows(simd, out, self.states)
    }

    /// The derivatives in `Q`, from those in the matrices summed against each power of `x`.
    pub fn pull_back(&self, by_term: &[f64]) -> Vec<f64> {
        let (states, len) = (self.states, self.step.len());
        let back = |row: usize, column: usize| self.step[column * states + row];
        let transposed: Vec<f64> = (0..len).map(|at| back(at / states, at % states)).collect();
        // For Σ_n Σ_k (Bᵀ)ᵏ Wₙ (Bᵀ)ⁿ⁻¹⁻ᵏ, by Horner's rule on each side.
        let (mut inner, mut total) = (vec![0.0; len], vec![0.0; len]);
        for term in (1..self.terms()).rev() {
            inner = product(&inner, back, states);
            total = product(&transposed, |row, column| total[row * states + column], states);
            for at in 0..len {
                inner[at] += by_term[at * self.terms() + term] * self.factorials[term];
                total[at] += inner[at];
            }
        }
        total.iter().map(|slope| slope / self.rate).collect()
    }
}

/// Divides a matrix by the sum of its first row, which all its rows have. Returns the factor.
#[inline(always)]
fn scale_rows<S: Simd>(simd: S, matrix: &mut [Lanes], states: usize) -> Vector<S> {
    let mut total = splat(simd, 0.0);
    for entry in &matrix[..states] {
        total += entry.load(simd);
    }
    let scale = total.recip();
    for entry in matrix {
        *entry = (entry.load(simd) * scale).into();
    }
    scale
}

/// The series of a generator for each lane, by Horner's rule on its `M = λt B`.
pub(super) struct Separate {
    states: usize,
    moves: Vec<(usize, usize)>,
    /// The entries of `M`, to be filled in: those of the moves, and then the diagonal.
    pub values: Vec<Lanes>,
    /// `Rₙ = I + M Rₙ₊₁ / n`, from the first, which is the whole series.
    partial: Vec<Lanes>,
    spare: Vec<Lanes>,
}

impl Separate {
    pub fn new(moves: &[(usize, usize)], states: usize, depth: usize) -> Self {
        let terms = thresholds(LONGEST_SEPARATE, depth).len();
        let zeros = |len| vec![Lanes::ZERO; len];
        let (values, spare) = (zeros(moves.len() + states), zeros(states * states));
        let mut partial = zeros(terms * states * states);
        let last = partial[(terms - 1) * states * states..].iter_mut();
        last.step_by(states + 1).for_each(|entry| *entry = Lanes::splat(1.0));
        Self { states, moves: moves.to_vec(), values, partial, spare }
    }

    /// Writes the matrix, and returns what the series was divided by, inverted.
    #[inline(always)]
    pub fn write<S: Simd>(&mut self, simd: S, out: &mut [Lanes]) -> Vector<S> {
        with_constant!(K = self.states, [2, 3, 4; 0], self.sum::<S, K>(simd));
        out.copy_from_slice(&self.partial[..out.len()]);
        scale_rows(simd, out, self.states)
    }

    /// `K` is the number of states, or zero for any.
    #[inline(always)]
    fn sum<S: Simd, const K: usize>(&mut self, simd: S) {
        let states = if K == 0 { self.states } else { K };
        let (len, (moving, staying)) = (states * states, self.values.split_at(self.moves.len()));
        for term in (1..self.partial.len() / len).rev() {
            let (own, later) = self.partial[(term - 1) * len..][..2 * len].split_at_mut(len);
            let share = (term as f64).recip();
            for (from, value) in staying[..states].iter().enumerate() {
                let value = value.load(simd) * share;
                for to in 0..states {
                    let (at, one) = (from * states + to, f64::from(from == to));
                    own[at] = later[at].load(simd).mul_add(value, one).into();
                }
            }
            for (&(from, via), value) in self.moves.iter().zip(moving) {
                let (own, later) = (&mut own[from * states..][..states], &later[via * states..]);
                let (value, later) = (value.load(simd) * share, &later[..states]);
                for to in 0..states {
                    own[to] = later[to].load(simd).mul_add(value, own[to].load(simd)).into();
                }
            }
        }
    }

    /// Uses up the derivatives in the series, and writes those in each of the `values`.
    #[inline(always)]
    pub fn pull_back<S: Simd>(&mut self, simd: S, slopes: &mut [Lanes], out: &mut [Lanes]) {
        with_constant!(K = self.states, [2, 3, 4; 0], self.unsum::<S, K>(simd, slopes, out))
    }

    #[inline(always)]
    fn unsum<S: Simd, const K: usize>(&mut self, simd: S, slopes: &mut [Lanes], out: &mut [Lanes]) {
        let states = if K == 0 { self.states } else { K };
        let (len, (moving, staying)) = (states * states, self.values.split_at(self.moves.len()));
        let (mut slopes, mut next) = (&mut slopes[..len], &mut self.spare[..len]);
        out.fill(Lanes::ZERO);
        let (of_moving, of_staying) = out.split_at_mut(moving.len());
        for (term, later) in self.partial.chunks_exact(len).enumerate().skip(1) {
            let share = (term as f64).recip();
            for from in 0..states {
                let (value, mut sum) = (staying[from].load(simd) * share, splat(simd, 0.0));
                for at in from * states..(from + 1) * states {
                    sum = slopes[at].load(simd).mul_add(later[at].load(simd), sum);
                    next[at] = (slopes[at].load(simd) * value).into();
                }
                of_staying[from].add(sum * share);
            }
            for ((&(from, via), value), out) in self.moves.iter().zip(moving).zip(&mut *of_moving) {
                let (value, mut sum) = (value.load(simd) * share, splat(simd, 0.0));
                let (own, later) = (&slopes[from * states..][..states], &later[via * states..]);
                let (later, next) = (&later[..states], &mut next[via * states..][..states]);
                for to in 0..states {
                    sum = own[to].load(simd).mul_add(later[to].load(simd), sum);
                    next[to] = own[to].load(simd).mul_add(value, next[to].load(simd)).into();
                }
                out.add(sum * share);
            }
            std::mem::swap(&mut slopes, &mut next);
        }
    }
}
