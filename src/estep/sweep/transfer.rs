//! Cuts a chain exactly, whether or not it forgets.
//!
//! A first sweep finds each segment's transfer matrix: `M[i][j]` is the probability of its rows and
//! of substate `j` after them, given substate `i` at its first row. A product over these few
//! matrices then gives each segment the vectors that one run through the sequence would bring to its
//! two ends.

use std::ops::Range;

use super::boundaries::{Exact, exact};
use super::plan::Group;
use super::recursion::rescale;
use super::{Job, Outcome, Sweep};
use crate::chain::Origins;
use crate::error::Result;
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, Semiring};

/// What a segment takes from the rest of its sequence. Each is empty where the sequence ends.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ends {
    /// By substate: `predicted` at its first row.
    pub entry: Vec<Exact>,
    /// By substate: `b · beta` at the row after its last. For a best path, that row's substate.
    pub exit: Vec<Exact>,
}

/// A segment's transfer matrix, by pair of [`Origins`], as a multiple of `exp(score)`.
struct Transfer {
    rows: Range<usize>,
    matrix: Vec<Exact>,
    score: f64,
}

impl Job<'_> {
    /// Gives the segments their ends, and returns the score of all the data. With
    /// `backward`, that includes the exits.
    pub(super) fn join<A: Semiring>(
        &self,
        origins: &Origins,
        groups: &mut [Group],
        backward: bool,
    ) -> Result<f64> {
        let (base, data) = (self.models[0], self.data);
        let model = base.with_chain(origins.chain(&base.chain));
        let models = &[&model];
        let job = Job::new(models, data, self.runtime);
        let one = |&(origin, at): &(usize, usize)| if origin == at { A::ONE } else { A::ZERO };
        let identity: Vec<Exact> = origins.pairs.iter().map(|pair| one(pair).parts(0)).collect();
        let cost = 2.0 * model.cost() * data.rows() as f64;
        let found = self.runtime.map(groups.to_vec(), cost, |mut group| {
            let entry = |rows: &Range<usize>| match data.is_bound(rows.start) {
                true => Ends::default(),
                false => Ends { entry: identity.clone(), exit: Vec::new() },
            };
            group.ends = group.segments.iter().map(entry).collect();
            Ok(transfers(&mut Sweep::<A>::new(job, &group))?)
        })?;
        let mut found: Vec<Transfer> = found.into_iter().flatten().collect();
        found.sort_unstable_by_key(|transfer| transfer.rows.start);

        let (mut ends, mut score) = (Vec::new(), 0.0);
        let product = Product { pairs: &origins.pairs, substates: base.chain.graph.substates() };
        for sequence in found.chunk_by(|_, next| !data.is_bound(next.rows.start)) {
            let (own, log) = dispatch!(self.runtime.level(), |simd| {
                product.ends::<_, A>(simd, sequence, backward)
            });
            let at = data.sequence_of(sequence[0].rows.start);
            let weight = data.weights().map_or(1.0, |weights| weights[at]);
            score += sequence.iter().map(|transfer| transfer.score).sum::<f64>();
            score += if weight > 0.0 { weight * log } else { 0.0 };
            ends.extend(own);
        }
        for group in groups {
            let place = |rows: &Range<usize>| found.partition_point(|t| t.rows.start < rows.start);
            let take = |rows| std::mem::take(&mut ends[place(rows)]);
            group.ends = group.segments.iter().map(take).collect();
        }
        Ok(score)
    }
}

