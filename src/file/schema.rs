//! Which columns of a table are read, and the symbols that their codes stand for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Time, Value};
use crate::error::{Result, ensure};
use crate::limits::MAX_SYMBOLS;

/// How the columns of a user's table become a model's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The model's columns, in order. After them it reads, for each that has [`Field::levels`], an
    /// indicator of each level but the first. In continuous time, the interval comes last. A model
    /// that reads nothing has one column all the same.
    pub columns: Vec<Field>,
    /// The number of columns in the table, apart from the `reserved`.
    pub width: usize,
    /// For a model that has seen no data: how many leading names are made up.
    pub unnamed: usize,
    /// For a model that has seen no data: whether a table may be wider than `width`.
    pub open_ended: bool,
    /// The positions in the training table of the columns that held groups or labels.
    pub reserved: Vec<usize>,
    /// The name of the column or index level that told the sequences apart.
    pub group_name: Option<String>,
    /// The position of that column in the training table.
    pub group_column: Option<usize>,
    /// The times of the rows, if the model reads any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// The name of the column of labels, if those are part of the data: for a model that emits
    /// nothing, or where they only mark entries to exact states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_name: Option<String>,
    /// The name of the column that said which sequences ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_name: Option<String>,
}

/// One column that is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name. Either every column has one or none does.
    pub name: Option<String>,
    /// Its place among the [`Schema::width`] columns, for a table without names.
    pub position: usize,
    /// For a categorical emission: the symbol that each code stands for.
    pub symbols: Option<Vec<Value>>,
    /// What becomes of any other symbol.
    pub unknown: Unknown,
    /// For a covariate that is a category: its levels.
    pub levels: Option<Vec<Value>>,
}

/// What becomes of a symbol that is not listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    /// It is an error.
    #[default]
    Raise,
    /// It is a missing value.
    Missing,
    /// It has the code after the last symbol's.
    Rare,
}

impl Field {
    /// The number of codes, if the column holds symbols.
    pub fn codes(&self) -> Option<usize> {
        Some(self.symbols.as_ref()?.len() + usize::from(self.unknown == Unknown::Rare))
    }
}

impl Schema {
    /// The number of columns that the model reads, with the indicators and any interval.
    pub(super) fn encoded_width(&self) -> usize {
        let levels = self.columns.iter().filter_map(|column| column.levels.as_ref());
        let indicators: usize = levels.map(|levels| levels.len().saturating_sub(1)).sum();
        let interval = self.time.as_ref().is_some_and(|time| time.continuous);
        (self.columns.len() + indicators + usize::from(interval)).max(1)
    }

    pub(super) fn check(&self) -> Result<()> {
        let count = self.columns.len();
        let positions: BTreeSet<_> = self.columns.iter().map(|column| column.position).collect();
        ensure!(
            positions.len() == count
                && positions.last().is_none_or(|&last| last < self.width)
                && self.width <= MAX_SYMBOLS,
            "the positions of its columns do not match its width"
        );
        let names: Vec<_> = self.columns.iter().filter_map(|column| column.name.as_ref()).collect();
        ensure!(
            (names.is_empty() || BTreeSet::from_iter(&names).len() == count)
                && self.unnamed <= names.len(),
            "the names of its columns are repeated or incomplete"
        );
        ensure!(
            self.columns.iter().all(|column| column.levels.as_ref().is_none_or(|l| !l.is_empty())),
            "a covariate has no levels"
        );
        let whole = self.width + self.reserved.len();
        ensure!(
            self.reserved.iter().chain(&self.group_column).all(|&at| at < whole),
            "its columns of groups or labels lie outside its width"
        );
        self.time.iter().try_for_each(|time| time.check(count))
    }
}
