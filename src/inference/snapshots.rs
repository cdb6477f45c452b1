//! The forward vector over the substates at a few rows, with nothing written for the others.

use crate::data::Data;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Sweep};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::semiring::{Extended, Semiring};

/// The [`Semiring::parts`] of each substate.
pub(super) type Snapshot = Vec<(f64, f64)>;

struct Snapshots<'a, const BEST_PATH: bool> {
    ends: &'a [usize],
}

impl<const BEST_PATH: bool> Pass for Snapshots<'_, BEST_PATH> {
    type Item = ();
    type Summary = Vec<(usize, Snapshot)>;
    const BEST_PATH: bool = BEST_PATH;
    const BACKWARD: bool = false;

    fn run<A: Semiring>(
        &self,
        sweep: &mut Sweep<A>,
        _: &mut [&mut [()]],
    ) -> Outcome<Self::Summary> {
        let (segments, graph) = (sweep.segments(), &sweep.job.models[0].chain.graph);
        let after = |row: usize| self.ends.partition_point(|&end| end <= row);
        let mut awaited: Vec<_> =
            segments.iter().map(|rows| &self.ends[after(rows.start)..after(rows.end)]).collect();
        let mut found = Vec::new();
        sweep.filter(|block| {
            for (lane, (segment, awaited)) in segments.iter().zip(&mut awaited).enumerate() {
                let first = segment.start + block.first;
                while let [end, later @ ..] = *awaited
                    && *end <= first + block.steps
                {
                    let nodes = &block.filtered[(end - 1 - first) * graph.nodes()..];
                    let substates = nodes[..graph.substates()].iter();
                    found.push((*end, substates.map(|substate| substate.parts(lane)).collect()));
                    *awaited = later;
                }
            }
        })?;
        Ok(found)
    }
}

impl Model {
    /// The filtered probabilities, or the scores of the best paths, at the row before each of the
    /// rising `ends`.
    pub(super) fn snapshots<const BEST_PATH: bool>(
        &self,
        data: &Data,
        ends: &[usize],
        runtime: &Runtime,
    ) -> Result<impl DoubleEndedIterator<Item = (usize, Snapshot)> + use<BEST_PATH>> {
        let pass = Snapshots::<BEST_PATH> { ends };
        let swept = self.sweep_possible(&pass, data, runtime, (&mut [], 0))?;
        let mut found: Vec<_> = swept.summaries.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(end, _)| *end);
        Ok(found.into_iter())
    }
}

/// A probability as an ordinary number.
pub(super) fn plain((mantissa, exponent): (f64, f64)) -> f64 {
    Extended::from_parts((mantissa, exponent)).plain_lane(0)
}
