//! Keeps a state from shrinking onto a few rows, where the likelihood has no bound.
//!
//! No one floor suits every state: an idle sensor really has no spread, and three days with like
//! returns only seem to. So a spread is held above a share of its *host's*, which is the state that
//! would otherwise have its rows, and that share falls to nothing as the evidence for it grows. A
//! state with plenty of evidence is estimated by plain maximum likelihood.

use std::ops::Range;

use crate::emission::Footprint;
use crate::model::{Model, Placed, Statistics};
use crate::numeric::linalg::least_ratio;

/// The share of its host's variance that a state keeps when there is no evidence for it.
/// One or two rows say nothing of a spread, so a state with so few keeps more, up to all of it.
const LEAST_SHARE: f64 = 0.03;

/// So many rows of evidence lower that share tenfold. Twice as many leave nothing of it.
const TENFOLD_ROWS: f64 = 5.0;

/// Beyond this evidence, the share is below the precision of any variance.
const AMPLE_ROWS: f64 = 15.0;

/// What a row counts for if nothing but its value puts it in the state. Rows that happen to be
/// close, or that were rounded to one value, are of this kind.
const CHANCE_CREDIT: f64 = 0.05;

/// A positive state near zero is narrow in the data's units however wide it is in logs. Its share
/// is raised to make up for that, as far as this.
const MOST_SHARE: f64 = 2.0;

/// Floors move with the fit. A spread within this factor of its floor is left where it is, which
/// lets the objective rise and the run settle.
const SLACK: f64 = 1.25;

/// Other states' rows lie around a state if it is within about so many of their standard deviations.
const AROUND: f64 = 3.0;

/// A spike with this share of the rows around it gets no credit for being narrow when starts are
/// ranked. It gets a tenth of the variance at the second share, and so on.
const CROWDED: (f64, f64) = (0.2, 0.3);

/// The distance, in standard deviations, past which all are the same.
const FAR: f64 = 1e6;

/// What is known of the rows beforehand.
#[derive(Clone, Copy)]
pub(in crate::fit) struct Evidence {
    /// The rows that a unit of weight stands for, since weights may have been scaled.
    pub rows_per_weight: f64,
    /// The share of rows whose state is given.
    pub labelled: f64,
}

/// A spread that may need a floor, or that rests on one.
#[derive(Clone)]
pub(in crate::fit) struct Narrow {
    /// Where it is among the model's values.
    pub place: Range<usize>,
    /// The host's variance or covariance, of which the rest are shares.
    host: Vec<f64>,
    own: f64,
    floor: f64,
    /// How wide to take it in ranking starts.
    ranked: f64,
}

/// Which floors to apply.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::fit) enum Floors {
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

    /// The same for a spread that is tied to those at some `places`. It is vouched for by whichever
    /// has most evidence, and needs no floor unless they are all `narrow`.
    pub(super) fn shared(&self, places: &[usize], narrow: &[Self]) -> Option<Self> {
        places.iter().try_fold(self.clone(), |least, &at| {
            let other = narrow.iter().find(|other| other.place.contains(&at))?;
            let ratio = other.host[0] / self.host[0];
            let (floor, ranked) = (other.floor * ratio, other.ranked * ratio);
            Some(Self { floor: least.floor.min(floor), ranked: least.ranked.min(ranked), ..least })
        })
    }
}

/// The least variance at each of `len` values, for [`Update::least`](crate::params::Update).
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

    /// A distribution's host in a column, given the `distances` to all, and the rows around it.
    /// The host is the nearest large one of the wider sort, so that spikes do not host each other.
    fn host(&self, own: usize, column: usize, distances: &[f64]) -> (&Footprint, f64) {
        let print = &self.of(own)[column];
        let all = self.all[column..].iter().step_by(self.part.outputs).zip(distances);
        let others = || all.clone().filter(|(other, _)| other.place != print.place);
        let spread = || others().map(|(other, _)| other).filter(|other| !other.rests);
        let half = spread().map(|other| other.rows).sum::<f64>() / 2.0;
        let is_wide = |host: &Footprint| {
            let narrower = spread().filter(|other| other.variance <= host.variance);
            !host.rests && narrower.map(|other| other.rows).sum::<f64>() >= half
        };
        let mut host = (print, false, -1.0);
        for (other, apart) in others() {
            let claim = other.rows / (1.0 + apart);
            if claim > host.2 || !host.1 {
                let rival = (other, is_wide(other), claim);
                host = if (rival.1, rival.2) > (host.1, host.2) { rival } else { host };
            }
        }
        let near = |apart: f64| (-(apart / AROUND).powi(2) / 2.0).exp();
        (host.0, others().map(|(other, &apart)| other.rows * near(apart)).sum())
    }
}

