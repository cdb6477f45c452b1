//! Sweeps one group of segments forward, block by block.

use std::ops::Range;

use super::ages::Ages;
use super::block::{Block, Scratch};
use super::boundaries::{Boundary, Exact, exact};
use super::plan::Group;
use super::recursion::{ChainWeights, Rows};
use super::workspace::Workspace;
use super::{Filtered, Job, LaneLayout, cohorts, recursion};
use crate::chain::kernel::{ChainLanes, Choice, in_lanes, start, with_kernel};
use crate::data::transposed::Upcoming;
use crate::error::{Error, invalid};
use crate::numeric::add_to;
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, Semiring};
use crate::simd::spare::Pooled;

/// The nanoseconds of work after which to see whether the call was interrupted.
const WATCH_AFTER: f64 = 50_000.0;

/// Why a sweep stopped early.
pub(crate) enum Halt {
    /// Scaled arithmetic may have lost a path.
    Underflow,
    /// Rounding at a cut may have chosen between two best paths.
    Tie,
    Failed(Error),
}

pub(crate) type Outcome<T> = Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Failed(error) => error,
            Halt::Underflow | Halt::Tie => invalid!("the probabilities are out of range"),
        }
    }
}

/// Sets one lane of some values.
pub(super) fn set_lane<A: Semiring>(values: &mut [A], lane: usize, exact: &[Exact]) {
    for (value, &parts) in values.iter_mut().zip(exact) {
        let (from, to) = ([A::from_parts(parts)], std::slice::from_mut(value));
        let to: &mut [Lanes] = bytemuck::cast_slice_mut(to);
        for (to, from) in to.iter_mut().zip(bytemuck::cast_slice::<A, Lanes>(&from)) {
            to.0[lane] = from.0[lane];
        }
    }
}

/// The chunks in a block: enough to spread its fixed costs, and few enough to stay in the cache. An
/// odd number keeps the columns of a panel out of each other's cache sets.
fn block_chunks<A: Semiring>(job: &Job, group: &Group) -> usize {
    let (model, graph) = (job.models[0], &job.models[0].chain.graph);
    let nodes = if job.by_sojourn { (2 * graph.states).max(LANES) } else { graph.nodes() };
    // The fix-up runs whole blocks again.
    let runs_once = !group.has_fix_up && group.segments.len() == LANES;
    match (nodes.max(model.chain.varying_edges()).max(model.spec().width / 4), A::KIND) {
        (0..=4, Kind::Extended) => 7,
        (0..=32, Kind::Extended) => 3,
        (0..=4, _) if runs_once => 19,
        (0..=2, _) => 11,
        (0..=4, _) => 9,
        (0..=32, _) => 7,
        (0..=256, _) => 5,
        (0..=512, _) => 3,
        _ => 1,
    }
}

pub(crate) struct Sweep<'a, A> {
    pub job: Job<'a>,
    pub layout: LaneLayout,
    pub choice: Choice<'a>,
    /// The length of each step's `filtered`: the graph's nodes, or for cohorts the states.
    pub nodes: usize,
    /// The blocks to run between looks at the clock, and how many have been since the last.
    watching: (usize, usize),
    /// See [`Rows::reads_totals`].
    reads_totals: bool,
    pub(super) group: &'a Group,
    pub(super) chain_lanes: ChainLanes<A>,
    /// The number of edges if their weights vary, and otherwise zero.
    pub(super) stride: usize,
    pub(super) workspace: Workspace,
    pub(super) block_steps: usize,
    /// By substate: `predicted[j] = P(q[t] = j | rows < t)`, where `t` is the next step to run.
    pub(super) predicted: Pooled<A>,
    pub(super) boundaries: Vec<Boundary>,
    /// Each lane's weighted sum of `ln p(x[t] | rows < t)` over its segment so far.
    pub(super) score: Lanes,
}

