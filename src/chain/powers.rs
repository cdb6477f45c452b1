//! Powers of a matrix by squaring, with a different matrix and exponent in each lane.
//!
//! Every entry is a sum of products of numbers that are not negative, so each keeps its relative
//! precision however small it is. The way back gives the derivatives in the matrix.

use crate::simd::elementary::ln;
use crate::simd::lanes::*;
use crate::simd::semiring::{Extended, Kind, Scaled, Semiring};

/// A smaller entry may have lost something to underflow.
const TINY: f64 = 1e-280;

/// What the running product is multiplied by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Factor {
    Itself,
    Base,
}

pub(super) struct Powers<A> {
    level: Level,
    size: usize,
    /// Whether rows sum to one. They are then kept so, or rounding would grow with the exponent.
    is_stochastic: bool,
    /// The base, and then the result of each product.
    matrices: Vec<A>,
    /// Each product, with a bit for each lane that took part.
    products: Vec<(Factor, u8)>,
    spare: Vec<A>,
}

/// A square matrix, with the strides of its rows and columns.
type Strided<'a, A> = (&'a [A], usize, usize);

/// One entry of a product, plus `sum`.
#[inline(always)]
fn entry<S: Simd, A: Semiring>(
    simd: S,
    size: usize,
    (left, right): (Strided<A>, Strided<A>),
    (row, column): (usize, usize),
    mut sum: A,
) -> A {
    for via in 0..size {
        let factor = right.0[via * right.1 + column * right.2];
        sum = left.0[row * left.1 + via * left.2].mul_add(simd, factor, sum);
    }
    sum
}

/// Runs `$body` with the size as a constant, where that is worth the code.
macro_rules! with_size {
    ($powers:expr, |$simd:ident, $size:ident| $body:expr) => {
        with_constant!(K = if A::KIND == Kind::Scaled { $powers.size } else { 0 }, [2, 3, 4; 0], {
            let any = $powers.size;
            dispatch!($powers.level, |$simd| {
                let $size = if K == 0 { any } else { K };
                $body
            })
        })
    };
}

impl<A: Semiring> Powers<A> {
    pub fn new(level: Level, size: usize, is_stochastic: bool) -> Self {
        let (matrices, products, spare) = (vec![A::ZERO; size * size], Vec::new(), Vec::new());
        Self { level, size, is_stochastic, matrices, products, spare }
    }

    /// Goes back to the first power, and returns the base to be filled in.
    #[inline]
    pub fn restart(&mut self) -> &mut [A] {
        self.products.clear();
        &mut self.matrices[..self.size * self.size]
    }

    #[inline]
    pub fn power(&self) -> &[A] {
        let len = self.size * self.size;
        &self.matrices[self.products.len() * len..][..len]
    }

    /// Whether any lane is past the first power.
    #[inline]
    pub fn is_raised(&self) -> bool {
        !self.products.is_empty()
    }

    /// Multiplies the power in some `lanes`.
    pub fn multiply(&mut self, factor: Factor, lanes: u8) {
        let (len, done) = (self.size * self.size, self.products.len());
        if self.matrices.len() < (done + 2) * len {
            self.matrices.resize((done + 2) * len, A::ZERO);
        }
        let (earlier, out) = self.matrices.split_at_mut((done + 1) * len);
        let last = &earlier[done * len..];
        let by = if factor == Factor::Itself { last } else { &earlier[..len] };
        let normalises = self.is_stochastic && A::KIND != Kind::MaxPlus;
        with_size!(self, |simd, size| {
            let (last, by) = (&last[..size * size], &by[..size * size]);
            let lanes = Mask::from_bitmask(simd, lanes.into());
            for (row, out) in out[..size * size].chunks_exact_mut(size).enumerate() {
                for column in 0..size {
                    let factors = ((last, size, 1), (by, size, 1));
                    out[column] = entry(simd, size, factors, (row, column), A::ZERO).tidy(simd);
                }
                let scale = if normalises { A::sum(simd, out).recip(simd) } else { A::ONE };
                for column in 0..size {
                    let product = out[column].mul(simd, scale).tidy(simd);
                    out[column] = A::select(lanes, product, last[row * size + column]);
                }
            }
        });
        self.products.push((factor, lanes));
    }

    /// Raises the base to an exponent of one or more in each lane.
    pub fn raise(&mut self, exponents: [u64; LANES]) {
        let lanes = |takes_part: &dyn Fn(u64) -> bool| {
            (0..LANES).fold(0, |lanes, lane| lanes | u8::from(takes_part(exponents[lane])) << lane)
        };
        for bit in (0..exponents.iter().fold(1, |all, each| all | each).ilog2()).rev() {
            self.multiply(Factor::Itself, lanes(&|exponent| exponent >> bit > 1));
            match lanes(&|exponent| exponent >> bit > 1 && exponent >> bit & 1 == 1) {
                0 => {}
                odd => self.multiply(Factor::Base, odd),
            }
        }
    }

