//! Cuts the tape into pieces and seats them in groups.

use std::ops::Range;

use super::retreat::HELD_BYTES;
use crate::data::Data;
use crate::error::Result;
use crate::math::lanes::{LANES, Lanes};
use crate::model::Model;
use crate::runtime::PARALLEL_FROM;

/// What a group may hold for its backward pass and still work in the cache.
const CACHED_BYTES: usize = 1 << 19;
const OUTER_CACHED_BYTES: usize = 1 << 22;

/// What the summaries of all groups may hold.
const SUMMARY_BYTES: usize = 1 << 24;

/// A cut piece is this many margins long where the data allows, so that margins cost little.
const MARGINS_PER_PIECE: usize = 24;
const LEAST_MARGINS: usize = 6;

/// Sequences up to this long stay whole if there are enough of them to fill the lanes.
const SHORT_SEQUENCE: usize = 4096;

/// Shorter sequences are not cut.
const SHORTEST_CUT: usize = 128;

/// With this many times the longest sequence in all, seating by length wastes less than margins.
const PLENTY: usize = 40;

/// Up to eight pieces of the tape. A piece that ends inside a sequence is whole chunks long.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub pieces: Vec<Range<usize>>,
    /// The rows run before and after each piece, in whole chunks.
    pub margin: usize,
    /// Whether the pieces are consecutive, and take their ends from each other.
    pub is_relay: bool,
}

impl Group {
    pub fn whole(data: &Data) -> Self {
        Self { pieces: std::iter::once(0..data.rows()).collect(), margin: 0, is_relay: false }
    }

    /// Spreads whole sequences evenly over the lanes.
    fn relay(rows: &Range<usize>) -> Self {
        let length = rows.len().div_ceil(LANES).next_multiple_of(LANES);
        let pieces = rows.clone().step_by(length).map(|first| first..rows.end.min(first + length));
        Self { pieces: pieces.collect(), margin: 0, is_relay: true }
    }

    /// Seats pieces of like length together, longest first.
    pub fn seat(mut pieces: Vec<Range<usize>>, margin: usize) -> Vec<Self> {
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.len()));
        pieces
            .chunks(LANES)
            .map(|pieces| Self { pieces: pieces.to_vec(), margin, is_relay: false })
            .collect()
    }
}

/// What planning needs to know of a model and a pass.
pub(super) struct Shape {
    /// Nanoseconds a row.
    pub cost: f64,
    cached_rows: usize,
    /// The longest piece that stays in the outer cache.
    held_rows: usize,
    /// The longest piece of a relay, which holds all that it works out.
    relayed_rows: usize,
    /// Whether a relay that never settles costs no more than one lane.
    is_small: bool,
    summary_len: usize,
}

impl Shape {
    pub fn new(model: &Model, backward: bool, summary_len: usize) -> Self {
        let graph = &model.chain.graph;
        let step_bytes = size_of::<Lanes>()
            * (graph.nodes() + graph.states + model.structure.inputs.list.len() + 2);
        let moves = model.chain.varying_edges();
        Self {
            cost: model.cost() * if backward { 2.0 } else { 1.0 },
            cached_rows: if backward { (CACHED_BYTES / step_bytes).max(256) } else { 2048 },
            held_rows: if backward { OUTER_CACHED_BYTES / step_bytes } else { usize::MAX },
            relayed_rows: HELD_BYTES / (4 * step_bytes + 2 * size_of::<Lanes>() * moves),
            is_small: graph.is_dense() && graph.states <= 2 * LANES,
            summary_len,
        }
    }

    /// Long enough that margins cost little, unless holding so much would cost more.
    fn piece_length(&self, margin: usize) -> usize {
        let held = self.held_rows.clamp(LEAST_MARGINS * margin, MARGINS_PER_PIECE * margin);
        self.cached_rows.max(held)
    }

