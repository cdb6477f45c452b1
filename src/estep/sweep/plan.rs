//! Cuts the concatenated rows into segments and packs them into groups.

use std::ops::Range;

use super::backward::{HELD_BYTES, step_bytes};
use super::transfer::Ends;
use super::{Job, Outcome};
use crate::chain::{Graph, Origins};
use crate::data::Data;
use crate::runtime::PARALLEL_FROM;
use crate::simd::lanes::LANES;
use crate::simd::semiring::Scaled;

/// What a group may hold for its backward pass and still work in the cache.
const CACHED_BYTES: usize = 1 << 19;
const OUTER_CACHED_BYTES: usize = 1 << 22;

/// What the summaries of all groups may hold.
const SUMMARY_BYTES: usize = 1 << 24;

/// A cut segment is this many overlaps long where the data allows, so that overlaps cost little.
const OVERLAPS_PER_SEGMENT: usize = 24;
const LEAST_OVERLAPS: usize = 6;

/// Sequences up to this long stay whole if there are enough of them to fill the lanes.
const SHORT_SEQUENCE: usize = 4096;

/// Shorter sequences are not cut.
const SHORTEST_CUT: usize = 128;

/// The most cores for which the number of groups is rounded.
const MOST_CORES: usize = 16;
/// A segment this long makes the product of the transfer matrices a small part of the work.
const TRANSFER_ROWS: usize = 2048;
/// With this many times the longest sequence in all, packing by length wastes less than overlaps.
const PLENTY: usize = 40;

/// Up to eight segments of the concatenation. A segment that ends inside a sequence is whole chunks
/// long.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub segments: Vec<Range<usize>>,
    /// The rows run before and after each segment, in whole chunks.
    pub overlap: usize,
    /// Whether the segments are consecutive, and take their ends from each other.
    pub has_fix_up: bool,
    /// For each segment, if transfer matrices have given them. One with an exit is the longest.
    pub ends: Vec<Ends>,
}

impl Group {
    pub fn of(segments: Vec<Range<usize>>) -> Self {
        Self { segments, overlap: 0, has_fix_up: false, ends: Vec::new() }
    }

    pub fn whole(data: &Data) -> Self {
        Self::of(std::iter::once(0..data.rows()).collect())
    }

    /// Spreads whole sequences evenly over the lanes.
    fn with_fix_up(rows: &Range<usize>) -> Self {
        let length = rows.len().div_ceil(LANES).next_multiple_of(LANES);
        let segments =
            rows.clone().step_by(length).map(|first| first..rows.end.min(first + length));
        Self { has_fix_up: true, ..Self::of(segments.collect()) }
    }

    /// Packs segments of like length together, longest first.
    pub fn pack(mut segments: Vec<Range<usize>>, overlap: usize) -> Vec<Self> {
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.len()));
        segments
            .chunks(LANES)
            .map(|segments| Self { overlap, ..Self::of(segments.to_vec()) })
            .collect()
    }
}

/// The groups of a sweep, and if they are yet to be given their ends, the chain for finding those.
pub(super) type Plan<'a> = (Vec<Group>, Option<&'a Origins>);

/// What planning needs to know of a model and a pass.
pub(super) struct Shape<'a> {
    graph: &'a Graph,
    backward: bool,
    by_transfer: bool,
    is_left_right: bool,
    /// Nanoseconds a row.
    pub cost: f64,
    /// Nanoseconds of the recursions over one step, however many lanes it fills.
    step_cost: f64,
    cached_rows: usize,
    /// The longest segment that stays in the outer cache.
    held_rows: usize,
    /// The longest segment under a boundary fix-up, which holds all that it works out.
    fix_up_rows: usize,
    /// Whether a boundary fix-up that never settles costs no more than one lane.
    is_small: bool,
    summary_len: usize,
}

impl<'a> Shape<'a> {
    pub fn new(job: &Job<'a>, backward: bool, summary_len: usize) -> Self {
        let model = job.models[0];
        let (graph, step_bytes) = (&*model.chain.graph, step_bytes::<Scaled>(job));
        let passes = if backward { 2.0 } else { 1.0 };
        Self {
            graph,
            backward,
            by_transfer: job.by_transfer,
            is_left_right: model.structure.chain.is_left_right(),
            cost: model.cost() * passes,
            step_cost: (graph.states as f64 + model.transitions_cost()) * LANES as f64 * passes,
            cached_rows: if backward { (CACHED_BYTES / step_bytes).max(256) } else { 2048 },
            held_rows: if backward { OUTER_CACHED_BYTES / step_bytes } else { usize::MAX },
            fix_up_rows: HELD_BYTES / (4 * step_bytes),
            is_small: (graph.is_dense() || job.by_sojourn) && graph.states <= 2 * LANES,
            summary_len,
        }
    }

