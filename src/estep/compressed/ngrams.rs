//! The matrix of each n-gram under one model, and the counts of n-grams as counts of rows and
//! transitions.
//!
//! An n-gram's matrix holds the probability of emitting it and then moving into each state, from
//! each state. A *gradient* is that of the log-likelihood in such a matrix.
//!
//! ```text
//! M[s][i][j] = b[s][i] · a[i][j]    for a symbol s
//! M[w s]     = M[w] M[s]            for an n-gram w followed by s
//! G[w]       = ∂ ln p(x) / ∂ M[w]
//! ```

use super::Compressed;
use crate::model::Model;
use crate::simd::elementary::exp_all;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::row::{Row, add, from_fn, identity, product};
use crate::simd::spare::{Pooled, Spare};

pub(super) struct Ngrams<'a, R, const K: usize> {
    pub level: Level,
    pub compressed: &'a Compressed,
    pub start: R,
    model: &'a Model,
    /// By state: the probability of each symbol.
    densities: Spare,
    /// Each n-gram's matrix, and then each one's transpose.
    table: Pooled<R>,
}

impl<'a, R: Row, const K: usize> Ngrams<'a, R, K> {
    pub fn new(level: Level, compressed: &'a Compressed, model: &'a Model) -> Self {
        let (symbols, ngrams) = (&compressed.alphabet.rows, compressed.dictionary.len());
        let mut densities = Spare::new(K, symbols.chunks());
        let order = Order::by_column(K, symbols.chunks());
        if !model.write_plain(level, symbols, (densities.all_mut(), order)) {
            model.write_logs(level, symbols, densities.all_mut());
            // Probabilities of whole numbers are at most one, so they need no shift.
            exp_all(level, densities.all_mut());
        }
        let transmat = model.chain.weights_at(&[]);
        let transitions: [R; K] = from_fn(|from, to| transmat[from * K + to]);
        let reversed: [R; K] = from_fn(|to, from| transmat[from * K + to]);
        let mut table = Pooled::<R>::new(2 * K * ngrams);
        let (matrices, transposes) = table.as_chunks_mut::<K>().0.split_at_mut(ngrams);
        let blank = compressed.dictionary.blank();
        (matrices[blank], transposes[blank]) = (identity(), identity());
        dispatch!(level, |simd| {
            for symbol in 0..compressed.alphabet.len {
                let emitted = emitted::<R, K>(&densities, symbol);
                for state in 0..K {
                    matrices[symbol][state] =
                        transitions[state].scaled(simd, emitted.as_ref()[state]);
                    transposes[symbol][state] =
                        R::of(reversed[state].load(simd) * emitted.load(simd));
                }
            }
            for [ngram, shorter, symbol] in compressed.dictionary.compounds() {
                matrices[ngram] = product(simd, &matrices[shorter], &matrices[symbol]);
                transposes[ngram] = product(simd, &transposes[symbol], &transposes[shorter]);
            }
        });
        let start = R::from_values(model.chain.start.iter().copied());
        Self { level, compressed, start, model, densities, table }
    }

    /// Each n-gram's matrix, and each one's transpose.
    #[inline(always)]
    pub fn matrices(&self) -> (&[[R; K]], &[[R; K]]) {
        self.table.as_chunks().0.split_at(self.compressed.dictionary.len())
    }

    /// The probability of a symbol in each state.
    #[inline(always)]
    pub fn emitted(&self, symbol: u16) -> R {
        emitted::<R, K>(&self.densities, symbol.into())
    }

    /// The model's statistics, from a tally.
    pub fn statistics(
        &self,
        Tally { mut gradients, mut posteriors, starts }: Tally<R>,
    ) -> Vec<f64> {
        let (gradients, (matrices, transposes)) =
            (gradients.as_chunks_mut::<K>().0, self.matrices());
        let mut transitions = [R::zeroed(); K];
        dispatch!(self.level, |simd| {
            for [ngram, shorter, symbol] in self.compressed.dictionary.compounds().rev() {
                // The chain rule: G[w] += G[w s] M[s]ᵀ, and G[s] += M[w]ᵀ G[w s].
                let gradient = gradients[ngram];
                add(simd, &mut gradients[shorter], &product(simd, &gradient, &transposes[symbol]));
                add(simd, &mut gradients[symbol], &product(simd, &transposes[shorter], &gradient));
            }
            for symbol in 0..self.compressed.alphabet.len {
                for state in 0..K {
                    // The expected transitions i → j out of rows of symbol s are
                    // G[s][i][j] · M[s][i][j].
                    let counts =
                        gradients[symbol][state].load(simd) * matrices[symbol][state].load(simd);
                    transitions[state] = R::of(transitions[state].load(simd) + counts);
                    posteriors.values_mut(state)[symbol] += counts.reduce_sum();
                }
            }
        });
        let mut statistics = Vec::with_capacity(self.model.statistics_len());
        statistics.resize(self.model.structure.emission_statistics, 0.0);
        self.model.accumulate(
            self.level,
            &self.compressed.alphabet.rows,
            posteriors.all(),
            &mut statistics,
        );
        [starts].iter().chain(&transitions).for_each(|row| statistics.extend(&row.as_ref()[..K]));
        statistics
    }

    pub fn empty_tally(&self) -> Tally<R> {
        let gradients = Pooled::filled(R::zeroed(), K * self.compressed.dictionary.len());
        let mut posteriors = Spare::new(K, self.densities.chunks());
        posteriors.all_mut().fill(Lanes::ZERO);
        Tally { gradients, posteriors, starts: R::zeroed() }
    }
}

#[inline(always)]
fn emitted<R: Row, const K: usize>(densities: &Spare, symbol: usize) -> R {
    R::from_values((0..K).map(|state| densities.values(state)[symbol]))
}

/// What some segments add up to.
pub(super) struct Tally<R> {
    /// A matrix for each n-gram.
    pub gradients: Pooled<R>,
    /// By state: its weight on each symbol, which so far is that of the sequences' last rows.
    pub posteriors: Spare,
    pub starts: R,
}
