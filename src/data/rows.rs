//! Loads and checks the block of rows that a model is about to work on.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::Data;
use super::column::{Column, integers_to_floats};
use super::support::Support;
use crate::error::{Error, Result, ensure};
use crate::math::lanes::*;
use crate::math::panel::Panel;
use crate::runtime::Runtime;

/// One column that a model reads, shifted in time within its sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Input {
    pub column: usize,
    /// How many rows earlier to read. A transition reads one row later, which is -1.
    pub lag: isize,
    pub support: Support,
}

impl Input {
    pub fn new(column: usize, support: Support) -> Self {
        Self { column, lag: 0, support }
    }

    /// What stands for a row off the tape, or shifted out of its sequence. Where a missing value is
    /// not allowed, such a row is never used.
    fn absent(&self) -> f64 {
        if self.support.optional { f64::NAN } else { 0.0 }
    }

    /// Fills `out` from row `first` on.
    pub fn read(&self, data: &Data, first: isize, out: &mut [f64]) {
        let known = overlap(self.lag..data.rows() as isize + self.lag, first, out.len());
        out[..known.start].fill(self.absent());
        out[known.end..].fill(self.absent());
        if !known.is_empty() {
            let from = first + known.start as isize - self.lag;
            data.column(self.column).read(from as usize, &mut out[known]);
        }
        self.shifted_out(data, first, out.len(), |rows| out[rows].fill(self.absent()));
    }

    /// Visits those of `len` rows from `first` on that the lag takes out of their sequence.
    #[inline]
    fn shifted_out(&self, data: &Data, first: isize, len: usize, visit: impl FnMut(Range<usize>)) {
        let lag = self.lag;
        if lag != 0 {
            let bounds = data.bounds_in(first - lag.abs()..first + len as isize + lag.abs());
            let rows = bounds.map(|bound| bound + lag.min(0)..bound + lag.max(0));
            rows.map(|rows| overlap(rows, first, len)).for_each(visit);
        }
    }
}

/// Which of `len` rows from `first` on are among `rows`.
#[inline]
fn overlap(rows: Range<isize>, first: isize, len: usize) -> Range<usize> {
    let place = |row: isize| (row - first).clamp(0, len as isize) as usize;
    place(rows.start)..place(rows.end)
}

/// Everything that a model reads from the data.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    pub list: Vec<Input>,
    /// The number of columns that the data must have.
    pub width: usize,
    /// Column names for messages, if there are any.
    pub names: Vec<String>,
}

impl Inputs {
    pub fn check_width(&self, data: &Data) -> Result<()> {
        let (found, width) = (data.width(), self.width);
        ensure!(
            found == width,
            "X has {found} columns but the model reads {width}: pass rows as time and columns as features"
        );
        Ok(())
    }

    /// Whether the list is whole rows of the data, each at one lag.
    fn is_whole_rows(&self) -> bool {
        self.list.chunks(self.width).all(|row| {
            let columns = row.iter().map(|input| (input.column, input.lag));
            columns.eq((0..self.width).map(|column| (column, row[0].lag)))
        })
    }

    /// The most rows that any input looks back.
    pub fn longest_lag(&self) -> usize {
        self.list.iter().map(|input| input.lag.max(0) as usize).max().unwrap_or(0)
    }

    /// Loads `rows` of the tape a block at a time, for work that needs no recursion.
    pub fn for_each_block(
        &self,
        data: &Data,
        rows: Range<usize>,
        runtime: &Runtime,
        mut visit: impl FnMut(Range<usize>, &Loaded),
    ) -> Result<()> {
        const BLOCK: usize = 63 * LANES;
        let mut loaded = Loaded::default();
        for first in rows.clone().step_by(BLOCK) {
            runtime.check()?;
            let block = first..rows.end.min(first + BLOCK);
            loaded.load(
                runtime.level(),
                self,
                data,
                &[first as isize],
                block.len().div_ceil(LANES),
            )?;
            visit(block, &loaded);
        }
        Ok(())
    }

    pub fn name(&self, column: usize) -> String {
        self.names.get(column).map_or_else(|| column.to_string(), |name| format!("'{name}'"))
    }

    /// The error for the first value on the tape that `input` does not allow.
    #[cold]
    fn first_fault(&self, input: &Input, data: &Data) -> Error {
        let mut values = [0.0; 512];
        for first in (0..data.rows()).step_by(values.len()) {
            input.read(data, first as isize, &mut values);
            if let Some(at) = values.iter().position(|&value| !input.support.allows(value)) {
                let row = (first + at).saturating_add_signed(-input.lag);
                let sequence = data.sequence_of(row);
                return Error::Value {
                    sequence,
                    row: row - data.bounds()[sequence],
                    column: self.name(input.column),
                    value: values[at],
                    remedy: input.support.remedy(values[at]),
                };
            }
        }
        Error::Invalid("X changed while it was being read".into())
    }
}

