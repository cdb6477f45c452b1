//! Loads and checks the block of rows that a model is about to work on.

use std::ops::Range;

use super::Data;
use super::input::Inputs;
use super::lacking::Lacking;
use super::transposed::{read_delayed, read_transposed};
use crate::error::Result;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// The inputs of some runs of consecutive rows, each `chunks` long, placed end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loaded {
    panel: Panel,
    gaps: Vec<bool>,
    total_rows: usize,
    /// For each regression that has such rows.
    lacking: Vec<Lacking>,
}

impl Loaded {
    pub fn load(
        &mut self,
        level: Level,
        inputs: &Inputs,
        data: &Data,
        firsts: &[isize],
        chunks: usize,
    ) -> Result<()> {
        read_runs(inputs, data, firsts, chunks, &mut self.panel);
        self.check(level, inputs, data)?;
        let len = chunks * LANES;
        self.find_lacking(level, inputs, data, |at| firsts[at / len] + (at % len) as isize);
        Ok(())
    }

    /// Like [`Self::load`] for eight runs, but each chunk holds one step of all of them.
    pub fn load_transposed(
        &mut self,
        level: Level,
        inputs: &Inputs,
        data: &Data,
        firsts: [isize; LANES],
        steps: usize,
        spare: &mut Panel,
    ) -> Result<()> {
        self.panel.reshape(inputs.list.len(), steps);
        let out = self.panel.all_mut();
        let lag = inputs.longest_lag() as isize;
        let is_inside = |&first: &isize| first >= lag && first as usize + steps < data.rows();
        if let Some(matrix) = data.row_major()
            && firsts.iter().all(is_inside)
            && inputs.is_whole_rows()
        {
            let width = inputs.width;
            for (at, row) in inputs.list.chunks(width).enumerate() {
                let (earlier, out) =
                    out[..(at + 1) * width * steps].split_at_mut(at * width * steps);
                let places = firsts.map(|first| (first - row[0].lag) as usize * width);
                match inputs.list[..at * width].last() {
                    Some(last) if last.lag >= 0 && last.lag + 1 == row[0].lag => read_delayed(
                        (matrix, places),
                        &earlier[earlier.len() - out.len()..],
                        steps,
                        out,
                    ),
                    _ => read_transposed(level, (matrix, places), steps, spare, out),
                }
                for (lane, &first) in firsts.iter().enumerate() {
                    row[0].shifted_out(data, first, steps, |rows| {
                        for (input, out) in row.iter().zip(out.chunks_exact_mut(steps)) {
                            out[rows.clone()]
                                .iter_mut()
                                .for_each(|out| out.0[lane] = input.absent());
                        }
                    });
                }
            }
        } else {
            let chunks = steps / LANES;
            read_runs(inputs, data, &firsts, chunks, spare);
            dispatch!(level, |simd| {
                for (runs, out) in spare.all().chunks_exact(steps).zip(out.chunks_exact_mut(steps))
                {
                    for (chunk, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                        *out = transpose_strided(simd, runs, chunk, chunks);
                    }
                }
            });
        }
        self.check(level, inputs, data)?;
        self.find_lacking(level, inputs, data, |at| firsts[at % LANES] + (at / LANES) as isize);
        Ok(())
    }

    /// `row_at` gives the row of the concatenation at a place in the block.
    #[inline]
    fn find_lacking(
        &mut self,
        level: Level,
        inputs: &Inputs,
        data: &Data,
        row_at: impl Fn(usize) -> isize,
    ) {
        self.lacking.clear();
        for regression in &inputs.regressions {
            let block = (&mut self.panel, &self.gaps[..]);
            let found = Lacking::find(level, (regression, data), block, |at| row_at(at) as usize);
            self.lacking.extend((!found.places.is_empty()).then_some(found));
        }
    }

    fn check(&mut self, level: Level, inputs: &Inputs, data: &Data) -> Result<()> {
        self.gaps.clear();
        self.total_rows = data.rows();
        dispatch!(level, |simd| {
            for (index, input) in inputs.list.iter().enumerate() {
                let Some(gaps) = input.support.scan(simd, self.panel.column(index)) else {
                    return Err(inputs.first_fault(input, data));
                };
                self.gaps.push(gaps);
            }
            for &(input, least, most) in &inputs.clamps {
                self.panel.values_mut(input).iter_mut().for_each(|x| *x = x.clamp(least, most));
            }
            Ok(())
        })
    }