    /// The number of groups when pieces should be about `length` rows.
    fn groups(&self, rows: usize, length: usize) -> usize {
        let work = rows as f64 * self.cost;
        let fewest = if work >= 2.0 * PARALLEL_FROM { 2 } else { 1 };
        // Summaries are kept until the seams are checked, and then added up on one thread.
        let summary = self.summary_len.max(1);
        let most =
            (SUMMARY_BYTES / size_of::<f64>() / summary).min((work / 100.0) as usize / summary);
        ((rows / (LANES * length)).min(most) / 2 * 2).max(fewest)
    }

    /// `forgetting_time(limit)` gives the margin that a cut needs, if there is one within `limit`.
    pub fn plan(
        &self,
        data: &Data,
        forgetting_time: impl FnOnce(usize) -> Result<Option<usize>>,
    ) -> Result<Vec<Group>> {
        let (rows, longest) = (data.rows(), data.longest());
        let whole = LANES * self.groups(rows, self.cached_rows.max(longest));
        let fills_lanes = longest <= SHORT_SEQUENCE && 4 * longest * whole <= 5 * rows;
        let is_plentiful = longest <= 4 * SHORT_SEQUENCE && PLENTY * longest <= rows;
        if !fills_lanes && !is_plentiful && longest >= SHORTEST_CUT {
            let stretches = cut(data, self.groups(rows, self.cached_rows), None);
            let relayed = stretches.iter().map(Range::len).max().unwrap_or(0) / LANES;
            let relays = || stretches.iter().map(Group::relay).collect();
            let can_relay = relayed <= self.relayed_rows;
            let is_safe = can_relay && self.is_small;
            // On so little, a probe costs more than it can save.
            if is_safe && rows as f64 * self.cost < 2.0 * PARALLEL_FROM {
                return Ok(relays());
            }
            let margin = forgetting_time(if is_safe { relayed / 2 } else { longest / 2 })?;
            if is_safe && margin.is_none() {
                return Ok(relays());
            }
            if let Some(margin) = margin {
                let pieces = LANES * self.groups(rows, self.piece_length(margin));
                let length = rows.div_ceil(pieces);
                if can_relay && 2 * relayed <= 2 * length + 3 * margin {
                    return Ok(relays());
                }
                if length + 2 * margin < longest || longest > SHORT_SEQUENCE {
                    // A wider margin on a long piece costs less than the odd seam that fails.
                    let margin =
                        margin.max(length / (2 * MARGINS_PER_PIECE)).next_multiple_of(LANES);
                    return Ok(Group::seat(cut(data, pieces, Some(margin)), margin));
                }
            }
        }
        let pieces = LANES * self.groups(rows, self.cached_rows);
        let count = if fills_lanes && !is_plentiful { whole } else { pieces };
        let mut pieces = cut(data, count, None);
        let relays = self.relay_leftovers(&mut pieces);
        Ok(Group::seat(pieces, 0).into_iter().chain(relays).collect())
    }

    /// Takes from consecutive pieces of whole sequences those that are left over from the last pair
    /// of groups, if they would leave many lanes idle, and spreads them over two relays.
    fn relay_leftovers(&self, pieces: &mut Vec<Range<usize>>) -> Vec<Group> {
        let left = pieces.len() % (2 * LANES);
        if !self.is_small || pieces.len() == left || !(2..=LANES + 2).contains(&left) {
            return Vec::new();
        }
        let (first, middle, last) =
            (pieces.len() - left, pieces.len() - left / 2, pieces.len() - 1);
        let halves =
            [pieces[first].start..pieces[middle].start, pieces[middle].start..pieces[last].end];
        let lengths = SHORTEST_CUT..=self.relayed_rows;
        if !halves.iter().all(|half| lengths.contains(&(half.len() / LANES))) {
            return Vec::new();
        }
        pieces.truncate(first);
        halves.iter().map(Group::relay).collect()
    }
}

/// At most `count` pieces of about one length. Cuts move to the nearest start of a sequence if it
/// is within `reach`, or always if that is `None`.
fn cut(data: &Data, count: usize, reach: Option<usize>) -> Vec<Range<usize>> {
    let rows = data.rows();
    let (mut pieces, mut start) = (Vec::new(), 0);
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
            pieces.push(start..end);
            start = end;
        }
    }
    pieces
}
