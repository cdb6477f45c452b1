//! Which parts of the engine ran, for tests to assert. Other builds have none of this.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Sweep;
use super::fix_up::Direction;
use crate::chain::kernel::Choice;
use crate::error::Result;
use crate::simd::lanes::LANES;
use crate::simd::semiring::{Kind, Semiring};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    SmallKernel,
    BlockedKernel,
    SparseKernel,
    Sojourns,
    ModelsInLanes,
    ExtendedRange,
    /// Segments started an overlap early.
    Overlap,
    OverlapWidened,
    CutRemoved,
    /// Segments took their ends from transfer matrices.
    Transfer,
    /// Lanes ran again from their neighbours' vectors.
    ForwardFixUp,
    BackwardFixUp,
    /// They never met their earlier runs.
    LastFixUpRound,
    /// A span ran again from a checkpoint.
    Checkpoint,
    /// The result of the compressed E-step was used.
    Compressed,
}

thread_local! {
    static EVENTS: RefCell<BTreeSet<Event>> = const { RefCell::new(BTreeSet::new()) };
}

/// What happened on this thread during some work.
pub(crate) fn during(work: impl FnOnce() -> Result<()>) -> Result<Vec<Event>> {
    EVENTS.take();
    work()?;
    Ok(EVENTS.take().into_iter().collect())
}

pub(crate) fn record(event: Event) {
    EVENTS.with_borrow_mut(|events| events.insert(event));
}

/// A sweep whose results may be used, which a probe's are not.
pub(super) fn record_sweep<A: Semiring>(sweep: &Sweep<A>) {
    record(match sweep.choice {
        Choice::Small(_) => Event::SmallKernel,
        Choice::Blocked(_) => Event::BlockedKernel,
        Choice::Sparse(_) => Event::SparseKernel,
        Choice::Sojourns(_) => Event::Sojourns,
    });
    (sweep.layout.models > 1).then(|| record(Event::ModelsInLanes));
    (A::KIND == Kind::Extended).then(|| record(Event::ExtendedRange));
    (sweep.group.overlap > 0).then(|| record(Event::Overlap));
}

pub(super) fn record_fix_up(direction: Direction, round: usize) {
    match direction {
        _ if round == 0 => {}
        Direction::Forward => record(Event::ForwardFixUp),
        Direction::Backward => record(Event::BackwardFixUp),
    }
    (round == LANES - 1).then(|| record(Event::LastFixUpRound));
}

/// Segments that have to run again after a round of checks.
pub(super) fn record_repair(round: usize) {
    record(if round == 0 { Event::OverlapWidened } else { Event::CutRemoved });
}
