//! Measures how fast a chain forgets, checks the cuts, and mends those that failed.

use std::ops::Range;

use super::plan::Group;
use super::{Finished, Outcome, Sweep};
use crate::chain::kernel::in_lanes;
use crate::data::Data;
use crate::simd::lanes::LANES;
use crate::simd::semiring::{Kind, Semiring};

/// How closely two sides of a cut must agree: forward in each substate, relatively; backward in
/// sum.
pub(crate) const BOUNDARY_TOLERANCE: f64 = 1e-13;

/// The probe stops at this looser agreement, which takes a small part of an overlap.
const PROBE_TOLERANCE: f64 = 1e-3;
const PROBE_FACTOR: usize = 4;

/// An overlap is this many times what the probe suggests is typical: a boundary that fails costs
/// more.
const SAFETY: f64 = 2.0;

/// And this many rows more. A chain that forgets at once in most places still meets runs of rows
/// that say little.
const SPARE_ROWS: usize = 64;

/// The most steps to wait for a chain to forget.
const MAX_PROBE: usize = 1 << 15;

/// One substate's value, exactly, as [`Semiring::parts`].
pub(super) type Exact = (f64, f64);

pub(super) fn exact<A: Semiring>(substates: &[A], lane: usize) -> impl Iterator<Item = Exact> {
    substates.iter().map(move |substate| substate.parts(lane))
}

/// Whether two vectors are as close, in each of the first `lanes`, as the sides of a cut must be.
pub(super) fn agree<A: Semiring>(a: &[A], b: &[A], lanes: usize) -> bool {
    let best_path = A::KIND == Kind::MaxPlus;
    (0..lanes)
        .all(|lane| difference(exact(a, lane).zip(exact(b, lane)), best_path) <= BOUNDARY_TOLERANCE)
}

/// What a segment found at its two ends.
#[derive(Clone, Default)]
pub(crate) struct Boundary {
    /// `P(q[t] = j | rows < t)` at its first row, and at the row after its last.
    pub(super) entry: Vec<Exact>,
    pub(super) exit: Vec<Exact>,
    /// `P(q[t] = j | all rows)`, or the best substate, at those two rows.
    first: Vec<f64>,
    next: Vec<f64>,
}

impl Group {
    /// Notes what the backward pass `found` at a step, for the lanes with a boundary there.
    pub(super) fn note_backward(
        &self,
        boundaries: &mut [Boundary],
        step: isize,
        found: impl Fn(usize) -> Vec<f64>,
    ) {
        for (lane, (boundary, segment)) in boundaries.iter_mut().zip(&self.segments).enumerate() {
            if step == 0 {
                boundary.first = found(lane);
            } else if step == segment.len() as isize {
                boundary.next = found(lane);
            }
        }
    }
}

/// The largest relative difference in any substate. Best paths need equal bits, so that ties break
/// as they would without the cut.
fn difference(pairs: impl Iterator<Item = (Exact, Exact)>, best_path: bool) -> f64 {
    let differences =
        pairs.map(|((a, a_exponent), (b, b_exponent))| match a == b && a_exponent == b_exponent {
            true => 0.0,
            false if best_path => 1.0,
            false if a == 0.0 || b == 0.0 => f64::from(a != b),
            false if a_exponent == b_exponent => (a / b - 1.0).abs().min(1.0),
            false => (a / b * (a_exponent - b_exponent).exp2() - 1.0).abs().min(1.0),
        });
    differences.fold(0.0, f64::max)
}

fn probe_steps(limit: usize) -> usize {
    (limit / PROBE_FACTOR).clamp(LANES, MAX_PROBE)
}

/// Four places in the longest sequence, each in two lanes.
pub(super) fn probe_group(data: &Data, limit: usize) -> Group {
    let all = (0..data.sequences()).map(|sequence| data.sequence(sequence));
    let longest = all.max_by_key(Range::len).unwrap_or_default();
    let steps = probe_steps(limit);
    let place =
        |lane: usize| longest.start + 1 + (longest.len() - steps) * (lane / 2) / (LANES / 2);
    let segments = (0..LANES).map(|lane| place(lane)..place(lane) + steps).collect();
    Group::of(segments)
}

