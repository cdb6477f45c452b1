//! How a model reads the times of its rows. The engine itself sees only steps and intervals.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};

/// The column of times, and what they are measured in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Time {
    /// Its place among the [`Schema::columns`](super::Schema::columns).
    pub column: usize,
    /// The spacing of the rows, if an absent step is a gap.
    pub step: Option<Span>,
    /// Whether the model's last column is the time since the row before, in `unit`s.
    pub continuous: bool,
    /// By default it is 1 for numbers, and a day for dates.
    pub unit: Option<Span>,
    /// Whether the times are a covariate too. Otherwise their column is not read.
    pub covariate: bool,
}

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// For times that are numbers.
    Number(f64),
    /// Whole days follow the clocks of a time zone.
    Nanoseconds(u64),
    /// Calendar months.
    Months(u64),
    /// Days from Monday to Friday.
    BusinessDays(u64),
}

impl Span {
    fn is_positive(self) -> bool {
        match self {
            Self::Number(size) => size > 0.0 && size.is_finite(),
            Self::Nanoseconds(size) | Self::Months(size) | Self::BusinessDays(size) => size > 0,
        }
    }
}

impl Time {
    pub(super) fn check(&self, columns: usize) -> Result<()> {
        ensure!(self.column < columns, "its times are not among its columns");
        let (used, unused) =
            if self.continuous { (self.unit, self.step) } else { (self.step, self.unit) };
        ensure!(
            unused.is_none() && used.is_none_or(Span::is_positive),
            "its step or its unit of time is not valid"
        );
        Ok(())
    }
}
