//! Log-likelihoods: in total, by sequence and by row.

use ndarray::Array1;

use super::check_len;
use crate::data::Data;
use crate::data::rows::Loaded;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Score, Sweep};
use crate::limits::filled;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::semiring::Semiring;

struct BySequence;

impl Pass for BySequence {
    type Item = ();
    /// For each segment, its first sequence and its share of that and the following ones' scores.
    type Summary = Vec<(usize, Vec<f64>)>;
    const BACKWARD: bool = false;

    fn run<A: Semiring>(
        &self,
        sweep: &mut Sweep<A>,
        _: &mut [&mut [()]],
    ) -> Outcome<Self::Summary> {
        let (data, segments) = (sweep.job.data, sweep.segments());
        let mut shares: Self::Summary =
            segments.iter().map(|segment| (data.sequence_of(segment.start), Vec::new())).collect();
        sweep.score_rows(|step, scores| {
            for (lane, (segment, (first_sequence, sums))) in
                segments.iter().zip(&mut shares).enumerate()
            {
                let first = segment.start + step;
                for (sequence, rows) in
                    data.overlaps(first.min(segment.end)..segment.end.min(first + scores.len()))
                {
                    sums.resize(sequence + 1 - *first_sequence, 0.0);
                    let scores = &scores[rows.start - first..rows.end - first];
                    sums[sequence - *first_sequence] +=
                        scores.iter().map(|score| score.0[lane]).sum::<f64>();
                }
            }
        })?;
        Ok(shares)
    }
}

impl Model {
    /// The log-likelihood of all sequences. It is minus infinity if one is impossible.
    pub fn score(&self, data: &Data, runtime: &Runtime) -> Result<f64> {
        Ok(self.sweep(&Score, data, runtime, &mut [])?.scores[0])
    }

    /// The log-likelihood of each sequence, whatever its weight.
    pub fn score_sequences(&self, data: &Data, runtime: &Runtime) -> Result<Array1<f64>> {
        let mut scores = vec![0.0; data.sequences()];
        for (first, shares) in
            self.sweep(&BySequence, data, runtime, &mut [])?.summaries.iter().flatten()
        {
            crate::numeric::add_to(&mut scores[*first..], shares);
        }
        Ok(scores.into())
    }

    /// The log-likelihood of each row given the earlier ones. It is NaN where nothing is observed.
    pub fn score_rows(&self, data: &Data, runtime: &Runtime) -> Result<Array1<f64>> {
        let mut scores = filled(data.rows(), 1, 0.0)?;
        self.score_rows_into(data, runtime, &mut scores)?;
        Ok(scores.into())
    }

    /// [`Self::score_rows`] into the caller's memory.
    pub fn score_rows_into(&self, data: &Data, runtime: &Runtime, out: &mut [f64]) -> Result<()> {
        check_len(out, data, 1)?;
        self.sweep(&Score, data, runtime, out)?;
        if self.structure.ended.is_some() {
            return self.carry_unobserved(data, runtime, out);
        }
        runtime.map_rows(out, 1, 0.5 * data.width() as f64, |rows, out| {
            self.for_each_unobserved(data, rows.clone(), runtime, |row| {
                out[row - rows.start] = f64::NAN
            })
        })
    }

    /// With ends, lasting through an unobserved row has a chance. That goes to the sequence's next
    /// observed row, or else to its last row, so that the scores still add up to the whole.
    fn carry_unobserved(&self, data: &Data, runtime: &Runtime, scores: &mut [f64]) -> Result<()> {
        let is_missing = |column: usize, row: usize| {
            let mut value = [0.0];
            data.column(column).read(row, &mut value);
            value[0].is_nan()
        };
        self.for_each_unobserved(data, 0..data.rows(), runtime, |row| {
            let mut emitted = self.spec().emissions.iter().flat_map(|part| &part.columns);
            if !emitted.all(|&column| is_missing(column, row)) {
                // It is only context, and comparisons leave it out of every model's score.
                scores[row] = f64::NAN;
            } else if row + 1 < data.sequence(data.sequence_of(row)).end {
                scores[row + 1] += std::mem::replace(&mut scores[row], f64::NAN);
            }
        })
    }

    /// The number of rows in which something is observed.
    pub fn observed_rows(&self, data: &Data, runtime: &Runtime) -> Result<usize> {
        self.structure.inputs.check_width(data)?;
        let mut observed = data.rows();
        self.for_each_unobserved(data, 0..data.rows(), runtime, |_| observed -= 1)?;
        Ok(observed)
    }

    /// A bit for each row of a chunk in which something is observed.
    pub(crate) fn observed(&self, level: Level, loaded: &Loaded, chunk: usize) -> u8 {
        let bridges = |part| self.parts().nth(part).is_some_and(|(_, part)| part.bridges_gaps());
        self.structure.observed(level, (loaded, chunk), bridges)
    }

    fn for_each_unobserved(
        &self,
        data: &Data,
        rows: std::ops::Range<usize>,
        runtime: &Runtime,
        mut visit: impl FnMut(usize),
    ) -> Result<()> {
        self.structure.inputs.for_each_block(data, rows, runtime, |block, loaded| {
            for (chunk, first) in block.clone().step_by(LANES).enumerate() {
                let unobserved = set_bits(!self.observed(runtime.level(), loaded, chunk));
                unobserved
                    .map(|lane| first + lane)
                    .filter(|row| block.contains(row))
                    .for_each(&mut visit);
            }
        })
    }

    /// Fails with the first row that no path reaches, if there is one.
    pub(crate) fn check_possible(&self, data: &Data, runtime: &Runtime) -> Result<()> {
        let mut scores = filled(data.rows(), 1, 0.0)?;
        self.sweep(&Score, data, runtime, &mut scores)?;
        scores
            .iter()
            .position(|&score| score == f64::NEG_INFINITY)
            .map_or(Ok(()), |row| Err(data.impossible_at(row)))
    }
}