    /// Long enough that overlaps cost little, unless holding so much would cost more.
    fn segment_length(&self, overlap: usize) -> usize {
        let held = self.held_rows.clamp(LEAST_OVERLAPS * overlap, OVERLAPS_PER_SEGMENT * overlap);
        self.cached_rows.max(held)
    }

    /// The number of groups when segments should be about `length` rows.
    fn groups(&self, rows: usize, length: usize) -> usize {
        let work = rows as f64 * self.cost;
        let fewest = if work >= 2.0 * PARALLEL_FROM { 2 } else { 1 };
        // Summaries are kept until the boundaries are checked, and then added up on one thread.
        let summary = self.summary_len.max(1);
        let most =
            (SUMMARY_BYTES / size_of::<f64>() / summary).min((work / 100.0) as usize / summary);
        // They divide evenly among as many cores as can be.
        let wanted = (rows / (LANES * length)).min(most).max(1);
        let unit = 1 << wanted.ilog2().min(MOST_CORES.ilog2());
        ((wanted + unit / 2) / unit * unit).max(fewest)
    }

    /// `forgetting_time(limit)` gives the overlap that a cut needs, if there is one within `limit`.
    pub fn plan(
        &self,
        data: &Data,
        forgetting_time: impl FnOnce(usize) -> Outcome<Option<usize>>,
    ) -> Outcome<Plan<'a>> {
        let (rows, longest) = (data.rows(), data.longest());
        let whole = LANES * self.groups(rows, self.cached_rows.max(longest));
        let fills_lanes = longest <= SHORT_SEQUENCE && 4 * longest * whole <= 5 * rows;
        let is_plentiful = longest <= 4 * SHORT_SEQUENCE && PLENTY * longest <= rows;
        if !fills_lanes && !is_plentiful && longest >= SHORTEST_CUT {
            // A left-right chain forgets only where labels or zeros settle its state.
            if let Some(plan) = self.is_left_right.then(|| self.cut_by_transfer(data)).flatten() {
                return Ok(plan);
            }
            if let Some(groups) = self.cut_by_forgetting(data, forgetting_time)? {
                return Ok((groups, None));
            }
            if let Some(plan) = self.cut_by_transfer(data) {
                return Ok(plan);
            }
        }
        let segments = LANES * self.groups(rows, self.cached_rows);
        let count = if fills_lanes && !is_plentiful { whole } else { segments };
        let mut segments = cut(data, count, None);
        let fix_up_groups = self.spread_leftovers(&mut segments);
        Ok((Group::pack(segments, 0).into_iter().chain(fix_up_groups).collect(), None))
    }

    /// Groups with overlaps or with a boundary fix-up, if either suits.
    fn cut_by_forgetting(
        &self,
        data: &Data,
        forgetting_time: impl FnOnce(usize) -> Outcome<Option<usize>>,
    ) -> Outcome<Option<Vec<Group>>> {
        let (rows, longest) = (data.rows(), data.longest());
        let stretches = cut(data, self.groups(rows, self.cached_rows), None);
        let lane_rows = stretches.iter().map(Range::len).max().unwrap_or(0) / LANES;
        let fix_up_groups = || Some(stretches.iter().map(Group::with_fix_up).collect());
        let can_fix_up = lane_rows <= self.fix_up_rows;
        let is_safe = can_fix_up && self.is_small;
        // On so little, a probe costs more than it can save.
        if is_safe && rows as f64 * self.cost < 2.0 * PARALLEL_FROM {
            return Ok(fix_up_groups());
        }
        let Some(overlap) = forgetting_time(if is_safe { lane_rows / 2 } else { longest / 2 })?
        else {
            return Ok(if is_safe { fix_up_groups() } else { None });
        };
        let segments = LANES * self.groups(rows, self.segment_length(overlap));
        let length = rows.div_ceil(segments);
        if can_fix_up && 2 * lane_rows <= 2 * length + 3 * overlap {
            return Ok(fix_up_groups());
        }
        // One lane has its rows scored at full width, so the overlaps of wide rows may not pay.
        let cut_cost = self.cost * (1.0 + 2.0 * overlap as f64 / length as f64) / 2.0;
        let pays = length + 2 * overlap < longest && cut_cost < self.cost + self.step_cost;
        Ok((pays || longest > SHORT_SEQUENCE).then(|| {
            // A wider overlap on a long segment costs less than the odd boundary that fails.
            let overlap = overlap.max(length / (2 * OVERLAPS_PER_SEGMENT)).next_multiple_of(LANES);
            Group::pack(cut(data, segments, Some(overlap)), overlap)
        }))
    }

    /// Groups whose cuts are to be joined by transfer matrices, if the lanes of two cores repay that.
    fn cut_by_transfer(&self, data: &Data) -> Option<Plan<'a>> {
        let (rows, origins) = (data.rows(), self.by_transfer.then(|| self.graph.origins())??);
        let groups = self.groups(rows, self.cached_rows.max(TRANSFER_ROWS));
        // The sweep for the matrices, as a multiple of the pass itself. A dense one is quick.
        let edges = origins.graph.edge_count() as f64 / self.graph.edge_count() as f64;
        let extra = edges
            * if self.backward { 0.25 } else { 0.7 }
            * if self.graph.is_dense() { 0.5 * self.graph.states as f64 } else { 1.0 };
        let repays = (LANES * groups.min(2) * data.longest()) as f64 > (1.0 + extra) * rows as f64;
        let length = rows.div_ceil(LANES * groups).next_multiple_of(LANES);
        repays.then(|| (Group::pack(cut_evenly(data, length), 0), Some(origins)))
    }

    /// Takes from consecutive segments of whole sequences those that are left over from the last
    /// pair of groups, if they would leave many lanes idle, and spreads them over two groups with a
    /// boundary fix-up.
    fn spread_leftovers(&self, segments: &mut Vec<Range<usize>>) -> Vec<Group> {
        let left = segments.len() % (2 * LANES);
        if !self.is_small || segments.len() == left || !(2..=LANES + 2).contains(&left) {
            return Vec::new();
        }
        let (first, middle, last) =
            (segments.len() - left, segments.len() - left / 2, segments.len() - 1);
        let halves = [
            segments[first].start..segments[middle].start,
            segments[middle].start..segments[last].end,
        ];
        let lengths = SHORTEST_CUT..=self.fix_up_rows;
        if !halves.iter().all(|half| lengths.contains(&(half.len() / LANES))) {
            return Vec::new();
        }
        segments.truncate(first);
        halves.iter().map(Group::with_fix_up).collect()
    }
}

