//! The M-step for values that have no closed form under a map: one step of Fisher scoring.
//!
//! It stands still only where the gradient along the map is zero, so EM with it has the right fixed
//! points. It is exact for the means and variances of a Gaussian, and for rates.

use std::collections::BTreeMap;

use super::map::is_definite;
use super::{Direction, Domain, ParameterBlock, ParameterMap, Root, block_of};
use crate::error::Result;
use crate::numeric::basis::axes;
use crate::numeric::groups::Groups;
use crate::numeric::{add_to, dot};

/// One step may take a value this share of the way to the edge of its domain.
const REACH: f64 = 0.9;

/// A variable whose information the earlier ones explain to within this share is not determined.
const UNDETERMINED: f64 = 1e-13;

/// Variables that the information couples, each with its entries and its column of the root.
struct Component {
    members: Vec<Vec<usize>>,
    columns: Vec<Vec<f64>>,
}

impl ParameterMap {
    /// Groups the entries that are `included` and in some root.
    fn components(
        &self,
        blocks: &[ParameterBlock],
        roots: &[Root],
        included: &[bool],
    ) -> Vec<Component> {
        let variables = |root: &Root| -> Vec<(usize, usize, Vec<f64>)> {
            let own = root.entries.iter().zip(&root.columns).filter(|(at, _)| included[**at]);
            own.map(|(&at, column)| (self.variable(block_of(blocks, at), at), at, column.clone()))
                .collect()
        };
        let all: Vec<_> = roots.iter().map(variables).filter(|own| !own.is_empty()).collect();
        let mut groups = Groups::new(included.len());
        all.iter()
            .flat_map(|own| own.windows(2))
            .for_each(|pair| groups.join(pair[0].0, pair[1].0));
        let leaders = groups.leaders();
        // For each component: the rows so far, and each variable's entries and column.
        type Variables = BTreeMap<usize, (Vec<usize>, Vec<f64>)>;
        let mut found: BTreeMap<usize, (usize, Variables)> = BTreeMap::new();
        for own in all {
            let (rows, variables) = found.entry(leaders[own[0].0]).or_default();
            let first = *rows;
            *rows += own[0].2.len();
            for (variable, at, column) in own {
                let (members, sum) = variables.entry(variable).or_default();
                members.extend((!members.contains(&at)).then_some(at));
                sum.resize(*rows, 0.0);
                add_to(&mut sum[first..], &column);
            }
        }
        let component = |(rows, variables): (usize, Variables)| {
            let (members, mut columns): (Vec<_>, Vec<Vec<f64>>) = variables.into_values().unzip();
            columns.iter_mut().for_each(|column| column.resize(rows, 0.0));
            Component { members, columns }
        };
        found.into_values().map(component).collect()
    }

    /// Directions in which the `included` entries have unit information, and are independent. An
    /// entry that the information does not determine gets none.
    pub fn whitened(
        &self,
        blocks: &[ParameterBlock],
        roots: &[Root],
        included: &[bool],
    ) -> Vec<Direction> {
        let mut found = Vec::new();
        for Component { members, columns } in self.components(blocks, roots, included) {
            for (own, axis) in members.iter().zip(axes(&columns, UNDETERMINED)) {
                let Some(axis) = axis else { continue };
                let moved = members.iter().zip(axis.weights).filter(|(_, by)| *by != 0.0);
                let change =
                    moved.flat_map(|(members, by)| members.iter().map(move |&at| (at, by)));
                found.push(Direction { at: own[0], change: change.collect() });
            }
        }
        found
    }

    /// The bounds of an entry, within what its family fits.
    pub fn limits(&self, block: &ParameterBlock, at: usize) -> (f64, f64) {
        let ((least, most), (low, high)) = (self.bounds(at), block.limits);
        (low.clamp(least, most), high.clamp(least, most))
    }

    /// Moves the `unsolved` entries of `values` uphill from `old`, at which the derivatives are.
    pub fn solve(
        &self,
        blocks: &[ParameterBlock],
        (old, gradient, roots): (&[f64], &[f64], &[Root]),
        unsolved: &[bool],
        values: &mut [f64],
    ) -> Result<()> {
        let mut moved = Vec::new();
        for component in self.components(blocks, roots, unsolved) {
            let room = component.members.iter().map(|members| {
                let (at, block) = (members[0], block_of(blocks, members[0]));
                let ((least, most), (low, high)) = (self.limits(block, at), block.domain.range());
                let (down, up) = (REACH * (low - old[at]), REACH * (high - old[at]));
                ((least - old[at]).max(down).min(0.0), (most - old[at]).min(up).max(0.0))
            });
            let slope = |members: &Vec<usize>| members.iter().map(|&at| gradient[at]).sum();
            let slopes: Vec<f64> = component.members.iter().map(slope).collect();
            let steps = newton_step(&component.columns, &slopes, &room.collect::<Vec<_>>());
            for (members, step) in component.members.iter().zip(steps) {
                moved.extend(members.iter().map(|&at| (at, step)));
            }
        }
        let matrices = || blocks.iter().filter(|block| block.domain == Domain::Covariance);
        for share in std::iter::successors(Some(1.0), |share| Some(share / 2.0)).take(40) {
            for &(at, step) in &moved {
                values[at] = (old[at] + share * step).clamp(self.bounds(at).0, self.bounds(at).1);
            }
            if matrices().all(|block| is_definite(block, values)) {
                break;
            }
        }
        self.fit_shares(blocks, |at| old[at] * gradient[at], values)
    }
}

/// The step to the top of a quadratic, given a root of its curvature. A variable that would leave
/// its `room` is held at the edge, the worst first, and the others are solved again.
fn newton_step(columns: &[Vec<f64>], slopes: &[f64], room: &[(f64, f64)]) -> Vec<f64> {
    let is_pinned = |at: usize| (if slopes[at] > 0.0 { room[at].1 } else { room[at].0 }) == 0.0;
    let mut loose: Vec<usize> = (0..slopes.len()).filter(|&at| !is_pinned(at)).collect();
    let (mut steps, mut held) = (vec![0.0; slopes.len()], vec![0.0; columns[0].len()]);
    loop {
        let own: Vec<Vec<f64>> = loose.iter().map(|&at| columns[at].clone()).collect();
        let left: Vec<f64> =
            loose.iter().map(|&at| slopes[at] - dot(&columns[at], &held)).collect();
        loose.iter().for_each(|&at| steps[at] = 0.0);
        for axis in axes(&own, UNDETERMINED).into_iter().flatten() {
            let length = Some(dot(&axis.weights, &left)).filter(|length| length.is_finite());
            let weights = loose.iter().zip(&axis.weights);
            weights.for_each(|(&at, weight)| steps[at] += length.unwrap_or(0.0) * weight);
        }
        let allowed = |at: usize| steps[at].clamp(room[at].0, room[at].1);
        let outside =
            (0..loose.len()).filter(|&place| allowed(loose[place]) != steps[loose[place]]);
        let share = |place: &usize| allowed(loose[*place]) / steps[loose[*place]];
        let Some(worst) = outside.min_by(|a, b| share(a).total_cmp(&share(b))) else {
            return steps;
        };
        let (at, step) = (loose[worst], allowed(loose[worst]));
        loose.remove(worst);
        steps[at] = step;
        held.iter_mut().zip(&columns[at]).for_each(|(held, entry)| *held += step * entry);
    }
}
