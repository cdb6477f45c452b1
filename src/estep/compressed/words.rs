//! The matrix of each word under one model, and the counts of words as counts of rows and moves.
//!
//! A word's matrix holds the probability of emitting it and then moving into each state, from each
//! state. A *gradient* is that of the log-likelihood in such a matrix.

use super::Compressed;
use crate::math::elementary::exp_all;
use crate::math::grid::Order;
use crate::math::lanes::*;
use crate::math::row::{Row, add, from_fn, identity, product};
use crate::math::spare::{Pooled, Spare};
use crate::model::Model;

pub(super) struct Words<'a, R, const K: usize> {
    pub level: Level,
    pub text: &'a Compressed,
    pub start: R,
    model: &'a Model,
    /// By state: the probability of each letter.
    densities: Spare,
    /// Each word's matrix, and then each one's transpose.
    table: Pooled<R>,
}

impl<'a, R: Row, const K: usize> Words<'a, R, K> {
    pub fn new(level: Level, text: &'a Compressed, model: &'a Model) -> Self {
        let (letters, words) = (&text.alphabet.rows, text.dictionary.len());
        let mut densities = Spare::new(K, letters.chunks());
        let order = Order::by_column(K, letters.chunks());
        if !model.write_plain(level, letters, (densities.all_mut(), order)) {
            model.write_logs(level, letters, densities.all_mut());
            // Probabilities of whole numbers are at most one, so they need no shift.
            exp_all(level, densities.all_mut());
        }
        let transmat = model.chain.weights_at(&[]);
        let moves: [R; K] = from_fn(|from, to| transmat[from * K + to]);
        let reversed: [R; K] = from_fn(|to, from| transmat[from * K + to]);
        let mut table = Pooled::<R>::new(2 * K * words);
        let (matrices, transposes) = table.as_chunks_mut::<K>().0.split_at_mut(words);
        let blank = text.dictionary.blank();
        (matrices[blank], transposes[blank]) = (identity(), identity());
        dispatch!(level, |simd| {
            for letter in 0..text.alphabet.len {
                let emitted = emitted::<R, K>(&densities, letter);
                for state in 0..K {
                    matrices[letter][state] = moves[state].scaled(simd, emitted.as_ref()[state]);
                    transposes[letter][state] =
                        R::of(reversed[state].load(simd) * emitted.load(simd));
                }
            }
            for [word, shorter, letter] in text.dictionary.compounds() {
                matrices[word] = product(simd, &matrices[shorter], &matrices[letter]);
                transposes[word] = product(simd, &transposes[letter], &transposes[shorter]);
            }
        });
        let start = R::from_values(model.chain.start.iter().copied());
        Self { level, text, start, model, densities, table }
    }

    /// Each word's matrix, and each one's transpose.
    #[inline(always)]
    pub fn matrices(&self) -> (&[[R; K]], &[[R; K]]) {
        self.table.as_chunks().0.split_at(self.text.dictionary.len())
    }

    /// The probability of a letter in each state.
    #[inline(always)]
    pub fn emitted(&self, letter: u16) -> R {
        emitted::<R, K>(&self.densities, letter.into())
    }

    /// The model's statistics, from a tally.
    pub fn statistics(
        &self,
        Tally { mut gradients, mut posteriors, starts }: Tally<R>,
    ) -> Vec<f64> {
        let (gradients, (matrices, transposes)) =
            (gradients.as_chunks_mut::<K>().0, self.matrices());
        let mut moves = [R::zeroed(); K];
        dispatch!(self.level, |simd| {
            for [word, shorter, letter] in self.text.dictionary.compounds().rev() {
                let gradient = gradients[word];
                add(simd, &mut gradients[shorter], &product(simd, &gradient, &transposes[letter]));
                add(simd, &mut gradients[letter], &product(simd, &transposes[shorter], &gradient));
            }
            for letter in 0..self.text.alphabet.len {
                for state in 0..K {
                    let counts =
                        gradients[letter][state].load(simd) * matrices[letter][state].load(simd);
                    moves[state] = R::of(moves[state].load(simd) + counts);
                    posteriors.values_mut(state)[letter] += counts.reduce_sum();
                }
            }
        });
        let mut statistics = Vec::with_capacity(self.model.statistics_len());
        statistics.resize(self.model.structure.emission_statistics, 0.0);
        self.model.accumulate(
            self.level,
            &self.text.alphabet.rows,
            posteriors.all(),
            &mut statistics,
        );
        [starts].iter().chain(&moves).for_each(|row| statistics.extend(&row.as_ref()[..K]));
        statistics
    }

    pub fn empty_tally(&self) -> Tally<R> {
        let gradients = Pooled::filled(R::zeroed(), K * self.text.dictionary.len());
        let mut posteriors = Spare::new(K, self.densities.chunks());
        posteriors.all_mut().fill(Lanes::ZERO);
        Tally { gradients, posteriors, starts: R::zeroed() }
    }
}

#[inline(always)]
fn emitted<R: Row, const K: usize>(densities: &Spare, letter: usize) -> R {
    R::from_values((0..K).map(|state| densities.values(state)[letter]))
}

/// What some pieces add up to.
pub(super) struct Tally<R> {
    /// A matrix for each word.
    pub gradients: Pooled<R>,
    /// By state: its weight on each letter, which so far is that of the sequences' last rows.
    pub posteriors: Spare,
    pub starts: R,
}
