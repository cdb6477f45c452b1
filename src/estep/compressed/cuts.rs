//! Finds the vectors at the cuts in a long sequence, so that its pieces can run in any order.
//!
//! A piece's matrix is the product of its words'. That is exact for any chain, and one that forgets
//! needs only the two ends of the piece.

use super::chapter::{Chapter, Piece};
use super::dictionary::{LINE, Line};
use super::pass::{Messages, rough_scale};
use super::words::Words;
use crate::error::Result;
use crate::math::lanes::*;
use crate::math::row::{Row, from_fn, identity, product};
use crate::runtime::Runtime;
use crate::sweep::SEAM_TOLERANCE;

/// The words between looks at whether a product has forgotten its start.
const LOOK_EVERY: usize = 4 * LINE;

/// Whether two vectors are multiples of each other in every state, to a relative `tolerance`.
#[inline(always)]
fn are_parallel<S: Simd, R: Row>(simd: S, a: &R, b: &R, tolerance: f64) -> bool {
    let (a, b) = (a.load(simd) * b.sum(simd), b.load(simd) * a.sum(simd));
    (a - b).abs().simd_le(a * tolerance).all_true()
}

/// Whether the vectors that a piece arrived at are those that its neighbours were given.
#[inline(always)]
pub(super) fn agree<S: Simd, R: Row>(
    simd: S,
    piece: &Piece,
    found: &Messages<R>,
    given: &[Messages<R>],
) -> bool {
    let [before, after] = piece.cuts.map(|cut| cut.map(|cut| &given[cut as usize]));
    let sides = [
        (found.backward, before.map(|cut| cut.backward)),
        (found.forward, after.map(|cut| cut.forward)),
    ];
    for (found, given) in sides {
        if let Some(given) = given
            && !are_parallel(simd, &normalised(simd, &found), &given, SEAM_TOLERANCE)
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

impl<R: Row, const K: usize> Words<'_, R, K> {
    /// The two vectors at each cut, each summing to one.
    pub fn messages_at_cuts(&self, runtime: &Runtime) -> Result<Vec<Messages<R>>> {
        let mut messages =
            vec![Messages { forward: R::zeroed(), backward: R::zeroed() }; self.text.cuts];
        if messages.is_empty() {
            return Ok(messages);
        }
        let of_chapter = |chapter: &Chapter| {
            let cut = chapter.pieces.iter().filter(|piece| piece.cuts != [None; 2]);
            let transfer =
                |piece| dispatch!(self.level, |simd| self.transfer(simd, chapter.lines(piece)));
            Ok(cut.map(|piece| (piece.clone(), transfer(piece))).collect::<Vec<_>>())
        };
        let cost = (messages.len() * K * K * LOOK_EVERY) as f64;
        let pieces = runtime.map(self.text.chapters.iter().collect(), cost, of_chapter)?.concat();
        dispatch!(self.level, |simd| {
            for (piece, matrix) in &pieces {
                if let Some(cut) = piece.cuts[1] {
                    let forward = self.ends(piece, &messages).forward.times(simd, matrix);
                    messages[cut as usize].forward = normalised(simd, &forward);
                }
            }
            for (piece, matrix) in pieces.iter().rev() {
                if let Some(cut) = piece.cuts[0] {
                    let backward =
                        self.ends(piece, &messages).backward.times(simd, &transposed(matrix));
                    messages[cut as usize].backward = normalised(simd, &backward);
                }
            }
        });
        Ok(messages)
    }

    /// The forward vector before a piece's words, and the backward one after them.
    #[inline(always)]
    pub fn ends(&self, piece: &Piece, at_cuts: &[Messages<R>]) -> Messages<R> {
        let [before, after] = piece.cuts.map(|cut| cut.map(|cut| &at_cuts[cut as usize]));
        Messages {
            forward: before.map_or(self.start, |cut| cut.forward),
            backward: after.map_or_else(|| self.emitted(piece.last), |cut| cut.backward),
        }
    }

    /// A multiple of the product of some words' matrices.
    #[inline(always)]
    fn transfer<S: Simd>(&self, simd: S, lines: &[Line]) -> [R; K] {
        let (matrices, transposes) = self.matrices();
        // The product from the first word on, and the transpose of that from the last word back.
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
        is_so &= are_parallel(simd, row, &sums, SEAM_TOLERANCE / 32.0);
    }
    is_so
}
