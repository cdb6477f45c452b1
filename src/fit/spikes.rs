//! Keeps a state from shrinking onto a few rows, where the likelihood has no bound.
//!
//! No one floor suits every state: an idle sensor really has no spread, and three days with like
//! returns only seem to. So a spread is held above a share of its *host's*, which is the state that
//! would otherwise have its rows, and that share falls to nothing as the evidence for it grows. A
//! state with plenty of evidence is estimated by plain maximum likelihood.

use std::ops::Range;

use crate::emission::Footprint;
use crate::math::linalg::least_ratio;
use crate::model::{Model, Placed};

/// The share of its host's variance that a state keeps when there is no evidence for it.
const LEAST_SHARE: f64 = 0.03;

/// So many rows of evidence lower that share tenfold. Twice as many lower it ten thousandfold.
const TENFOLD_ROWS: f64 = 5.0;

/// Beyond this evidence, the share is below the precision of any variance.
const AMPLE_ROWS: f64 = 30.0;

/// What a row counts for if nothing but its value puts it in the state. Rows that happen to be
/// close, or that were rounded to one value, are of this kind.
const CHANCE_CREDIT: f64 = 0.1;

/// A state that is small in the data's units must be this wide for its size, beside its host.
const MOST_SHARE: f64 = 0.5;

/// Floors move with the fit. A spread within this factor of its floor is left where it is, which
/// lets the objective rise and the run settle.
const SLACK: f64 = 1.25;

/// Starts are ranked as if a credible point mass had this share of its host's variance.
const RANKED_SHARE: f64 = 0.1;

/// The distance, in standard deviations, past which all are the same.
const FAR: f64 = 1e6;

/// What is known of the rows beforehand.
#[derive(Clone, Copy)]
pub(super) struct Evidence {
    /// The rows that a unit of weight stands for, since weights may have been scaled down.
    pub rows_per_weight: f64,
    /// The share of rows whose state is given.
    pub labelled: f64,
}

/// A spread that may need a floor, or that rests on one.
#[derive(Clone)]
pub(super) struct Narrow {
    /// Where it is among the model's values.
    place: Range<usize>,
    /// The host's variance or covariance, of which the rest are shares.
    host: Vec<f64>,
    own: f64,
    floor: f64,
    /// How wide to take it in ranking starts.
    ranked: f64,
}

/// Which floors to apply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Floors {
    /// No spread shrinks below its floor, and none is raised to it.
    Held,
    /// A spread that is well below its floor is raised, which can lower the objective.
    Raised,
    /// A spread that rests on a floor is widened, so that a spike does not win a ranking.
    Ranked,
}

impl Narrow {
    pub fn is_below_floor(&self) -> bool {
        self.own * SLACK < self.floor
    }

    pub fn is_spike(&self) -> bool {
        self.ranked > self.own
    }
}

/// The least variance at each of `len` values, for [`Update::least`](crate::parameter::Update).
pub(super) fn least_variances(narrow: &[Narrow], floors: Floors, len: usize) -> Vec<f64> {
    let mut least = vec![0.0; if narrow.is_empty() { 0 } else { len }];
    for each in narrow {
        let share = match floors {
            Floors::Ranked => each.ranked,
            Floors::Raised if each.is_below_floor() => each.floor,
            _ => each.floor.min(each.own),
        };
        least[each.place.clone()].iter_mut().zip(&each.host).for_each(|(to, of)| *to = share * of);
    }
    least
}

/// One part's footprints, by distribution and then by column.
struct Footprints<'a> {
    part: &'a Placed,
    all: Vec<Footprint>,
}

impl Footprints<'_> {
    fn count(&self) -> usize {
        self.all.len() / self.part.outputs
    }

    fn of(&self, distribution: usize) -> &[Footprint] {
        &self.all[distribution * self.part.outputs..][..self.part.outputs]
    }

    /// How many of `other`'s standard deviations away `own` is, in the column where that is most.
    fn distance(&self, own: usize, other: usize) -> f64 {
        let pairs = self.of(own).iter().zip(self.of(other));
        let apart = pairs.map(|(a, b)| ((a.centre - b.centre).abs() / b.variance.sqrt()).min(FAR));
        apart.fold(0.0, f64::max)
    }
}

