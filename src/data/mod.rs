//! Observations: sequences concatenated end to end, read in place a block at a time.

mod bounds;
mod column;
mod excerpt;
mod fence;
pub(crate) mod input;
pub(crate) mod lacking;
pub(crate) mod profile;
mod replaced;
pub(crate) mod rows;
pub(crate) mod support;
pub(crate) mod terms;
pub(crate) mod transposed;

use std::ops::Range;

pub use column::Column;
pub use excerpt::Excerpt;
use ndarray::{ArrayView1, ArrayView2};

use self::bounds::Bounds;
use crate::error::{Error, Result, ensure, invalid};

/// The heaviest weight of a sequence, which keeps weighted sums in range.
const MAX_WEIGHT: f64 = 1e12;

/// Borrowed observations. Rows are time, and NaN is a missing value.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    columns: Vec<Column<'a>>,
    /// The same values, if they are one row-major matrix.
    row_major: Option<Column<'a>>,
    bounds: Bounds,
    longest: usize,
    weights: Option<Vec<f64>>,
    /// The first rows of the sequences that began before this data, in order.
    continued: Vec<usize>,
}

impl<'a> Data<'a> {
    /// One sequence from a matrix in any memory order.
    pub fn new<T>(rows: ArrayView2<'a, T>) -> Result<Self>
    where
        Column<'a>: From<ArrayView1<'a, T>>,
    {
        let data = Self::from_columns(Column::split(rows).collect())?;
        let row_major = rows.to_slice().map(|values| Column::from(ArrayView1::from(values)));
        Ok(Self { row_major, ..data })
    }

    /// One sequence from columns that may differ in type.
    pub fn from_columns(columns: Vec<Column<'a>>) -> Result<Self> {
        let rows = columns.first().map_or(0, Column::len);
        ensure!(rows > 0, "X is empty: pass at least one row and one column");
        ensure!(columns.iter().all(|c| c.len() == rows), "the columns of X differ in length");
        let row_major = (columns.len() == 1).then(|| columns[0].clone());
        let bounds = Bounds::new(vec![0, rows]);
        Ok(Self { columns, row_major, bounds, longest: rows, weights: None, continued: Vec::new() })
    }

    /// Splits the rows into consecutive sequences, and drops any weights.
    pub fn with_lengths(self, lengths: &[usize]) -> Result<Self> {
        if let Some(empty) = lengths.iter().position(|&length| length == 0) {
            return Err(invalid!("sequence {empty} is empty: leave it out of X and lengths"));
        }
        let mut total = 0usize;
        let mut bounds = vec![0];
        bounds.extend(lengths.iter().map(|&length| {
            total = total.saturating_add(length);
            total
        }));
        let rows = self.rows();
        ensure!(total == rows, "lengths add up to {total} but X has {rows} rows: make them match");
        let longest = lengths.iter().copied().max().unwrap_or(0);
        Ok(Self { bounds: Bounds::new(bounds), longest, weights: None, ..self })
    }

    /// Counts each sequence this many times in a fit and in a total score.
    pub fn with_weights(self, weights: &[f64]) -> Result<Self> {
        let (given, sequences) = (weights.len(), self.sequences());
        ensure!(
            given == sequences,
            "sample_weight has {given} values for {sequences} sequences: pass one per sequence"
        );
        if let Some(bad) = weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
            let found = weights[bad];
            return Err(invalid!("sample_weight[{bad}] is {found:?}: use 0 to {MAX_WEIGHT:e}"));
        }
        Ok(Self { weights: Some(weights.to_vec()), ..self })
    }

    /// Says which sequences go on from earlier rows, so that no model of the start reads them.
    pub(crate) fn continuing(self, goes_on: impl Fn(usize) -> bool) -> Self {
        let sequences = (0..self.sequences()).filter(|&sequence| goes_on(sequence));
        Self { continued: sequences.map(|sequence| self.bounds()[sequence]).collect(), ..self }
    }

    /// Whether the sequence at this bound began before it.
    pub(crate) fn is_continued(&self, bound: usize) -> bool {
        self.continued.binary_search(&bound).is_ok()
    }

    /// The number of rows in all sequences.
    #[inline]
    pub fn rows(&self) -> usize {
        self.bounds()[self.sequences()]
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The number of sequences.
    pub fn sequences(&self) -> usize {
        self.bounds().len() - 1
    }

    /// The number of rows in each sequence.
    pub fn lengths(&self) -> Vec<usize> {
        self.bounds().windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    pub(crate) fn longest(&self) -> usize {
        self.longest
    }

    pub(crate) fn column(&self, column: usize) -> &Column<'a> {
        &self.columns[column]
    }

    pub(crate) fn row_major(&self) -> Option<&Column<'a>> {
        self.row_major.as_ref()
    }

    /// The first row of each sequence, then the number of rows.
    #[inline]
    pub(crate) fn bounds(&self) -> &[usize] {
        &self.bounds.rows
    }

    pub(crate) fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub(crate) fn sequence(&self, sequence: usize) -> Range<usize> {
        self.bounds()[sequence]..self.bounds()[sequence + 1]
    }

    /// The sequence that holds a row of the concatenation.
    pub(crate) fn sequence_of(&self, row: usize) -> usize {
        self.bounds.count_before(row + 1) - 1
    }

    /// Whether a sequence starts at this row, or the concatenation ends there.
    pub(crate) fn is_bound(&self, row: usize) -> bool {
        self.bounds().get(self.bounds.count_before(row)) == Some(&row)
    }

    /// The bounds among `rows`, which may reach beyond the concatenation.
    #[inline]
    pub(crate) fn bounds_in(&self, rows: Range<isize>) -> impl Iterator<Item = isize> {
        let first = self.bounds.count_before(rows.start.max(0) as usize);
        self.bounds()[first..]
            .iter()
            .map(|&bound| bound as isize)
            .take_while(move |&b| b < rows.end)
    }

    /// Each sequence that overlaps `rows`, with the overlap.
    pub(crate) fn overlaps(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        (self.sequence_of(rows.start)..self.sequences())
            .map(move |at| {
                (at, self.bounds()[at].max(rows.start)..self.bounds()[at + 1].min(rows.end))
            })
            .take_while(|(_, overlap)| !overlap.is_empty())
    }

    pub(crate) fn impossible_at(&self, row: usize) -> Error {
        let sequence = self.sequence_of(row);
        Error::Impossible { sequence, row: row - self.bounds()[sequence] }
    }
}
