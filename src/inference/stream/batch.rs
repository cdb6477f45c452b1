//! The rows that a stream is given at once, scored a block at a time.

use std::ops::Range;

use ndarray::{ArrayView2, Axis};

use crate::chain::{Chain, Weights};
use crate::data::Data;
use crate::data::rows::Loaded;
use crate::error::{Error, Result, invalid};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// With the row before them, these fill an odd number of chunks.
const BLOCK: usize = 31 * LANES - 1;

/// Fewer rows do not repay a sweep.
const LONG: usize = 256;

/// The fewest rows in which two runs are expected to meet.
pub(super) const SHORTEST_MEETING: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub model: &'a Model,
    pub runtime: &'a Runtime<'a>,
    /// The number of rows before these, and the last few of them.
    pub seen: usize,
    pub recent: &'a [f64],
    pub rows: ArrayView2<'a, f64>,
    /// Whether an interrupt may stop the work partway.
    pub is_stoppable: bool,
}

impl Batch<'_> {
    pub fn len(&self) -> usize {
        self.rows.nrows()
    }

    pub fn is_long(&self) -> bool {
        // A sweep fills its lanes only with stretches that outlast the ages that a chain tracks.
        let graph = &self.model.chain.graph;
        self.len() >= LONG + LANES * (graph.substates() - graph.states)
    }

    /// The same rows as a sequence of their own, which is how a sweep sees them.
    pub fn alone(&self) -> Self {
        Self { seen: 0, recent: &[], ..*self }
    }

    /// Stretches that double the head of the batch. The first is past the reach of any lag, and the
    /// last is early enough that little is wasted on a chain that never forgets.
    pub fn heads(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let structure = &self.model.structure;
        let first = SHORTEST_MEETING + structure.inputs.reach();
        let most = if structure.chain.is_left_right() { 0 } else { self.len() / 8 };
        std::iter::successors(Some(0..first), |rows| Some(rows.end..2 * rows.end))
            .take_while(move |rows| rows.end <= most)
    }

    /// Copies `rows` after the earlier ones that their lags and transitions refer to, and returns
    /// the number of those.
    pub fn copy_with_context(&self, rows: Range<usize>, table: &mut Vec<f64>) -> usize {
        let (width, wanted) = (self.rows.ncols(), self.model.structure.inputs.reach().max(1));
        let own = wanted.min(rows.start);
        let recent = self.recent.len().min((wanted - own) * width);
        self.recent[self.recent.len() - recent..].clone_into(table);
        table.extend(self.rows.slice_axis(Axis(0), (rows.start - own..rows.end).into()));
        own + recent / width
    }
}

/// Renumbers an error in data that begins at row `first` of the stream.
pub(super) fn in_stream(mut error: Error, first: usize) -> Error {
    if let Error::Value { row, .. } | Error::Impossible { row, .. } = &mut error {
        *row += first;
    }
    error
}

/// Scored rows. It opens with the row before them, whose transition leads into them.
#[derive(Default)]
pub(super) struct Block {
    table: Vec<f64>,
    loaded: Loaded,
    logs: Panel,
    /// The logs of a varying chain's matrices: for sums, and for best paths.
    transitions: [Panel; 2],
    /// Which rows it has, and how many their batch came after.
    held: Option<(Range<usize>, usize)>,
}

pub(super) struct Row<'a> {
    block: &'a Block,
    place: usize,
    /// Its number in the batch.
    pub index: usize,
    pub starts_stream: bool,
}

impl Block {
    /// Forgets the last batch, and keeps the memory.
    pub fn clear(&mut self) {
        self.held = None;
    }

    pub fn for_each_row(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        for first in rows.clone().step_by(BLOCK) {
            if first > 0 && batch.is_stoppable {
                batch.runtime.check()?;
            }
            let rows = first..rows.end.min(first + BLOCK);
            let wanted = Some((rows.clone(), batch.seen));
            if self.held != wanted {
                self.load(batch, rows.clone())?;
                self.held = wanted;
            }
            for (place, index) in (1..).zip(rows) {
                visit(Row { block: self, place, index, starts_stream: batch.seen + index == 0 })?;
            }
        }
        Ok(())
    }

    fn load(&mut self, batch: &Batch, rows: Range<usize>) -> Result<()> {
        let (model, level) = (batch.model, batch.runtime.level());
        let known = batch.copy_with_context(rows.clone(), &mut self.table);
        let table = ArrayView2::from_shape((known + rows.len(), batch.rows.ncols()), &self.table)
            .map_err(|error| invalid!("{error}"))?;
        let (structure, chunks) = (&model.structure, (rows.len() + 1).div_ceil(LANES));
        self.loaded
            .load(level, &structure.inputs, &Data::new(table)?, &[known as isize - 1], chunks)
            .map_err(|error| in_stream(error, batch.seen + rows.start - known))?;
        self.logs.reshape(model.chain.graph.states, chunks);
        model.write_logs(level, &self.loaded, self.logs.all_mut());
        if let Weights::Varying { by_row, .. } = &model.chain.weights {
            let [sums, best] = &mut self.transitions;
            let covariates = self.loaded.rows(level, structure.chain_inputs.clone());
            sums.reshape(model.chain.entries_len(), chunks);
            by_row.write(&covariates, true, sums.all_mut());
            // They differ only where a weight stands for the paths through a gap.
            best.clone_from(sums);
            if model.spec().gaps.is_some() {
                by_row.write_best(&covariates, best.all_mut());
            }
        }
        Ok(())
    }
}

impl Row<'_> {
    #[inline]
    pub fn log_density(&self, state: usize) -> f64 {
        self.block.logs.values(state)[self.place]
    }

    /// The log of each edge's weight into this row, or nothing if they are constant.
    #[inline]
    pub fn log_transitions(&self, chain: &Chain, best: bool) -> impl Iterator<Item = f64> {
        let entries = match &chain.weights {
            Weights::Varying { entries, .. } => &entries[..],
            Weights::Constant(_) => &[],
        };
        let matrices = &self.block.transitions[usize::from(best)];
        entries.iter().map(|&entry| matrices.values(entry)[self.place - 1])
    }

    pub fn is_observed(&self, batch: &Batch) -> bool {
        let (level, chunk) = (batch.runtime.level(), self.place / LANES);
        batch.model.observed(level, &self.block.loaded, chunk) >> (self.place % LANES) & 1 == 1
    }
}
