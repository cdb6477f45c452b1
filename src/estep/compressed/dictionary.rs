//! The runs of symbols that are common in some data. Each is an *n-gram*.

/// Longer n-grams would save little more, and their probabilities could underflow.
const LONGEST_NGRAM: u8 = 24;

/// The n-grams between rescalings.
pub(super) const LINE: usize = 8;

pub(super) type Line = [u16; LINE];

/// The first n-grams are the symbols. Each later one is an earlier n-gram and one more symbol, but
/// for the last, which is blank and fills up a line.
pub(super) struct Dictionary {
    symbols: usize,
    /// The n-gram and the symbol of each later n-gram.
    parts: Vec<(u16, u16)>,
    /// For each n-gram and symbol: the n-gram that they make, or else the symbol.
    next: Vec<u16>,
}

impl Dictionary {
    /// Reads a `sample`, and adds each n-gram that it misses `patience` times, up to the `most`.
    pub fn learn(sample: &[u16], symbols: usize, most: usize, patience: u8) -> Self {
        let row: Vec<u16> = (0..symbols as u16).collect();
        let (mut next, mut parts) = (row.repeat(symbols), Vec::new());
        let (mut misses, mut lengths) = (vec![0u8; next.len()], vec![1; symbols]);
        let mut ngram = sample.first().copied().unwrap_or(0);
        for &symbol in sample.iter().skip(1) {
            let (shorter, at) = (ngram, usize::from(ngram) * symbols + usize::from(symbol));
            ngram = next[at];
            if ngram != symbol || lengths[usize::from(shorter)] == LONGEST_NGRAM {
                continue;
            }
            if lengths.len() == most {
                break;
            }
            misses[at] += 1;
            if misses[at] == patience {
                next[at] = lengths.len() as u16;
                lengths.push(lengths[usize::from(shorter)] + 1);
                parts.push((shorter, symbol));
                next.extend(&row);
                misses.resize(next.len(), 0);
            }
        }
        Self { symbols, parts, next }
    }

    pub fn len(&self) -> usize {
        self.blank() + 1
    }

    pub fn blank(&self) -> usize {
        self.symbols + self.parts.len()
    }

    /// Each n-gram beyond the symbols, with the earlier n-gram and the symbol that it is made of.
    #[inline(always)]
    pub fn compounds(&self) -> impl DoubleEndedIterator<Item = [usize; 3]> {
        let numbered = self.parts.iter().enumerate();
        numbered.map(|(at, &(ngram, symbol))| [self.symbols + at, ngram.into(), symbol.into()])
    }

    /// Appends `symbols` as whole lines of n-grams, each n-gram as long as it can be.
    pub fn parse(&self, symbols: &[u16], ngrams: &mut Vec<u16>) {
        let Some((&first, rest)) = symbols.split_first() else { return };
        let mut at = ngrams.len();
        ngrams.resize(at + symbols.len(), first);
        let mut ngram = first;
        // Without a branch, since where an n-gram ends cannot be foreseen.
        for &symbol in rest {
            ngram = self.next[usize::from(ngram) * self.symbols + usize::from(symbol)];
            at += usize::from(ngram == symbol);
            ngrams[at] = ngram;
        }
        ngrams.truncate(at + 1);
        ngrams.resize(ngrams.len().next_multiple_of(LINE), self.blank() as u16);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn ngrams_spell_what_was_parsed(
            symbols in prop::collection::vec(0..3u16, 0..500),
            most in 3..60usize,
        ) {
            let dictionary = Dictionary::learn(&symbols[..symbols.len() / 2], 3, most, 1);
            let mut spellings: Vec<Vec<u16>> = (0..3).map(|symbol| vec![symbol]).collect();
            for [_, ngram, symbol] in dictionary.compounds() {
                spellings.push([&spellings[ngram][..], &spellings[symbol]].concat());
            }
            spellings.push(Vec::new());
            let mut ngrams = Vec::new();
            dictionary.parse(&symbols, &mut ngrams);
            let spelled = ngrams.iter().flat_map(|&ngram| spellings[usize::from(ngram)].clone());
            prop_assert_eq!(spelled.collect::<Vec<_>>(), symbols);
            prop_assert!(dictionary.blank() <= most);
        }
    }
}
