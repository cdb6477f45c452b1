//! The step of online EM for values whose statistics say nothing at other values, such as slopes.
//!
//! The earlier batches were at their maximum, so such values take one step of Fisher scoring with
//! the gradient of the new batch and the information of them all. That is Titterington's recursion,
//! which agrees with online EM to first order. A long step is repeated from where it ends, with the
//! earlier batches pulling back, since information from far off the maximum would never be outweighed.
//!
//! Early batches are often separated. Their maximum is then at infinity, where they leave no
//! information, so the step would have no bound and no way back. A standard normal prior on logs and
//! log odds gives both: its curvature damps every step, and its pull is used only on values that it
//! would move far, so it biases nothing that the rows determine. A batch with none before it takes
//! the whole pull on its large predictors, so that its statistics are gathered at finite values.

use std::ops::Range;

use super::memory::presence;
use crate::error::Result;
use crate::fit::constraints::add_penalty_derivatives;
use crate::model::Model;
use crate::numeric::dot;
use crate::numeric::linalg::combined;
use crate::params::{Derivatives, Domain, ParameterBlock, ParameterMap, Root};

/// A predictor has run away if the prior would move it by more than this, in standard units.
const RUNAWAY: f64 = 2.0;

/// A step is long if it moves a predictor by more than this, in those units.
const LONG: f64 = 0.1;

/// The prior's standard deviation for an intercept in the data's units. Were it as narrow as the
/// slopes', those would take up a gap in the level.
const VAGUE: f64 = 30.0;

/// The prior on the coefficients of one predictor.
struct Anchor {
    root: Root,
    /// The intercept that favours nothing, if that does not depend on the data's units.
    neutral: Option<f64>,
}

impl Anchor {
    /// Some coefficients, or changes in them, in standard units.
    fn standardised(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let own: Vec<f64> = self.root.entries.iter().map(|&at| value(at)).collect();
        combined(&self.root.columns, &own)
    }

    /// How far some `values` are from its centre, in those units.
    fn away(&self, values: &[f64]) -> Vec<f64> {
        let mut away = self.standardised(|at| values[at]);
        away[0] = self.neutral.map_or(0.0, |neutral| away[0] - neutral);
        away
    }

    fn curvature(&self) -> Root {
        let mut root = self.root.clone();
        let levels = root.columns.iter_mut().flat_map(|column| column.first_mut());
        levels.filter(|_| self.neutral.is_none()).for_each(|level| *level /= VAGUE);
        root
    }

