//! Guesses at which sequences belong together.
//!
//! Under one model of them all, a sequence's expected statistics say how it differs from the rest:
//! in the states that it visits, in how it moves between them, or in what they emit.

use std::ops::Range;

use rand::RngExt;

use super::features::standardise;
use super::spaced_rows;
use crate::data::Data;
use crate::error::Result;
use crate::estep::{EStep, Swept};
use crate::model::Model;
use crate::numeric::kmeans::kmeans;
use crate::numeric::random::Random;
use crate::runtime::Runtime;
use crate::simd::lanes::{LANES, Level};
use crate::simd::panel::Panel;

/// The most statistics that are kept of the emissions, and of the chain.
const MOST_KEPT: usize = 128;

/// The most standard deviations that count, so that rare events do not make clusters of their own.
const FURTHEST: f64 = 2.5;

/// Rough nanoseconds of an E-step on one sequence, apart from its rows.
const OVERHEAD: f64 = 1e4;

/// The statistics of each of some sequences, for each of its rows and in standard units.
pub(in crate::fit) struct Portraits {
    /// A column for each statistic: first the emissions', and then the chain's.
    points: Panel,
    emitted: usize,
    level: Level,
}

impl Portraits {
    /// Those of the `sequences` of some data under a `pooled` model.
    pub fn new(
        pooled: &Model,
        (data, sequences): (&Data, &[Range<usize>]),
        runtime: &Runtime,
    ) -> Result<Self> {
        let (emitted, len) = (pooled.structure.emission_statistics, pooled.statistics_len());
        let of_chain = spaced_rows(MOST_KEPT, len - emitted).map(|at| emitted + at);
        let kept: Vec<usize> = spaced_rows(MOST_KEPT, emitted).chain(of_chain).collect();
        let cost = OVERHEAD * sequences.len() as f64;
        let found = runtime.map(sequences.to_vec(), cost, |rows| {
            let excerpt = data.excerpt(&[rows])?;
            let own = excerpt.data(false)?;
            let all = Swept(&own).expect(&[pooled], true, runtime)?.swap_remove(0).statistics;
            let size = own.rows() as f64 * own.weights().map_or(1.0, |weights| weights[0]);
            let value =
                |&at: &usize| all.get(at).filter(|sum| sum.is_finite()).unwrap_or(&0.0) / size;
            Ok(kept.iter().map(value).collect::<Vec<f64>>())
        })?;
        let mut points = Panel::zeros(kept.len(), sequences.len().div_ceil(LANES));
        for column in 0..kept.len() {
            let values = &mut points.values_mut(column)[..sequences.len()];
            let largest =
                found.iter().fold(f64::MIN_POSITIVE, |most, own| own[column].abs().max(most));
            values.iter_mut().zip(&found).for_each(|(to, own)| *to = own[column] / largest);
            standardise(values);
            values.iter_mut().for_each(|value| *value = value.clamp(-FURTHEST, FURTHEST));
        }
        Ok(Self { points, emitted: emitted.min(MOST_KEPT), level: runtime.level() })
    }

    /// Splits some `members` into `count` parts, none of them empty. Each kind of guess has its
    /// `turn`, since a difference in a few statistics is lost among the noise of all the others.
    pub fn split(
        &self,
        members: &[usize],
        count: usize,
        turn: usize,
        random: &mut Random,
    ) -> Vec<Vec<usize>> {
        let all = self.points.columns();
        let columns: Vec<usize> = match turn % 4 {
            0 => (0..all).collect(),
            1 => (self.emitted..all).collect(),
            2 if self.emitted > 0 => (0..self.emitted).collect(),
            _ => (0..count).map(|_| random.random_range(0..all)).collect(),
        };
        let mut points = Panel::zeros(columns.len(), members.len().div_ceil(LANES));
        for (at, &column) in columns.iter().enumerate() {
            let pairs = points.values_mut(at).iter_mut().zip(members);
            pairs.for_each(|(to, &member)| *to = self.points.values(column)[member]);
        }
        let mut present = vec![1.0; members.len()];
        present.resize(members.len().next_multiple_of(LANES), 0.0);
        // Seeds alone are far apart, and so find the small clusters that rounds would lose.
        let rounds = if turn / 4 % 3 == 2 { 0 } else { 10 };
        let labels = kmeans(self.level, &points, &present, count, rounds, random);
        let mut parts = vec![Vec::new(); count];
        members.iter().zip(labels).for_each(|(&member, label)| parts[label].push(member));
        for part in parts.iter_mut().filter(|part| part.is_empty()) {
            part.push(members[random.random_range(0..members.len())]);
        }
        parts
    }
}
