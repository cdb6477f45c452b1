//! The runs of letters that are common in some data. Each is a *word*.

/// Longer words would save little more, and their probabilities could underflow.
const LONGEST_WORD: u8 = 24;

/// The words between rescalings.
pub(super) const LINE: usize = 8;

pub(super) type Line = [u16; LINE];

/// The first words are the letters. Each later one is an earlier word and one more letter, but
/// for the last, which is blank and fills up a line.
pub(super) struct Dictionary {
    letters: usize,
    /// The word and the letter of each later word.
    parts: Vec<(u16, u16)>,
    /// For each word and letter: the word that they make, or else the letter.
    next: Vec<u16>,
}

impl Dictionary {
    /// Reads a `sample`, and adds each word that it misses `patience` times, up to the `most`.
    pub fn learn(sample: &[u16], letters: usize, most: usize, patience: u8) -> Self {
        let row: Vec<u16> = (0..letters as u16).collect();
        let (mut next, mut parts) = (row.repeat(letters), Vec::new());
        let (mut misses, mut lengths) = (vec![0u8; next.len()], vec![1; letters]);
        let mut word = sample.first().copied().unwrap_or(0);
        for &letter in sample.iter().skip(1) {
            let (shorter, at) = (word, usize::from(word) * letters + usize::from(letter));
            word = next[at];
            if word != letter || lengths[usize::from(shorter)] == LONGEST_WORD {
                continue;
            }
            if lengths.len() == most {
                break;
            }
            misses[at] += 1;
            if misses[at] == patience {
                next[at] = lengths.len() as u16;
                lengths.push(lengths[usize::from(shorter)] + 1);
                parts.push((shorter, letter));
                next.extend(&row);
                misses.resize(next.len(), 0);
            }
        }
        Self { letters, parts, next }
    }

    pub fn len(&self) -> usize {
        self.blank() + 1
    }

    pub fn blank(&self) -> usize {
        self.letters + self.parts.len()
    }

    /// Each word beyond the letters, with the earlier word and the letter that it is made of.
    #[inline(always)]
    pub fn compounds(&self) -> impl DoubleEndedIterator<Item = [usize; 3]> {
        let numbered = self.parts.iter().enumerate();
        numbered.map(|(at, &(word, letter))| [self.letters + at, word.into(), letter.into()])
    }

    /// Appends `letters` as whole lines of words, each word as long as it can be.
    pub fn parse(&self, letters: &[u16], words: &mut Vec<u16>) {
        let Some((&first, rest)) = letters.split_first() else { return };
        let mut at = words.len();
        words.resize(at + letters.len(), first);
        let mut word = first;
        // Without a branch, since where a word ends cannot be foreseen.
        for &letter in rest {
            word = self.next[usize::from(word) * self.letters + usize::from(letter)];
            at += usize::from(word == letter);
            words[at] = word;
        }
        words.truncate(at + 1);
        words.resize(words.len().next_multiple_of(LINE), self.blank() as u16);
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
        fn words_spell_what_was_parsed(
            letters in prop::collection::vec(0..3u16, 0..500),
            most in 3..60usize,
        ) {
            let dictionary = Dictionary::learn(&letters[..letters.len() / 2], 3, most, 1);
            let mut spellings: Vec<Vec<u16>> = (0..3).map(|letter| vec![letter]).collect();
            for [_, word, letter] in dictionary.compounds() {
                spellings.push([&spellings[word][..], &spellings[letter]].concat());
            }
            spellings.push(Vec::new());
            let mut words = Vec::new();
            dictionary.parse(&letters, &mut words);
            let spelled = words.iter().flat_map(|&word| spellings[usize::from(word)].clone());
            prop_assert_eq!(spelled.collect::<Vec<_>>(), letters);
            prop_assert!(dictionary.blank() <= most);
        }
    }
}
