//! Finds the vectors at the cuts in a long sequence, so that its segments can run in any order.
//!
//! A segment's matrix is the product of its n-grams'. That is exact for any chain, and one that
//! forgets needs only the two ends of the segment.

use super::dictionary::{LINE, Line};
use super::ngrams::Ngrams;
use super::pass::{Messages, rough_scale};
use super::shard::{Segment, Shard};
use crate::error::Result;
use crate::estep::sweep::BOUNDARY_TOLERANCE;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::row::{Row, from_fn, identity, product};

/// The n-grams between looks at whether a product has forgotten its start.
const LOOK_EVERY: usize = 4 * LINE;

/// Whether two vectors are multiples of each other in every state, to a relative `tolerance`.
#[inline(always)]
fn are_parallel<S: Simd, R: Row>(simd: S, a: &R, b: &R, tolerance: f64) -> bool {
    let (a, b) = (a.load(simd) * b.sum(simd), b.load(simd) * a.sum(simd));
    (a - b).abs().simd_le(a * tolerance).all_true()
}

/// Whether the vectors that a segment arrived at are those that its neighbours were given.
#[inline(always)]
pub(super) fn agree<S: Simd, R: Row>(
    simd: S,
    segment: &Segment,
    found: &Messages<R>,
    given: &[Messages<R>],
) -> bool {
    let [before, after] = segment.cuts.map(|cut| cut.map(|cut| &given[cut as usize]));
    let sides = [
        (found.backward, before.map(|cut| cut.backward)),
        (found.forward, after.map(|cut| cut.forward)),
    ];
    for (found, given) in sides {
        if let Some(given) = given
            && !are_parallel(simd, &normalised(simd, &found), &given, BOUNDARY_TOLERANCE)
        {
            return false;
        }
    }
    true
}

#[inline(always)]
fn normalised<S: Simd, R: Row>(simd: S, row: &R) -> R {
    row.scaled(simd, row.sum(simd).recip())
}

impl<R: Row, const K: usize> Ngrams<'_, R, K> {
    /// The two vectors at each cut, each summing to one.
    pub fn messages_at_cuts(&self, runtime: &Runtime) -> Result<Vec<Messages<R>>> {
        let mut messages =
            vec![Messages { forward: R::zeroed(), backward: R::zeroed() }; self.compressed.cuts];
        if messages.is_empty() {
            return Ok(messages);
        }
        let of_shard = |shard: &Shard| {
            let cut = shard.segments.iter().filter(|segment| segment.cuts != [None; 2]);
            let transfer =
                |segment| dispatch!(self.level, |simd| self.transfer(simd, shard.lines(segment)));
            Ok(cut.map(|segment| (segment.clone(), transfer(segment))).collect::<Vec<_>>())
        };
        let cost = (messages.len() * K * K * LOOK_EVERY) as f64;
        let segments =
            runtime.map(self.compressed.shards.iter().collect(), cost, of_shard)?.concat();
        dispatch!(self.level, |simd| {
            for (segment, matrix) in &segments {
                if let Some(cut) = segment.cuts[1] {
                    let forward = self.ends(segment, &messages).forward.times(simd, matrix);
                    messages[cut as usize].forward = normalised(simd, &forward);
                }
            }
            for (segment, matrix) in segments.iter().rev() {
                if let Some(cut) = segment.cuts[0] {
                    let backward =
                        self.ends(segment, &messages).backward.times(simd, &transposed(matrix));
                    messages[cut as usize].backward = normalised(simd, &backward);
                }
            }
        });
        Ok(messages)
    }

    /// The forward vector before a segment's n-grams, and the backward one after them.
    #[inline(always)]
    pub fn ends(&self, segment: &Segment, at_cuts: &[Messages<R>]) -> Messages<R> {
        let [before, after] = segment.cuts.map(|cut| cut.map(|cut| &at_cuts[cut as usize]));
        Messages {
            forward: before.map_or(self.start, |cut| cut.forward),
            backward: after.map_or_else(|| self.emitted(segment.last), |cut| cut.backward),
        }
    }

    /// A multiple of the product of some n-grams' matrices.
    #[inline(always)]
    fn transfer<S: Simd>(&self, simd: S, lines: &[Line]) -> [R; K] {
        let (matrices, transposes) = self.matrices();
        // The product from the first n-gram on, and the transpose of that from the last n-gram
        // back.
        let (mut head, mut tail) = (identity(), identity());
        let (onward, back) = lines.as_flattened().split_at(lines.len() * LINE / 2);
        for (step, (&early, &late)) in (1..).zip(onward.iter().zip(back.iter().rev())) {
            head = product(simd, &head, &matrices[usize::from(early)]);
            tail = product(simd, &tail, &transposes[usize::from(late)]);
            if step % LINE == 0 || step == onward.len() {
                rescale(simd, &mut head);
                rescale(simd, &mut tail);
            }
            // Between two matrices of rank one, any product only scales the whole.
            if step % LOOK_EVERY == 0 && has_rank_one(simd, &head) && has_rank_one(simd, &tail) {
                break;
            }
        }
        product(simd, &head, &transposed(&tail))
    }
}

#[inline(always)]
fn transposed<R: Row, const K: usize>(matrix: &[R; K]) -> [R; K] {
    from_fn(|i, j| matrix[j].as_ref()[i])
}

#[inline(always)]
fn column_sums<S: Simd, R: Row, const K: usize>(simd: S, matrix: &[R; K]) -> R {
    R::from_values([1.0; K]).times(simd, matrix)
}

#[inline(always)]
fn rescale<S: Simd, R: Row, const K: usize>(simd: S, matrix: &mut [R; K]) {
    let factor = rough_scale(column_sums(simd, matrix).sum(simd)).1;
    for row in matrix {
        *row = row.scaled(simd, factor);
    }
}

#[inline(always)]
fn has_rank_one<S: Simd, R: Row, const K: usize>(simd: S, matrix: &[R; K]) -> bool {
    let (sums, mut is_so) = (column_sums(simd, matrix), true);
    for row in matrix {
        is_so &= are_parallel(simd, row, &sums, BOUNDARY_TOLERANCE / 32.0);
    }
    is_so
}
