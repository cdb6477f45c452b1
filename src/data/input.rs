//! The columns that a model reads, each at a lag.

use std::ops::Range;

use super::Data;
use super::lacking::Regressed;
use super::rows::Loaded;
use super::support::Support;
use crate::error::{Error, Result, ensure};
use crate::runtime::Runtime;
use crate::simd::lanes::LANES;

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

    /// Whether it drives the transition out of its own row, so that a last row's is never used.
    #[inline]
    pub fn opens(&self) -> bool {
        self.support == Support::OPENING
    }

    /// Whether it is of the start, and so is zero except in first rows.
    #[inline]
    pub fn is_initial(&self) -> bool {
        self.support == Support::INITIAL || self.support == Support::FIRST_ROW
    }

    /// How many rows before a row it is read, for that row's density or the transition into it.
    pub fn delay(&self) -> usize {
        if self.opens() { 1 } else { self.lag.max(0) as usize }
    }

    /// What stands for a row outside the data, or shifted out of its sequence. Where a missing
    /// value is not allowed, such a row is never used.
    pub(super) fn absent(&self) -> f64 {
        if self.support.optional { f64::NAN } else { 0.0 }
    }

    /// Fills `out` from row `first` on.
    pub fn read(&self, data: &Data, first: isize, out: &mut [f64]) {
        if self.is_initial() {
            out.fill(0.0);
            let rows = first..(first + out.len() as isize).min(data.rows() as isize);
            for row in data.bounds_in(rows).filter(|&row| !data.is_continued(row as usize)) {
                let value = || data.column(self.column).get(row as usize);
                out[(row - first) as usize] = self.in_first_row(value);
            }
            return;
        }
        let known = overlap(self.lag..data.rows() as isize + self.lag, first, out.len());
        out[..known.start].fill(self.absent());
        out[known.end..].fill(self.absent());
        if !known.is_empty() {
            let from = first + known.start as isize - self.lag;
            data.column(self.column).read(from as usize, &mut out[known]);
        }
        self.shifted_out(data, first, out.len(), |rows| out[rows].fill(self.absent()));
    }

    /// What an input of the start is in a first row, where its column has this `value`.
    pub fn in_first_row(&self, value: impl FnOnce() -> f64) -> f64 {
        if self.support == Support::FIRST_ROW { 1.0 } else { value() }
    }

    /// The value at a row of the sequence that begins at `start`, for a lag of zero or more.
    pub fn get(&self, data: &Data, start: usize, row: usize) -> f64 {
        let row = row.checked_sub(self.lag as usize).filter(|&row| row >= start);
        row.map_or(f64::NAN, |row| data.column(self.column).get(row))
    }

    /// Visits those of `len` rows from `first` on that the lag takes out of their sequence.
    #[inline]
    pub(super) fn shifted_out(
        &self,
        data: &Data,
        first: isize,
        len: usize,
        visit: impl FnMut(Range<usize>),
    ) {
        let lag = if self.opens() { -1 } else { self.lag };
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

/// What messages call a column.
pub(crate) fn column_name(names: &[String], column: usize) -> String {
    names.get(column).map_or_else(|| column.to_string(), |name| format!("'{name}'"))
}

/// Everything that a model reads from the data.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    pub list: Vec<Input>,
    /// The number of columns that the data must have.
    pub width: usize,
    /// Column names for messages, if there are any.
    pub names: Vec<String>,
    pub regressions: Vec<Regressed>,
    /// `(input, least, most)` for each input whose values are read as no further out than these.
    pub clamps: Vec<(usize, f64, f64)>,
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
    pub(super) fn is_whole_rows(&self) -> bool {
        self.list.chunks(self.width).all(|row| {
            let columns = row.iter().map(|input| (input.column, input.lag));
            columns.eq((0..self.width).map(|column| (column, row[0].lag)))
                && !row.iter().any(Input::is_initial)
        })
    }

    /// The most rows that any input looks back.
    pub fn longest_lag(&self) -> usize {
        self.list.iter().map(|input| input.lag.max(0) as usize).max().unwrap_or(0)
    }

    /// The most earlier rows that the score of a row depends on.
    pub fn reach(&self) -> usize {
        self.regressions.iter().map(|each| each.terms.reach()).max().unwrap_or(0)
    }

    /// Loads `rows` of the concatenation a block at a time, for work that needs no recursion.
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
        column_name(&self.names, column)
    }

    /// The error for the first value in the data that `input` does not allow.
    #[cold]
    pub(super) fn first_fault(&self, input: &Input, data: &Data) -> Error {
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