impl<'a, A: Semiring> Sweep<'a, A> {
    pub(super) fn new(job: Job<'a>, group: &'a Group) -> Self {
        let layout = LaneLayout::new(job.models.len(), group.segments.len());
        let chains = std::array::from_fn(|lane| &*job.models[layout.model(lane)].chain);
        let (level, graph) = (job.runtime.level(), &job.models[0].chain.graph);
        let choice = match &chains[0].life_tables {
            Some(tables) if job.by_sojourn => Choice::Sojourns(tables),
            _ => Choice::new::<A>(chains[0], layout.models == 1, layout.lanes()),
        };
        let chain_lanes = ChainLanes::new(level, chains, &choice);
        let mut predicted = Pooled::copy_of(&chain_lanes.start);
        if group.overlap > 0 || group.has_fix_up {
            // The guess rules out no substate, so it never makes a possible sequence impossible.
            let even = vec![1.0 / graph.substates() as f64; graph.substates()];
            let at_start = |lane| {
                let row = group.segments[layout.segment(lane)].start.saturating_sub(group.overlap);
                job.data.is_bound(row)
            };
            predicted = in_lanes(
                level,
                std::array::from_fn(
                    |lane| if at_start(lane) { start::<A>(chains[0]) } else { &even },
                ),
            );
        }
        for (lane, ends) in group.ends.iter().enumerate() {
            set_lane(&mut predicted, lane, &ends.entry);
        }
        let stride = chains[0].varying_edges();
        let chunks = block_chunks::<A>(&job, group);
        let block_cost = job.models[0].cost() * (chunks * LANES * LANES) as f64;
        let boundaries =
            vec![Boundary::default(); if group.overlap > 0 { layout.segments } else { 0 }];
        let (workspace, block_steps, score) =
            (Workspace::take(group.has_fix_up), chunks * LANES, Lanes::ZERO);
        Self {
            job,
            layout,
            choice,
            nodes: if job.by_sojourn { graph.states } else { graph.nodes() },
            watching: ((WATCH_AFTER / block_cost) as usize, 0),
            reads_totals: job.data.weights().is_some(),
            group,
            chain_lanes,
            stride,
            workspace,
            block_steps,
            predicted,
            boundaries,
            score,
        }
    }

    pub fn level(&self) -> Level {
        self.job.runtime.level()
    }