    fn add_gradient(&self, values: &[f64], share: f64, gradient: &mut [f64]) {
        let away = self.away(values);
        for (&at, column) in self.root.entries.iter().zip(&self.root.columns) {
            gradient[at] -= share * dot(column, &away);
        }
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

fn anchors(model: &Model, are_scored: &[bool]) -> Vec<Anchor> {
    let blocks = &model.structure.blocks;
    let (mut found, neutral) = (Vec::new(), model.structure.chain.neutral());
    let intensities = blocks.iter().find(|block| block.in_logs).map_or(0, |block| block.offset);
    for block in blocks {
        let Some(standard) = &block.standard else { continue };
        for (row, first) in block.range().step_by(block.row_len()).enumerate() {
            let mut entries: Vec<usize> = (first..first + block.row_len()).collect();
            let mut centre = standard.is_of_odds.then_some(0.0);
            if entries.len() == standard.places.len() {
                entries.insert(0, intensities + row);
                centre = Some(neutral[intensities + row].ln());
            }
            if entries.iter().any(|&at| are_scored[at]) {
                let root = Root { entries, columns: standard.columns() };
                found.push(Anchor { root, neutral: centre });
            }
        }
    }
    found
}

/// The quadratic that stands for all the batches, with any intensities beside slopes as their logs.
pub(super) struct Scoring {
    /// The rows that all the statistics rest on, and those of the batch.
    pub rows: f64,
    pub own_rows: f64,
    are_scored: Vec<bool>,
    blocks: Vec<ParameterBlock>,
    map: ParameterMap,
    logged: Range<usize>,
    old: Vec<f64>,
    gradient: Vec<f64>,
    roots: Vec<Root>,
    anchors: Vec<Anchor>,
}

impl Scoring {
    /// `total` are the statistics of all the batches, and `forgotten` is the share that the earlier
    /// ones have just lost, which any ridge must not lose.
    pub fn new(
        model: &Model,
        (map, are_scored): (&ParameterMap, Vec<bool>),
        (total, batch): (&[f64], &[f64]),
        forgotten: f64,
    ) -> Result<Self> {
        let (structure, len) = (&model.structure, model.values.len());
        let (mut unused, mut ridge, mut roots) = (vec![0.0; len], vec![0.0; len], Vec::new());
        let mut derivatives = Derivatives::new(&mut unused, &are_scored, &mut roots);
        model.derivatives(structure.statistics(total), &mut derivatives)?;
        add_penalty_derivatives(model, &mut Derivatives::new(&mut ridge, &are_scored, &mut roots));
        let mut gradient = model.gradient_from(batch)?;
        gradient.iter_mut().zip(ridge).for_each(|(own, pull)| *own += forgotten * pull);

        let (mut blocks, mut map) = (structure.blocks.clone(), map.clone());
        let (logged, mut old) = (take_logs(&mut blocks, &mut map), model.values.to_vec());
        for (&at, column) in
            roots.iter_mut().flat_map(|root| root.entries.iter().zip(&mut root.columns))
        {
            column.iter_mut().filter(|_| logged.contains(&at)).for_each(|entry| *entry *= old[at]);
        }
        for at in logged.clone() {
            (gradient[at], old[at]) = (gradient[at] * old[at], old[at].max(f64::MIN_POSITIVE).ln());
        }
        let anchors = anchors(model, &are_scored);
        roots.extend(anchors.iter().map(Anchor::curvature));
        let [rows, own_rows] = [total, batch].map(|statistics| presence(model, statistics)[0].1);
        Ok(Self { rows, own_rows, are_scored, blocks, map, logged, old, gradient, roots, anchors })
    }

    /// Adds the pull of the `earlier` batches toward the values that they left.
    pub fn pulled_by(mut self, earlier: &Self) -> Self {
        for Root { entries, columns } in &earlier.roots {
            let moves: Vec<f64> =
                entries.iter().map(|&at| self.old[at] - earlier.old[at]).collect();
            let moved = combined(columns, &moves);
            entries
                .iter()
                .zip(columns)
                .for_each(|(&at, own)| self.gradient[at] -= dot(own, &moved));
        }
        self
    }

    fn large(&self) -> impl Iterator<Item = &Anchor> {
        self.anchors.iter().filter(|anchor| largest(&anchor.away(&self.old)) > RUNAWAY)
    }

    /// The values, with intensities as their logs, and some predictors at the prior's centre.
    fn centred<'a>(&self, anchors: impl Iterator<Item = &'a Anchor>) -> Vec<f64> {
        let mut values = self.old.clone();
        for anchor in anchors.filter(|own| own.root.entries.iter().all(|&at| self.are_scored[at])) {
            let level = anchor.neutral.unwrap_or_else(|| anchor.standardised(|at| self.old[at])[0]);
            anchor.root.entries.iter().for_each(|&at| values[at] = 0.0);
            values[anchor.root.entries[0]] = level;
        }
        values
    }

    /// The values with any predictors that are [`far`](Self::far) for the batch begun again. So are
    /// large intensities, which EM is slow to lower as it credits them with unseen jumps.
    pub fn restarted(&self, values: &[f64]) -> Option<Vec<f64>> {
        let far = self.far(self.own_rows).map(|(at, _)| &self.anchors[at]);
        let fast = self.large().filter(|own| self.logged.contains(&own.root.entries[0]));
        let centred = self.centred(far.chain(fast));
        let is_moved: Vec<bool> = centred.iter().zip(&self.old).map(|(a, b)| a != b).collect();
        let is_any = is_moved.contains(&true);
        let pairs = self.without_logs(centred).into_iter().zip(values).zip(is_moved);
        is_any.then(|| {
            pairs.map(|((new, &old), is_moved)| if is_moved { new } else { old }).collect()
        })
    }

    /// For a batch with none before it: the prior on any large predictors in their place, and the
    /// nats that it could be worth to the batch.
    pub fn prior(mut self) -> (Self, f64) {
        let aways = self.large().flat_map(|own| own.away(&self.old));
        let squares: f64 = aways.map(|away| away * away).sum();
        self.old = self.centred(self.large());
        (self, squares / 2.0)
    }

    /// The values after the step, and whether it was long. The best change in a log is the log of one
    /// plus the step, so a very long one is shortened to about that.
    pub fn stepped(&self) -> Result<(Vec<f64>, bool)> {
        let mut values = self.solve(&self.gradient)?;
        let lengths = self.anchors.iter().map(|anchor| self.length(anchor, &values));
        let length = lengths.fold(0.0, f64::max);
        if length > 1.0 {
            let (share, pairs) = ((1.0 + length.ln()) / length, values.iter_mut().zip(&self.old));
            pairs.for_each(|(new, old)| *new = old + share * (*new - old));
        }
        Ok((self.without_logs(values), length > LONG))
    }

    /// The predictors that are further out than so many `rows` can show, each with the share of it
    /// that is. Those rule out only what they would have shown once.
    pub fn far(&self, rows: f64) -> impl Iterator<Item = (usize, f64)> {
        let excess = move |anchor: &Anchor| 1.0 - rows.ln_1p() / largest(&anchor.away(&self.old));
        self.anchors.iter().map(excess).enumerate().filter(|(_, share)| *share > 0.0)
    }

    /// Some `values` with any predictors that have run away drawn toward their posterior mode, until
    /// they are not [`far`](Self::far) for so many `rows`.
    pub fn drawn_in(&self, values: &[f64], rows: f64) -> Result<Option<Vec<f64>>> {
        let mode = |shares: &[(&Anchor, f64)]| {
            let others = self.gradient.iter().zip(&self.are_scored);
            let mut pull: Vec<f64> = others.map(|(&own, &is)| if is { 0.0 } else { own }).collect();
            shares.iter().for_each(|(own, share)| own.add_gradient(&self.old, *share, &mut pull));
            self.solve(&pull)
        };
        let mut far: Vec<_> =
            self.far(rows).map(|(at, share)| (&self.anchors[at], share)).collect();
        if !far.is_empty() {
            let drawn = mode(&far)?;
            far.retain(|(anchor, _)| self.length(anchor, &drawn) > RUNAWAY);
        }
        if far.is_empty() {
            return Ok(None);
        }
        let drawn = self.without_logs(mode(&far)?);
        let chosen = |at: usize| if self.are_scored[at] { drawn[at] } else { values[at] };
        Ok(Some((0..values.len()).map(chosen).collect()))
    }

    /// How far one predictor has moved in some `values`, in standard units.
    fn length(&self, anchor: &Anchor, values: &[f64]) -> f64 {
        largest(&anchor.standardised(|at| values[at] - self.old[at]))
    }

    fn solve(&self, gradient: &[f64]) -> Result<Vec<f64>> {
        let (mut values, at_old) = (self.old.clone(), (&self.old[..], gradient, &self.roots[..]));
        self.map.solve(&self.blocks, at_old, &self.are_scored, &mut values).map(|()| values)
    }

    fn without_logs(&self, mut values: Vec<f64>) -> Vec<f64> {
        values[self.logged.clone()].iter_mut().for_each(|log| *log = log.exp());
        values
    }
}

/// Makes some `blocks` and their `map` those of the logs of any intensities beside slopes, and
/// returns the places of those.
fn take_logs(blocks: &mut [ParameterBlock], map: &mut ParameterMap) -> Range<usize> {
    let logs = |(low, high): (f64, f64)| (low.max(0.0).ln(), high.ln());
    let Some(block) = blocks.iter_mut().find(|block| block.in_logs) else { return 0..0 };
    // An intensity that was held at the largest number could not be drawn in with its slopes.
    (block.domain, block.limits) = (Domain::Real, logs((block.limits.0, f64::INFINITY)));
    map.change_bounds(block.range(), logs);
    block.range()
}
