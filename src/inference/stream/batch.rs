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
pub(super) const BLOCK: usize = 31 * LANES - 1;

/// Fewer rows do not repay a sweep.
const LONG: usize = 256;

/// The fewest rows in which two runs are expected to meet.
pub(super) const SHORTEST_MEETING: usize = 32;

/// The number of earlier rows that a stream keeps, for the lags and transitions of the next.
pub(super) fn context_rows(model: &Model) -> usize {
    model.structure.inputs.reach().max(1)
}

#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub model: &'a Model,
    pub runtime: &'a Runtime<'a>,
    /// The number of rows before these, and the last few of them.
    pub seen: usize,
    pub recent: &'a [f64],
    pub rows: ArrayView2<'a, f64>,
    /// Whether the stream began before them, even where they are taken [alone](Self::alone).
    pub goes_on: bool,
    /// Whether an interrupt may stop the work partway.
    pub is_stoppable: bool,
}

impl<'a> Batch<'a> {
    /// What a sweep reads.
    pub fn data(&self) -> Result<Data<'a>> {
        self.read(self.rows)
    }

    fn read<'b>(&self, rows: ArrayView2<'b, f64>) -> Result<Data<'b>> {
        let has_start = self.model.spec().start.is_some();
        Ok(Data::new(rows)?.continuing(|_| has_start && self.goes_on))
    }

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
        let (width, wanted) = (self.rows.ncols(), context_rows(self.model));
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
    pub block: &'a Block,
    pub place: usize,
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
        let mut table = std::mem::take(&mut self.table);
        let known = batch.copy_with_context(rows.clone(), &mut table);
        let view = ArrayView2::from_shape((known + rows.len(), batch.rows.ncols()), &table)
            .map_err(|error| invalid!("{error}"))?;
        let runs = (&[known as isize - 1][..], (rows.len() + 1).div_ceil(LANES));
        let data = Batch { goes_on: batch.goes_on || known > 0, ..*batch }.read(view)?;
        self.score(batch.model, batch.runtime.level(), &data, runs)
            .map_err(|error| in_stream(error, batch.seen + rows.start - known))?;
        self.table = table;
        Ok(())
    }

    /// Scores runs of some data, each so many chunks from one of the `firsts` on.
    pub fn score(
        &mut self,
        model: &Model,
        level: Level,
        data: &Data,
        (firsts, chunks): (&[isize], usize),
    ) -> Result<()> {
        let structure = &model.structure;
        self.loaded.load(level, &structure.inputs, data, firsts, chunks)?;
        let chunks = self.loaded.chunks();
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

    /// For each state, its log-density at every place.
    #[inline]
    pub fn log_densities(&self) -> impl Iterator<Item = &[f64]> {
        let (all, len): (&[f64], _) =
            (bytemuck::cast_slice(self.logs.all()), self.logs.chunks() * LANES);
        (0..self.logs.columns()).map(move |state| &all[state * len..])
    }

    /// For each edge that varies, the log of its weight out of every place.
    #[inline]
    pub fn log_transitions(&self, chain: &Chain, best: bool) -> impl Iterator<Item = &[f64]> {
        let entries = match &chain.weights {
            Weights::Varying { entries, .. } => &entries[..],
            Weights::Constant(_) => &[],
        };
        entries.iter().map(move |&entry| self.transitions[usize::from(best)].values(entry))
    }

    /// Writes what best paths need of one row: its log-densities, and then the edges into it.
    #[inline]
    pub fn write_best_logs(&self, chain: &Chain, place: usize, out: &mut [f64]) {
        let (densities, edges) = out.split_at_mut(self.logs.columns());
        densities.iter_mut().zip(self.log_densities()).for_each(|(to, logs)| *to = logs[place]);
        if !edges.is_empty() {
            let into = self.log_transitions(chain, true);
            edges.iter_mut().zip(into).for_each(|(to, logs)| *to = logs[place - 1]);
        }
    }

    /// A bit for each row of a chunk in which something is observed.
    pub fn observed(&self, model: &Model, level: Level, chunk: usize) -> u8 {
        model.observed(level, &self.loaded, chunk)
    }
}

impl Row<'_> {
    pub fn is_observed(&self, batch: &Batch) -> bool {
        let observed = self.block.observed(batch.model, batch.runtime.level(), self.place / LANES);
        observed >> (self.place % LANES) & 1 == 1
    }
}