/// The `free` spreads of a model that are short of evidence or rest on the data's resolution.
/// Without `guards`, only the resolution is a floor.
pub(super) fn find(
    model: &Model,
    statistics: &[f64],
    free: &[bool],
    evidence: Evidence,
    guards: bool,
) -> Vec<Narrow> {
    let (structure, states) = (&model.structure, model.states());
    let parts = structure.parts.iter().map(|part| {
        let (values, own) = (&model.values[part.values.clone()], part.statistics.clone());
        Footprints { part, all: part.family.footprints(values, &statistics[own]) }
    });
    let parts: Vec<_> = parts.filter(|part| !part.all.is_empty()).collect();
    if parts.is_empty() {
        return Vec::new();
    }
    let moves = model.move_counts(statistics);
    let staying = |state: usize| {
        let row = &moves[state * states..][..states];
        row[state] / row.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    };
    let mut found: Vec<Narrow> = Vec::new();
    for part in &parts {
        let state = |distribution: usize| distribution * states / part.count();
        for own in 0..part.count() {
            let (staying, mut distances) = (staying(state(own)), Vec::new());
            for (column, print) in part.of(own).iter().enumerate() {
                let lasting = (staying * print.share).max(evidence.labelled);
                let rows = |sure: f64| {
                    let credit = (sure * sure).max(CHANCE_CREDIT);
                    (credit * print.rows * evidence.rows_per_weight - print.spent).max(0.0)
                };
                let first = part.part.values.start;
                let place = first + print.place.start..first + print.place.end;
                if !free[place.start] || rows(lasting) > AMPLE_ROWS && !print.rests {
                    continue;
                }
                if distances.is_empty() {
                    let plain = || parts.iter().filter(|other| other.count() == states);
                    distances.extend((0..part.count()).map(|other| {
                        let elsewhere = plain().map(|by| by.distance(state(own), state(other)));
                        elsewhere.fold(part.distance(own, other), f64::max)
                    }));
                }
                let others = (0..part.count()).map(|other| &part.of(other)[column]);
                let others = others.zip(&distances).filter(|(other, _)| other.place != print.place);
                let claim = |(other, apart): &(&Footprint, &f64)| other.rows / (1.0 + **apart);
                let host = others.clone().max_by(|a, b| claim(a).total_cmp(&claim(b)));
                let host = host.map_or(print, |(host, _)| host);
                // Rows are no chance cluster if they come in runs, or if few others lie among them.
                let around: f64 =
                    others.map(|(other, apart)| other.rows * (-apart * apart / 2.0).exp()).sum();
                let sure = lasting.max(print.rows / (print.rows + around).max(f64::MIN_POSITIVE));
                let values = &model.values[part.part.values.clone()];
                let is_guarded = guards && host.place != print.place;
                let narrow = narrow(print, host, values, (rows(sure), sure), is_guarded, place);
                match found.last_mut().filter(|last| last.place == narrow.place) {
                    // Columns that share a spread pool their evidence.
                    Some(last) => {
                        last.floor = last.floor.min(narrow.floor);
                        last.ranked = last.ranked.max(narrow.ranked);
                    }
                    None => found.push(narrow),
                }
            }
        }
    }
    found
}

/// Weighs a spread against its host's, given its `rows` of evidence and how `sure` each row is.
fn narrow(
    print: &Footprint,
    host: &Footprint,
    values: &[f64],
    (rows, sure): (f64, f64),
    is_guarded: bool,
    place: Range<usize>,
) -> Narrow {
    let share = f64::from(is_guarded) * LEAST_SHARE * 0.1f64.powf((rows / TENFOLD_ROWS).powi(2));
    let share = (share * (host.unit / print.unit).powi(2)).clamp(share, MOST_SHARE);
    let floor = share.max(print.resolution / host.variance);
    let (own, spread) = match place.len() {
        1 => (print.variance / host.variance, vec![host.variance]),
        _ => {
            let spread = values[host.place.clone()].to_vec();
            (least_ratio(&values[print.place.clone()], &spread), spread)
        }
    };
    // A column that is as tied in the host says nothing for this state.
    let rests = print.rests && 2.0 * print.variance < host.variance || own < share * SLACK;
    let is_credible = sure > 0.5 && rows > TENFOLD_ROWS;
    let ranked = f64::from(rests) * if is_credible { RANKED_SHARE } else { 1.0 };
    Narrow { place, host: spread, own, floor, ranked }
}
