//! An owned copy of some windows of the concatenation, for screening starts on.

use std::ops::Range;

use ndarray::{Array2, Axis, ShapeBuilder};

use super::Data;
use crate::error::{Result, ensure, invalid};

impl Data<'_> {
    /// Copies windows of the concatenation. Each sequence that a window overlaps gives one part.
    pub fn excerpt(&self, windows: &[Range<usize>]) -> Result<Excerpt> {
        ensure!(
            windows.iter().all(|window| window.start < window.end && window.end <= self.rows()),
            "a window is outside X"
        );
        let parts: Vec<_> =
            windows.iter().flat_map(|window| self.overlaps(window.clone())).collect();
        let lengths: Vec<usize> = parts.iter().map(|(_, rows)| rows.len()).collect();
        let mut values = Array2::zeros((lengths.iter().sum(), self.width()).f());
        for (column, mut out) in self.columns.iter().zip(values.axis_iter_mut(Axis(1))) {
            let mut rest = out.as_slice_mut().unwrap_or_default();
            for window in windows {
                column.read(window.start, rest.split_off_mut(..window.len()).unwrap_or_default());
            }
        }
        let weights = self.weights().map(|all| parts.iter().map(|part| all[part.0]).collect());
        let continues =
            (0..parts.len()).map(|at| at > 0 && parts[at].0 == parts[at - 1].0).collect();
        Ok(Excerpt { values, lengths, continues, weights })
    }
}

/// An owned copy of some rows.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Excerpt {
    values: Array2<f64>,
    lengths: Vec<usize>,
    /// Whether each part is from the same sequence as the one before it.
    continues: Vec<bool>,
    weights: Option<Vec<f64>>,
}

impl Excerpt {
    /// Places excerpts end to end.
    pub fn joined(parts: &[Self]) -> Result<Self> {
        let views: Vec<_> = parts.iter().map(|part| part.values.view()).collect();
        let values = ndarray::concatenate(Axis(0), &views)
            .map_err(|_| invalid!("the partitions differ in width"))?;
        let weights: Option<Vec<_>> = parts.iter().map(|part| part.weights.clone()).collect();
        let lengths = parts.iter().flat_map(|part| part.lengths.clone()).collect();
        let continues = parts.iter().flat_map(|part| part.continues.clone()).collect();
        Ok(Self { values, lengths, continues, weights: weights.map(|weights| weights.concat()) })
    }

    /// The rows as data: a sequence for each part, or if `spliced` one for each of their sequences.
    pub(crate) fn data(&self, spliced: bool) -> Result<Data<'_>> {
        let (mut lengths, mut firsts): (Vec<usize>, Vec<usize>) = Default::default();
        for (at, (&length, &continues)) in self.lengths.iter().zip(&self.continues).enumerate() {
            match lengths.last_mut() {
                Some(last) if spliced && continues => *last += length,
                _ => {
                    lengths.push(length);
                    firsts.push(at);
                }
            }
        }
        let weights = self.weights.as_ref().map(|all| firsts.iter().map(|&at| all[at]).collect());
        Ok(Data { weights, ..Data::new(self.values.view())?.with_lengths(&lengths)? })
    }
}