/// The inputs of some runs of consecutive rows, each `chunks` long, placed end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loaded {
    panel: Panel,
    gaps: Vec<bool>,
    tape_rows: usize,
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
        self.check(level, inputs, data)
    }

    /// Like [`Self::load`] for eight runs, but each chunk holds one step of all of them.
    pub fn load_abreast(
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
        let is_on_tape = |&first: &isize| first >= lag && first as usize + steps < data.rows();
        if let Some(matrix) = data.row_major()
            && firsts.iter().all(is_on_tape)
            && inputs.is_whole_rows()
        {
            let width = inputs.width;
            for (row, out) in inputs.list.chunks(width).zip(out.chunks_mut(width * steps)) {
                let places = firsts.map(|first| (first - row[0].lag) as usize * width);
                read_abreast(level, (matrix, places), steps, spare, out);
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
        self.check(level, inputs, data)
    }

    fn check(&mut self, level: Level, inputs: &Inputs, data: &Data) -> Result<()> {
        self.gaps.clear();
        self.tape_rows = data.rows();
        dispatch!(level, |simd| {
            for (index, input) in inputs.list.iter().enumerate() {
                let Some(gaps) = input.support.scan(simd, self.panel.column(index)) else {
                    return Err(inputs.first_fault(input, data));
                };
                self.gaps.push(gaps);
            }
            Ok(())
        })
    }

    /// Rows picked from anywhere on the tape.
    pub fn pick(inputs: &Inputs, data: &Data, rows: &[usize]) -> Self {
        Self::from_fn(inputs.list.len(), rows.len(), |input, at| {
            let mut value = [0.0];
            inputs.list[input].read(data, rows[at] as isize, &mut value);
            value[0]
        })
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
        Self { panel, gaps, tape_rows: rows }
    }

    /// The view of the inputs that belong to one part of the model.
    pub fn rows(&self, level: Level, inputs: Range<usize>) -> Rows<'_> {
        Rows {
            level,
            tape_rows: self.tape_rows,
            panel: &self.panel,
            first: inputs.start,
            gaps: &self.gaps[inputs],
        }
    }

    pub fn chunks(&self) -> usize {
        self.panel.chunks()
    }

    /// Copies one row's inputs.
    pub fn copy_row(&self, row: usize, out: &mut [f64]) {
        for (input, out) in out.iter_mut().enumerate() {
            *out = self.panel.values(input)[row];
        }
    }

    pub fn bytes(&self) -> usize {
        self.panel.bytes()
    }
}

/// Transposes eight runs of a row-major matrix, which start at these places in it, into columns
/// that are `steps` long.
fn read_abreast(
    level: Level,
    (matrix, places): (&Column, [usize; LANES]),
    steps: usize,
    spare: &mut Panel,
    out: &mut [Lanes],
) {
    let len = out.len();
    let (values, places) = match matrix.raw() {
        Some(values) => (values, places),
        None => {
            spare.reshape(1, len);
            let runs = spare.values_mut(0).chunks_exact_mut(len).zip(places);
            runs.for_each(|(run, place)| matrix.read(place, run));
            (spare.values(0), per_lane(|lane| lane * len))
        }
    };
    dispatch!(level, |simd| {
        let runs = per_lane(|lane| &values[places[lane]..].as_chunks().0[..len / 2]);
        let (width, mut pair) = (len / steps, 0);
        // Two steps are `width` pairs of values. An odd width has one pair that straddles them.
        for step in (0..steps).step_by(2) {
            let mut place = step;
            for at in 0..width {
                let [first, second] = unzip(simd, per_lane(|lane| &runs[lane][pair]));
                out[place] = first;
                place = if 2 * at + 1 == width { step + 1 } else { place + steps };
                out[place] = second;
                place = if 2 * at + 2 == width { step + 1 } else { place + steps };
                pair += 1;
            }
        }
        if matches!(matrix, Column::I64(_)) && matrix.raw().is_some() {
            integers_to_floats(bytemuck::cast_slice_mut(out));
        }
    });
}

/// Where the next block's rows lie, if they are read in place. Asked for all at once they would
/// hold up the processor, so the recursion asks for a share at each step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Upcoming<'a> {
    values: &'a [f64],
    places: [usize; LANES],
    width: usize,
}

impl<'a> Upcoming<'a> {
    pub fn new(data: &Data<'a>, firsts: [usize; LANES]) -> Self {
        let Some(values) = data.row_major().and_then(Column::raw) else {
            return Self::default();
        };
        Self { values, places: firsts.map(|first| first * data.width()), width: data.width() }
    }

    /// Eight steps of a lane are `width` lines of the cache, which are shared out among those steps.
    #[inline(always)]
    pub fn fetch(&self, step: usize) {
        let mut line = step % LANES;
        while line < self.width {
            let offset = (step / LANES * self.width + line) * LANES;
            self.places.iter().for_each(|place| prefetch_index(self.values, place + offset));
            line += LANES;
        }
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
    pub tape_rows: usize,
    panel: &'a Panel,
    first: usize,
    gaps: &'a [bool],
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

    #[inline]
    pub fn has_gaps(&self, input: usize) -> bool {
        self.gaps[input]
    }

    /// The rows of a chunk in which something is observed: any of the first `outputs` inputs,
    /// and all of the rest, on which those depend.
    #[inline(always)]
    pub fn observed<S: Simd>(&self, simd: S, outputs: usize, chunk: usize) -> Mask<S> {
        let mut observed = Mask::splat(simd, false);
        for input in 0..self.width() {
            let known = present(self.column(input)[chunk].load(simd));
            observed = if input < outputs { observed | known } else { observed & known };
        }
        observed
    }
}