    /// Turns the derivatives of something in the power into its derivatives in the base.
    pub fn pull_back(&mut self, slopes: &mut [A]) {
        if self.products.is_empty() {
            return;
        }
        let len = self.size * self.size;
        self.spare.clear();
        self.spare.resize(2 * len, A::ZERO);
        let (later, of_base) = self.spare.split_at_mut(len);
        let (matrices, products) = (&self.matrices, &self.products);
        with_size!(self, |simd, size| {
            let len = size * size;
            let (slopes, later, of_base) =
                (&mut slopes[..len], &mut later[..len], &mut of_base[..len]);
            for (done, &(factor, lanes)) in products.iter().enumerate().rev() {
                let (last, lanes) =
                    (&matrices[done * len..][..len], Mask::from_bitmask(simd, lanes.into()));
                let by = if factor == Factor::Itself { last } else { &matrices[..len] };
                later.copy_from_slice(slopes);
                for row in 0..size {
                    for column in 0..size {
                        // For L R, the slopes in L are later Rᵀ, and those in R are Lᵀ later.
                        let (at, place) = (row * size + column, (row, column));
                        let (to_left, to_right) = (
                            ((&*later, size, 1), (by, 1, size)),
                            ((last, 1, size), (&*later, size, 1)),
                        );
                        let mut slope = entry(simd, size, to_left, place, A::ZERO);
                        if factor == Factor::Itself {
                            slope = entry(simd, size, to_right, place, slope);
                        } else {
                            let sum = entry(simd, size, to_right, place, of_base[at]);
                            of_base[at] = A::select(lanes, sum.tidy(simd), of_base[at]);
                        }
                        slopes[at] = A::select(lanes, slope.tidy(simd), later[at]);
                    }
                }
            }
            for at in 0..len {
                slopes[at] = slopes[at].add(simd, of_base[at]);
            }
        });
    }
}

impl Powers<Scaled> {
    /// The lanes in which any of these entries of the power is [`TINY`].
    pub fn underflows(&self, entries: &[usize]) -> u8 {
        dispatch!(self.level, |simd| {
            let (power, mut least) = (self.power(), splat(simd, 1.0));
            for &at in entries {
                least = least.min(power[at].plain(simd));
            }
            least.simd_lt(TINY).to_bitmask() as u8
        })
    }

    /// Writes the log of each entry of the power, given those that are `possible`.
    pub fn write_logs(&self, possible: &[usize], out: &mut [Lanes]) {
        let lost = self.underflows(possible);
        let exact = (lost != 0).then(|| self.extended());
        dispatch!(self.level, |simd| {
            let lost = Mask::from_bitmask(simd, lost.into());
            for (at, out) in out.iter_mut().enumerate() {
                let log = ln(self.power()[at].plain(simd));
                *out = match &exact {
                    Some(exact) => lost.select(exact.power()[at].ln(simd), log).into(),
                    None => log.into(),
                };
            }
        });
    }

    /// The same power, worked out again so that nothing underflows.
    pub fn extended(&self) -> Powers<Extended> {
        let mut exact = Powers::new(self.level, self.size, self.is_stochastic);
        dispatch!(self.level, |simd| {
            for (to, from) in exact.restart().iter_mut().zip(&self.matrices) {
                *to = Extended::from_weight(from.plain(simd));
            }
        });
        self.products.iter().for_each(|&(factor, lanes)| exact.multiply(factor, lanes));
        exact
    }
}

/// `posterior / probability`, which is the slope of the log-likelihood in that probability.
#[inline(always)]
pub(super) fn slope<S: Simd, A: Semiring>(posterior: Vector<S>, probability: A) -> A {
    let (simd, is_taken) = (posterior.simd, posterior.simd_gt(0.0));
    let inverse = A::select(is_taken, probability, A::ONE).recip(simd);
    A::from_weight(posterior).mul(simd, inverse)
}

/// The fewest moves from each node to each other along some edges, where there is a way.
pub(super) fn distances(
    size: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<Option<usize>> {
    let mut targets = vec![Vec::new(); size];
    edges.for_each(|(from, to)| targets[from].push(to));
    let mut distances = vec![None; size * size];
    for (origin, row) in distances.chunks_exact_mut(size).enumerate() {
        let mut queue = std::collections::VecDeque::from([(origin, 0)]);
        row[origin] = Some(0);
        while let Some((from, distance)) = queue.pop_front() {
            for &to in &targets[from] {
                if row[to].is_none() {
                    row[to] = Some(distance + 1);
                    queue.push_back((to, distance + 1));
                }
            }
        }
    }
    distances
}