/// At most `count` segments of about one length. Cuts move to the nearest start of a sequence if it
/// is within `reach`, or always if that is `None`.
fn cut(data: &Data, count: usize, reach: Option<usize>) -> Vec<Range<usize>> {
    let rows = data.rows();
    let (mut segments, mut start) = (Vec::new(), 0);
    for index in 1..=count {
        let target = (rows as u128 * index as u128 / count as u128) as usize;
        let even = start + target.saturating_sub(start).next_multiple_of(LANES);
        let around = data.sequence(data.sequence_of(target.min(rows - 1)));
        let nearest =
            if target - around.start < around.end - target { around.start } else { around.end };
        let snaps =
            reach.is_none_or(|reach| nearest.abs_diff(target) <= reach.min(rows / count / 2));
        let end = if snaps { nearest } else { even.min(rows) };
        if end > start {
            segments.push(start..end);
            start = end;
        }
    }
    segments
}

/// Segments of at most `length` rows, and of exactly so many where they end inside a sequence. Only
/// whole sequences share one.
fn cut_evenly(data: &Data, length: usize) -> Vec<Range<usize>> {
    let mut segments: Vec<Range<usize>> = Vec::new();
    for rows in (0..data.sequences()).map(|sequence| data.sequence(sequence)) {
        match segments.last_mut() {
            Some(last) if rows.end - last.start <= length && data.is_bound(last.start) => {
                last.end = rows.end
            }
            _ => segments.extend(
                rows.clone().step_by(length).map(|first| first..rows.end.min(first + length)),
            ),
        }
    }
    segments
}