/// Runs each place from two different guesses until they agree.
pub(super) fn probe<A: Semiring>(sweep: &mut Sweep<A>, limit: usize) -> Outcome<Option<usize>> {
    let substates = sweep.predicted.len();
    let rising: Vec<f64> =
        (1..=substates).map(|substate| substate as f64 / (substates * substates) as f64).collect();
    let falling: Vec<f64> = rising.iter().rev().copied().collect();
    let guesses =
        std::array::from_fn(|lane| if lane % 2 == 0 { &rising[..] } else { &falling[..] });
    sweep.predicted = in_lanes(sweep.job.runtime.level(), guesses);
    let mut steps = 0;
    while steps + LANES <= probe_steps(limit) {
        let more = (steps / 4).next_multiple_of(LANES).clamp(LANES, sweep.block_steps);
        sweep.advance(steps as isize..(steps + more) as isize, 0)?;
        steps += more;
        let differences = (0..LANES).step_by(2).map(|lane| {
            let (a, b) = (sweep.comparable(lane), sweep.comparable(lane + 1));
            difference(a.into_iter().zip(b), A::KIND == Kind::MaxPlus)
        });
        let (worst, mean_log) = differences.fold((0.0, 0.0), |(worst, mean), difference| {
            (difference.max(worst), mean + difference.max(1e-16).ln() / (LANES / 2) as f64)
        });
        if worst <= PROBE_TOLERANCE {
            // Differences shrink geometrically, at a rate that varies from place to place.
            let typical = steps as f64 * (BOUNDARY_TOLERANCE.ln() / mean_log).max(1.0);
            return Ok(Some((SAFETY * typical) as usize + SPARE_ROWS));
        }
    }
    Ok(None)
}

/// Checks every cut. Takes out the groups that have to run again, and returns their replacements.
///
/// The result is exact only when all cuts agree at once, since two wrong guesses can agree with
/// each other. The first repair widens the overlaps. Later ones remove the failed cuts, and twice
/// as many of their neighbours each round, so that a chain that never forgets costs linear time.
pub(super) fn mend<T>(
    finished: &mut Vec<Finished<T>>,
    data: &Data,
    best_path: bool,
    round: usize,
) -> Vec<Group> {
    let overlap = finished.iter().map(|done| done.group.overlap).max().unwrap_or(0);
    if overlap == 0 {
        return Vec::new();
    }
    let mut segments: Vec<(Range<usize>, &Boundary, usize)> = Vec::new();
    for (index, done) in finished.iter().enumerate() {
        segments.extend(
            done.group
                .segments
                .iter()
                .zip(&done.boundaries)
                .map(|(rows, boundary)| (rows.clone(), boundary, index)),
        );
    }
    segments.sort_unstable_by_key(|segment| segment.0.start);
    let is_cut = |right: usize| !data.is_bound(segments[right].0.start);
    let mut redo = vec![false; finished.len()];
    let mut joined = vec![false; segments.len()];
    for right in (1..segments.len()).filter(|&right| is_cut(right)) {
        let ((_, before, left_group), (_, after, right_group)) =
            (&segments[right - 1], &segments[right]);
        let sides = before.exit.iter().copied().zip(after.entry.iter().copied());
        let forward = difference(sides, best_path) <= BOUNDARY_TOLERANCE;
        let distance: f64 = before.next.iter().zip(&after.first).map(|(a, b)| (a - b).abs()).sum();
        let backward = distance <= BOUNDARY_TOLERANCE;
        if round == 0 {
            redo[*right_group] |= !forward;
            redo[*left_group] |= !backward;
        } else if !(forward && backward) {
            let reach = (1usize << (round - 1).min(32)) - 1;
            joined[right.saturating_sub(reach)..segments.len().min(right + reach + 1)].fill(true);
        }
    }
    for right in 0..segments.len() {
        joined[right] = joined[right] && is_cut(right);
        if joined[right] {
            (redo[segments[right - 1].2], redo[segments[right].2]) = (true, true);
        }
    }
    let mut again: Vec<Range<usize>> = Vec::new();
    for ((rows, _, _), joined) in
        segments.into_iter().zip(joined).filter(|(segment, _)| redo[segment.2])
    {
        match again.last_mut() {
            Some(last) if joined => last.end = rows.end,
            _ => again.push(rows),
        }
    }
    let mut redo = redo.into_iter();
    finished.retain(|_| redo.next() == Some(false));
    Group::pack(again, if round == 0 { 3 * overlap } else { overlap })
}
