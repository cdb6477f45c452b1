//! Starts for a model of symbols, from the counts of its short phrases.
//!
//! Fitted as weighted sequences, the distinct phrases cost far less than the data. Their likelihood
//! also has fewer optima, and its best are near those of chains that keep moving.

use std::ops::Range;

use super::Trainer;
use super::drive::Corpus;
use super::race::DISTINCT;
use super::starts::Starter;
use crate::data::Data;
use crate::data::rows::Input;
use crate::error::Result;
use crate::runtime::Runtime;

/// The most kinds of phrase to tell apart.
const MOST_KINDS: usize = 1 << 16;

/// Phrases are longer than pairs only while all the distinct ones have no more rows than this.
const FEW_ROWS: usize = 256;

const STEPS: usize = 20;

/// These starts draw from random streams that no other start reaches.
const FIRST_STREAM: usize = 1 << 20;

/// The share of its first values that a start keeps, since EM never leaves a zero.
const KEPT: f64 = 0.03;

/// The first place of each distinct phrase, and how often it is seen.
type Counted = (Vec<Range<usize>>, Vec<f64>);

impl Trainer {
    /// The best `count` distinct optima that twice as many starts reach on the phrases of `sample`.
    /// There are none unless its phrases repeat.
    pub(super) fn refined_on_phrases(
        &self,
        starter: &Starter,
        count: usize,
        sample: &Data,
        runtime: &Runtime,
    ) -> Result<Vec<Vec<f64>>> {
        let Some((places, counts)) = phrases(&self.structure.inputs.list, sample) else {
            return Ok(Vec::new());
        };
        let excerpt = sample.excerpt(&places)?;
        let data = excerpt.data(false)?.with_weights(&counts)?;
        let data = self.source(&data, runtime)?;
        let start = |index| starter.loose(self.options.seed, FIRST_STREAM + index);
        let mut runs = self.launch_all(0..2 * count, runtime, start)?;
        let firsts: Vec<_> = runs.iter().map(|run| run.candidate.values.clone()).collect();
        self.advance(&mut runs, STEPS, Corpus::Local(&data), None, runtime)?;
        self.thin(&mut runs, &mut Vec::new(), count, DISTINCT, Corpus::Local(&data), runtime)?;
        let refined = runs.iter().map(|run| {
            let pairs = run.current.model.values.iter().zip(&*firsts[run.index]);
            pairs.map(|(last, first)| last + KEPT * (first - last)).collect()
        });
        Ok(refined.collect())
    }
}

fn phrases(inputs: &[Input], data: &Data) -> Option<Counted> {
    let (mut codes, mut kinds) = (vec![0; data.rows()], 1usize);
    let mut values = vec![0.0; data.rows()];
    for input in inputs {
        // A missing value is one more symbol.
        let missing = input.support.high + 1.0;
        kinds = Some(kinds.saturating_mul(missing as usize + 1)).filter(|&all| all < MOST_KINDS)?;
        input.read(data, 0, &mut values);
        for (code, value) in codes.iter_mut().zip(&values) {
            *code = *code * (missing as usize + 1) + value.min(missing) as usize;
        }
    }
    let rows = |(places, _): &Counted| places.iter().map(Range::len).sum::<usize>();
    let lengths = (2..).take_while(|&length| kinds.pow(length) <= MOST_KINDS);
    let mut counted = lengths.map(|length| count(&codes, kinds, length, data));
    let pairs = counted.next().filter(|pairs| (1..=data.rows() / 2).contains(&rows(pairs)))?;
    let most = FEW_ROWS.min(data.rows() / 2);
    Some(counted.take_while(|longer| (1..=most).contains(&rows(longer))).last().unwrap_or(pairs))
}

fn count(codes: &[usize], kinds: usize, length: u32, data: &Data) -> Counted {
    let (mut seen, (mut places, mut counts)) = (vec![None; kinds.pow(length)], Counted::default());
    let heaviest = data.weights().map_or(1.0, |all| all.iter().copied().fold(1.0, f64::max));
    for sequence in 0..data.sequences() {
        let (rows, length) = (data.sequence(sequence), length as usize);
        let weight = data.weights().map_or(1.0, |weights| weights[sequence] / heaviest);
        for (first, phrase) in (rows.start..).zip(codes[rows].windows(length)) {
            let kind = phrase.iter().fold(0, |kind, code| kind * kinds + code);
            let at = *seen[kind].get_or_insert_with(|| {
                places.push(first..first + length);
                counts.push(0.0);
                counts.len() as u32 - 1
            });
            counts[at as usize] += weight;
        }
    }
    (places, counts)
}