    pub fn segments(&self) -> &'a [Range<usize>] {
        &self.group.segments
    }

    /// The steps in which some lane is inside its segment.
    pub(super) fn body(&self) -> isize {
        self.segments().iter().map(Range::len).max().unwrap_or(0).next_multiple_of(LANES) as isize
    }

    /// The block that starts at `first`. One ends at every cut, and at `end`.
    pub(super) fn block_from(&self, first: isize, end: isize) -> Range<isize> {
        let cuts =
            self.segments()[..self.boundaries.len()].iter().map(|segment| segment.len() as isize);
        let stops = cuts.filter(|&cut| cut % LANES as isize == 0).chain([0, end]);
        first
            ..stops.filter(|&stop| stop > first).fold(first + self.block_steps as isize, isize::min)
    }

    #[inline]
    pub(super) fn watch(&mut self) -> Outcome<()> {
        self.watching.1 += 1;
        if self.watching.1 > self.watching.0 {
            self.watching.1 = 0;
            self.job.runtime.check()?;
        }
        Ok(())
    }

    /// Runs the forward recursion over some steps, into one of the held blocks.
    pub(super) fn advance(&mut self, steps: Range<isize>, block: usize) -> Outcome<()> {
        self.prepare(steps, block)?;
        self.predict(block)
    }

    /// Loads and scores the rows of some steps.
    #[inline(never)]
    pub(super) fn prepare(&mut self, steps: Range<isize>, block: usize) -> Outcome<()> {
        self.watch()?;
        let (block, scratch) = self.workspace.block(block);
        block.load(&self.job, self.group, steps, &mut scratch.panels[0])?;
        block.weigh_transitions::<A>(&self.job, self.layout, &mut scratch.panels);
        block.score::<A>(&self.job, self.layout, scratch);
        Ok(())
    }

    /// Carries the predicted substates through a prepared block.
    #[inline(never)]
    pub(super) fn predict(&mut self, block: usize) -> Outcome<()> {
        let (level, (block, scratch)) = (self.level(), self.workspace.block(block));
        let ChainLanes { start, weights } = &self.chain_lanes;
        let chain = ChainWeights { start, constant: weights, stride: self.stride };
        let predicted = &mut self.predicted[..];
        let next_row =
            |lane: usize| self.group.segments[lane].start.saturating_add_signed(block.steps.end);
        let upcoming = match self.layout.is_full() && !self.group.has_fix_up {
            true => Upcoming::new(self.job.data, per_lane(next_row)),
            false => Upcoming::default(),
        };
        let lost = match &self.choice {
            Choice::Sojourns(tables) => {
                let (start, cohorts) =
                    (bytemuck::cast_slice(start), bytemuck::cast_slice_mut(predicted));
                if A::KIND != Kind::MaxPlus {
                    cohorts::forward(level, tables, start, block, cohorts)
                } else {
                    let ages = Ages { graph: &self.job.models[0].chain.graph, chain: tables };
                    ages.forward(level, (start, &scratch.logs), block, cohorts);
                    0
                }
            }
            choice => with_kernel!(level, choice, A, |simd, kernel| {
                let rows = Rows {
                    block,
                    logs: &scratch.logs,
                    upcoming: &upcoming,
                    reads_totals: self.reads_totals,
                };
                recursion::forward(simd, kernel, chain, rows, predicted)
            }),
        };
        let used = (1 << self.layout.lanes()) - 1;
        if u32::from(lost) & used == 0 { Ok(()) } else { Err(Halt::Underflow) }
    }

    /// Adds up a block's score and notes its boundaries. Each block of the segments needs it once.
    pub(super) fn note(&mut self, block: usize) {
        let (level, body, (block, scratch)) =
            (self.level(), self.body(), self.workspace.block(block));
        if (0..body).contains(&block.steps.start) {
            let is_weighted = self.job.data.weights().is_some();
            add_to(&mut self.score.0, &block.sum::<A>(level, is_weighted, scratch).0);
        }
        let end = block.steps.end;
        for lane in 0..self.boundaries.len() {
            if end == 0 {
                self.boundaries[lane].entry = self.comparable(lane);
            } else if end == self.group.segments[lane].len() as isize {
                self.boundaries[lane].exit = self.comparable(lane);
            }
        }
    }

    /// One lane of `predicted`, in the form in which the two sides of a cut must agree.
    pub(super) fn comparable(&self, lane: usize) -> Vec<Exact> {
        match self.choice {
            Choice::Sojourns(chain) if A::KIND == Kind::Scaled => {
                cohorts::comparable(chain, bytemuck::cast_slice(&self.predicted), lane)
            }
            _ => exact(&self.predicted, lane).collect(),
        }
    }

    /// Runs from `first` to `end` and keeps only the last block, which `visit` sees each time.
    pub(super) fn stream(
        &mut self,
        mut first: isize,
        end: isize,
        mut visit: impl FnMut(&mut Block, &mut Scratch),
    ) -> Outcome<()> {
        while first < end {
            let steps = self.block_from(first, end);
            first = steps.end;
            self.advance(steps, 0)?;
            self.note(0);
            let (block, scratch) = self.workspace.block(0);
            visit(block, scratch);
        }
        Ok(())
    }

    fn forward(&mut self, mut visit: impl FnMut(&mut Block, &mut Scratch)) -> Outcome<()> {
        if self.group.has_fix_up {
            for block in 0..self.forward_with_fix_up()? {
                self.note(block);
                let (block, scratch) = self.workspace.block(block);
                visit(block, scratch);
            }
            return Ok(());
        }
        self.stream(-(self.group.overlap as isize), 0, |_, _| ())?;
        self.stream(0, self.body(), visit)
    }

    /// The forward pass, for its total alone.
    pub fn total(&mut self) -> Outcome<()> {
        self.forward(|_, _| ())
    }

    /// The forward pass, showing `visit` each block's first step and the log-likelihood of each
    /// row given the earlier ones.
    pub fn score_rows(&mut self, mut visit: impl FnMut(usize, &[Lanes])) -> Outcome<()> {
        let level = self.level();
        self.reads_totals = true;
        self.forward(|block, scratch| {
            visit(block.steps.start as usize, block.scores::<A>(level, scratch))
        })
    }

    /// The forward pass, showing `visit` each block of the segments, by node.
    pub fn filter(&mut self, mut visit: impl FnMut(Filtered<A>)) -> Outcome<()> {
        let Choice::Sojourns(chain) = self.choice else { return self.filter_as_held(visit) };
        let (level, nodes) = (self.level(), self.job.models[0].chain.graph.nodes());
        self.forward(|block, _| {
            cohorts::expand(level, (chain, nodes), block, &mut |step, grid| {
                let (first, steps) = (block.steps.start as usize + step, grid.len() / nodes);
                visit(Filtered { first, steps, filtered: bytemuck::cast_slice(grid) })
            })
        })
    }

    /// The same with [`Self::nodes`] at each step, which is quicker where those are the states.
    pub fn filter_as_held(&mut self, mut visit: impl FnMut(Filtered<A>)) -> Outcome<()> {
        let (level, nodes) = (self.level(), self.nodes);
        self.reads_totals = true;
        self.forward(|block, _| {
            let (first, steps) = (block.steps.start as usize, block.len());
            visit(Filtered { first, steps, filtered: block.normalise(level, nodes) })
        })
    }
}