/// How far one distribution's rows vouch for its spread in one column.
#[derive(Clone, Copy)]
struct Support {
    /// Its rows, less those that its other parameters use up.
    rows: f64,
    /// The chance that one of its rows is followed by another, or that its state is given.
    lasting: f64,
    /// Its share of the rows around it.
    alone: f64,
}

impl Support {
    /// Rows are no chance cluster if they come in runs, or if few others lie among them.
    fn evidence(self) -> f64 {
        self.rows * self.lasting.max(self.alone).powi(3).max(CHANCE_CREDIT)
    }

    /// The least share of its host's variance.
    fn floor(self) -> f64 {
        let unproven = LEAST_SHARE.max(self.rows.powi(-3).min(1.0));
        unproven * 0.1f64.powf((self.evidence() / TENFOLD_ROWS).powi(4))
    }

    /// The share at which it is ranked if it rests on a floor.
    fn ranked(self) -> f64 {
        match (self.rows < TENFOLD_ROWS, self.lasting > 0.5) {
            (true, _) => 1.0,
            (_, true) => 0.0,
            _ => 0.1f64.powf((self.alone - CROWDED.0) / (CROWDED.1 - CROWDED.0)).min(1.0),
        }
    }
}

/// The `free` spreads of a model that are short of evidence or rest on the data's resolution.
/// Without `guards`, only the resolution is a floor.
pub(super) fn find(
    model: &Model,
    statistics: Statistics,
    free: &[bool],
    known: Evidence,
    guards: bool,
) -> Vec<Narrow> {
    let (structure, states) = (&model.structure, model.states());
    let parts = structure.parts.iter().map(|part| {
        let (values, own) = (&model.values[part.values.clone()], part.statistics.clone());
        Footprints { part, all: part.family.footprints(values, &statistics.emissions[own]) }
    });
    let parts: Vec<_> = parts.filter(|part| !part.all.is_empty()).collect();
    let transitions = model.counts(statistics);
    let (mut found, mut distances) = (Vec::<Narrow>::new(), Vec::new());
    for (part, own) in parts.iter().flat_map(|part| (0..part.count()).map(move |own| (part, own))) {
        let state = |distribution: usize| distribution * states / part.count();
        let leaving = &transitions[state(own) * states..][..states];
        let staying = leaving[state(own)] / leaving.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let (first, values) = (part.part.values.start, &model.values[part.part.values.clone()]);
        distances.clear();
        let is_shared = part.of(own).first().map(|print| &print.place)
            == part.of(own).last().map(|print| &print.place);
        for (column, print) in part.of(own).iter().enumerate() {
            // Columns that share a spread pool their evidence.
            let sharing = if is_shared { part.of(own) } else { std::slice::from_ref(print) };
            let rows = sharing.iter().map(|print| print.rows).fold(0.0, f64::max);
            let rows = (rows * known.rows_per_weight - print.spent).max(0.0);
            let lasting = (staying * print.share).max(known.labelled);
            let mut support = Support { rows, lasting, alone: 0.0 };
            let place = first + print.place.start..first + print.place.end;
            let is_ample = support.evidence() > AMPLE_ROWS || !guards;
            if !free[place.start] || is_ample && !print.rests && print.variance > print.resolution {
                continue;
            }
            if distances.is_empty() {
                let plain =
                    || parts.iter().filter(|by| by.count() == states && !std::ptr::eq(*by, part));
                distances.extend((0..part.count()).map(|other| {
                    let elsewhere = plain().map(|by| by.distance(state(own), state(other)));
                    elsewhere.fold(part.distance(own, other), f64::max)
                }));
            }
            let (host, around) = part.host(own, column, &distances);
            support.alone = print.rows / (print.rows + around).max(f64::MIN_POSITIVE);
            let share = if guards && host.place != print.place { support.floor() } else { 0.0 };
            let share = (share * (host.unit / print.unit).powi(2)).min(MOST_SHARE).max(share);
            let floor = share.max(print.resolution / host.variance);
            if found.last().is_none_or(|last| last.place != place) {
                let (own, host) = match place.len() {
                    1 => (print.variance / host.variance, vec![host.variance]),
                    _ => {
                        let host = values[host.place.clone()].to_vec();
                        (least_ratio(&values[print.place.clone()], &host), host)
                    }
                };
                found.push(Narrow { place, host, own, floor, ranked: 0.0 });
            }
            let Some(narrow) = found.last_mut() else { continue };
            narrow.floor = narrow.floor.min(floor);
            // A column that is as tied in the host says nothing for this state.
            if print.rests && 2.0 * print.variance < host.variance || narrow.own < share * SLACK {
                narrow.ranked = narrow.ranked.max(support.ranked());
            }
        }
    }
    found
}