    /// Rows picked from anywhere in the data.
    pub fn pick(inputs: &Inputs, data: &Data, rows: &[usize]) -> Self {
        let mut picked = Self::from_fn(inputs.list.len(), rows.len(), |input, at| {
            let mut value = [0.0];
            inputs.list[input].read(data, rows[at] as isize, &mut value);
            value[0]
        });
        picked.find_lacking(Level::new(), inputs, data, |at| rows[at] as isize);
        picked
    }

    /// Rows with a `value` for each input and row, padded with missing ones to a whole chunk.
    pub fn from_fn(inputs: usize, rows: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut panel = Panel::zeros(inputs, rows.div_ceil(LANES));
        for input in 0..inputs {
            for (row, out) in panel.values_mut(input).iter_mut().enumerate() {
                *out = if row < rows { value(input, row) } else { f64::NAN };
            }
        }
        let gaps =
            (0..panel.columns()).map(|c| panel.values(c).iter().any(|v| v.is_nan())).collect();
        Self { panel, gaps, total_rows: rows, lacking: Vec::new() }
    }

    /// The view of the inputs that belong to one part of the model.
    pub fn rows(&self, level: Level, inputs: Range<usize>) -> Rows<'_> {
        Rows {
            level,
            total_rows: self.total_rows,
            panel: &self.panel,
            first: inputs.start,
            gaps: &self.gaps[inputs],
            lacking: &self.lacking,
        }
    }

    pub fn chunks(&self) -> usize {
        self.panel.chunks()
    }

    pub fn bytes(&self) -> usize {
        self.panel.bytes()
    }
}

fn read_runs(inputs: &Inputs, data: &Data, firsts: &[isize], chunks: usize, panel: &mut Panel) {
    panel.reshape(inputs.list.len(), firsts.len() * chunks);
    // One run at a time, so that the rows of a row-major matrix are still in the cache.
    for (run, &first) in firsts.iter().enumerate() {
        for (index, input) in inputs.list.iter().enumerate() {
            input.read(
                data,
                first,
                &mut panel.values_mut(index)[run * chunks * LANES..][..chunks * LANES],
            );
        }
    }
}

/// The checked inputs of one part of a model, for a bag of rows in no particular order.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub level: Level,
    /// How many rows there are in all, of which these are some.
    pub total_rows: usize,
    panel: &'a Panel,
    first: usize,
    gaps: &'a [bool],
    lacking: &'a [Lacking],
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn width(&self) -> usize {
        self.gaps.len()
    }

    #[inline]
    pub fn chunks(&self) -> usize {
        self.panel.chunks()
    }

    #[inline]
    pub fn column(&self, input: usize) -> &'a [Lanes] {
        self.panel.column(self.first + input)
    }

    /// The columns end to end.
    #[inline]
    pub fn all(&self) -> &'a [Lanes] {
        &self.panel.all()[self.first * self.chunks()..]
    }

    pub fn values(&self, input: usize) -> &'a [f64] {
        self.panel.values(self.first + input)
    }

    /// The blanks in a regression's lead-in do not count, as a regressor is missing there too.
    #[inline]
    pub fn has_gaps(&self, input: usize) -> bool {
        self.gaps[input]
    }

    /// The rows in which this part emits something and lacks a regressor, if there are any.
    #[inline]
    pub fn lacking(&self) -> Option<&'a Lacking> {
        self.lacking.iter().find(|lacking| lacking.first == self.first)
    }

    /// The inputs of one row, followed by the further lags if it lacks a regressor.
    pub fn row(&self, place: usize, out: &mut Vec<f64>) {
        out.clear();
        match self.lacking().map(|lacking| (lacking, lacking.places.binary_search(&place))) {
            Some((lacking, Ok(index))) => out.extend(lacking.row(index)),
            _ => out.extend((0..self.width()).map(|input| self.values(input)[place])),
        }
    }

    /// The rows of a chunk in which something is observed: any of the first `outputs` inputs,
    /// and unless gaps in them are `bridged` all of the rest, on which those depend.
    #[inline(always)]
    pub fn observed<S: Simd>(
        &self,
        simd: S,
        (outputs, bridged): (usize, bool),
        chunk: usize,
    ) -> Mask<S> {
        let mut observed = Mask::splat(simd, false);
        for input in 0..if bridged { outputs } else { self.width() } {
            let known = present(self.column(input)[chunk].load(simd));
            observed = if input < outputs { observed | known } else { observed & known };
        }
        observed
    }
}
