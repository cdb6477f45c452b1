//! The E-step on compressed data.

use std::f64::consts::LN_2;

use super::cuts::agree;
use super::matrix::Row;
use super::pass::{Messages, SAFE};
use super::words::{Table, Tally, Words};
use super::{Chapter, Compressed, Piece};
use crate::error::Result;
use crate::math::add_to;
use crate::math::lanes::*;
use crate::model::Model;
use crate::runtime::Runtime;

/// A log-likelihood, and the statistics if they were asked for.
pub(crate) type Found = (f64, Vec<f64>);

impl Compressed {
    /// `None` if the model's probabilities are too extreme for this to be exact.
    pub fn expect(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Option<Found>> {
        let expect = match model.states() {
            2 => Self::expect_with::<[f64; 2], 2>,
            3 => Self::expect_with::<[f64; 4], 3>,
            4 => Self::expect_with::<[f64; 4], 4>,
            5 => Self::expect_with::<[f64; 8], 5>,
            6 => Self::expect_with::<[f64; 8], 6>,
            7 => Self::expect_with::<[f64; 8], 7>,
            _ => Self::expect_with::<[f64; 8], 8>,
        };
        expect(self, model, statistics, runtime)
    }

    fn expect_with<R: Row, const K: usize>(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Option<Found>> {
        let words = Words::<R, K>::new(runtime.level(), self, model);
        let at_cuts = words.messages_at_cuts(runtime)?;
        let parts = runtime.map(self.chapters.iter().collect(), self.cost, |chapter| {
            Ok(words.expect(chapter, &at_cuts, statistics))
        })?;
        let total = parts.into_iter().reduce(|total, part| {
            let (mut total, part) = (total?, part?);
            add_to(&mut total.1, &part.1);
            Some((total.0 + part.0, total.1))
        });
        Ok(total.flatten())
    }
}

impl<R: Row, const K: usize> Words<'_, R, K> {
    fn expect(
        &self,
        chapter: &Chapter,
        at_cuts: &[Messages<R>],
        statistics: bool,
    ) -> Option<Found> {
        let mut held = Table::new(2 * chapter.longest);
        let (mut tally, mut total) = (statistics.then(|| self.empty_tally()), 0.0);
        dispatch!(self.level, |simd| {
            for piece in &chapter.pieces {
                let place = (piece, chapter.words(piece), at_cuts);
                total +=
                    piece.weight * self.expect_piece(simd, place, &mut held, tally.as_mut())?;
            }
            Some(())
        })?;
        Some((total, tally.map(|tally| self.statistics(tally)).unwrap_or_default()))
    }

    /// Adds a piece to any tally, and returns its log-likelihood given the earlier rows.
    #[inline(always)]
    fn expect_piece<S: Simd>(
        &self,
        simd: S,
        (piece, words, at_cuts): (&Piece, &[u16], &[Messages<R>]),
        held: &mut Table<R>,
        tally: Option<&mut Tally<R>>,
    ) -> Option<f64> {
        let ends = self.ends(piece, at_cuts);
        let passed = self.pass(simd, words, ends, held)?;
        let first = R::of(ends.forward.load(simd) * passed.far.backward.load(simd));
        let last = match piece.cuts[1] {
            Some(_) => passed.far.forward,
            None => R::of(passed.far.forward.load(simd) * ends.backward.load(simd)),
        };
        let (opening, closing) = (first.sum(simd), last.sum(simd));
        if !(opening >= SAFE && closing >= SAFE && agree(simd, piece, &passed.far, at_cuts)) {
            return None;
        }
        if let Some(tally) = tally {
            self.count(simd, (words, piece.weight), held, tally)?;
            if piece.cuts[0].is_none() {
                let starts = tally.starts.load(simd);
                tally.starts = R::of(first.load(simd).mul_add(piece.weight / opening, starts));
            }
            for state in (0..K).filter(|_| piece.cuts[1].is_none()) {
                tally.posteriors.values_mut(state)[usize::from(piece.last)] +=
                    last.as_ref()[state] * (piece.weight / closing);
            }
        }
        Some(closing.ln() + passed.exponent as f64 * LN_2)
    }
}