/// Sweeps a group under the chain of [`Origins`].
fn transfers<A: Semiring>(sweep: &mut Sweep<A>) -> Outcome<Vec<Transfer>> {
    let (segments, data, level) = (sweep.segments(), sweep.job.data, sweep.level());
    #[cfg(test)]
    super::events::record_sweep(sweep);
    let pairs = sweep.predicted.len();
    let mut matrices = vec![Vec::new(); segments.len()];
    // No transition follows the last row of a sequence.
    sweep.stream(0, sweep.body(), |block, _| {
        let steps = block.steps.clone();
        let last = |rows: &Range<usize>| {
            let step = rows.len() as isize - 1;
            (steps.contains(&step) && data.is_bound(rows.end))
                .then(|| (step - steps.start) as usize)
        };
        if segments.iter().any(|rows| last(rows).is_some()) {
            let filtered = block.normalise::<A>(level, pairs);
            for (lane, step) in (0..).zip(segments).filter_map(|(at, rows)| Some((at, last(rows)?)))
            {
                matrices[lane] = exact(&filtered[step * pairs..][..pairs], lane).collect();
            }
        }
    })?;
    let transfer = |(lane, (rows, matrix)): (usize, (&Range<usize>, Vec<Exact>))| Transfer {
        rows: rows.clone(),
        matrix: if matrix.is_empty() { exact(&sweep.predicted, lane).collect() } else { matrix },
        score: sweep.score.0[lane],
    };
    Ok(segments.iter().zip(matrices).enumerate().map(transfer).collect())
}

/// Products of vectors with transfer matrices. They are few, so all lanes do the same.
struct Product<'a> {
    pairs: &'a [(usize, usize)],
    substates: usize,
}

impl Product<'_> {
    /// The ends of one sequence's segments, and the log of the product of their matrices.
    #[inline(always)]
    fn ends<S: Simd, A: Semiring>(
        &self,
        simd: S,
        sequence: &[Transfer],
        backward: bool,
    ) -> (Vec<Ends>, f64) {
        let (mut ends, mut log) = (vec![Ends::default(); sequence.len()], 0.0);
        // The first matrix holds the initial probabilities.
        let mut vector = vec![A::ONE; self.substates];
        for (at, transfer) in sequence.iter().enumerate() {
            if at > 0 {
                ends[at].entry = exact(&vector, 0).collect();
            }
            vector = self.times(simd, &vector, transfer, |origin, substate| (origin, substate));
            let total = A::sum(simd, &vector);
            log += total.ln(simd)[0];
            rescale(simd, &mut vector, total.recip(simd));
        }
        if backward && A::KIND == Kind::MaxPlus {
            self.trace(sequence, &mut ends);
        } else if backward {
            vector.fill(A::ONE);
            for at in (1..sequence.len()).rev() {
                vector = self.times(simd, &vector, &sequence[at], |origin, to| (to, origin));
                let mut total = A::ZERO;
                for (beta, &entry) in vector.iter().zip(&ends[at].entry) {
                    total = beta.mul_add(simd, A::from_parts(entry), total);
                }
                rescale(simd, &mut vector, total.recip(simd));
                ends[at - 1].exit = exact(&vector, 0).collect();
            }
        }
        (ends, log)
    }

    /// `way` turns a pair into the places of its input and its output.
    #[inline(always)]
    fn times<S: Simd, A: Semiring>(
        &self,
        simd: S,
        vector: &[A],
        transfer: &Transfer,
        way: impl Fn(usize, usize) -> (usize, usize),
    ) -> Vec<A> {
        let mut out = vec![A::ZERO; self.substates];
        for (&(origin, substate), &entry) in self.pairs.iter().zip(&transfer.matrix) {
            let (from, to) = way(origin, substate);
            out[to] = vector[from].mul_add(simd, A::from_parts(entry), out[to]).tidy(simd);
        }
        out
    }

    /// Gives each segment the best path's substate at the row after it.
    fn trace(&self, sequence: &[Transfer], ends: &mut [Ends]) {
        let mut next = None;
        for at in (1..sequence.len()).rev() {
            let mut best = (f64::NEG_INFINITY, 0);
            for (&(origin, substate), &(log, _)) in self.pairs.iter().zip(&sequence[at].matrix) {
                let score = ends[at].entry[origin].0 + log;
                if score > best.0 && next.is_none_or(|next| next == substate) {
                    best = (score, origin);
                }
            }
            ends[at - 1].exit = vec![(best.1 as f64, 0.0)];
            next = Some(best.1);
        }
    }
}
