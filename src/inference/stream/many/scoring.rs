//! Scores one new row of each of many streams, in one block.

use ndarray::ArrayView2;

use super::Arrivals;
use super::records::Records;
use crate::data::Data;
use crate::error::{Error, Result, invalid};
use crate::inference::stream::batch::{Block, context_rows};
use crate::model::Model;
use crate::simd::lanes::*;

#[derive(Default)]
pub(super) struct Scoring {
    pub block: Block,
    /// The new rows, each after any earlier ones of its stream that it refers to.
    table: Vec<f64>,
    /// Where each new row is in the block.
    places: Vec<usize>,
    /// By chunk of the block: a bit for each row in which something is observed.
    observed: Vec<u8>,
}

impl Scoring {
    pub fn load(
        &mut self,
        model: &Model,
        level: Level,
        Arrivals { rows, streams, values }: Arrivals,
        records: &Records,
    ) -> Result<()> {
        let (width, inputs) = (model.spec().width, &model.structure.inputs);
        let has_start = model.spec().start.is_some();
        let looks_back = has_start
            || inputs.reach() > 0
            || model.chain.is_varying()
            || inputs.list.iter().any(|input| input.lag != 0 || input.opens());
        let (table, mut lengths) = (&mut self.table, Vec::new());
        table.clear();
        self.places.clear();
        if looks_back {
            for &row in rows {
                let recent = records.recent(streams[row]);
                table.extend_from_slice(recent);
                table.extend_from_slice(&values[row * width..][..width]);
                lengths.push(recent.len() / width + 1);
                self.places.push(table.len() / width);
            }
        } else {
            match (rows[0], rows[rows.len() - 1] + 1) {
                (first, end) if end - first == rows.len() => {
                    table.extend_from_slice(&values[first * width..end * width])
                }
                _ => table.extend(rows.iter().flat_map(|row| &values[row * width..][..width])),
            }
            self.places.extend(1..=rows.len());
        }
        let len = table.len() / width;
        let view = ArrayView2::from_shape((len, width), table).map_err(|e| invalid!("{e}"))?;
        let data = Data::new(view)?;
        let data = if looks_back { data.with_lengths(&lengths)? } else { data };
        let data = data.continuing(|stream| has_start && lengths[stream] > 1);
        // A block opens with the row before its first. Of a long context, only that row is scored.
        let (mut firsts, mut chunks) = (vec![-1], (len + 1).div_ceil(LANES));
        if context_rows(model) >= LANES {
            (firsts, chunks) = (self.places.iter().map(|&place| place as isize - 2).collect(), 1);
            self.places.iter_mut().zip((1..).step_by(LANES)).for_each(|(place, at)| *place = at);
        }
        self.block.score(model, level, &data, (&firsts, chunks)).map_err(|mut error| {
            if let Error::Value { sequence, row, .. } = &mut error {
                (*sequence, *row) = (0, rows[if looks_back { *sequence } else { *row }]);
            }
            error
        })?;
        self.observed.clear();
        let observed = |chunk| self.block.observed(model, level, chunk);
        self.observed.extend((0..firsts.len() * chunks).map(observed));
        Ok(())
    }

    /// Where one of the new rows is in the block.
    #[inline]
    pub fn place(&self, member: usize) -> usize {
        self.places[member]
    }

    #[inline]
    pub fn is_observed(&self, member: usize) -> bool {
        let place = self.places[member];
        self.observed[place / LANES] >> (place % LANES) & 1 == 1
    }
}
