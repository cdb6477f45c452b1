//! What a fit of a mixture of chains does differently: its sample, and the order of its states.

use std::ops::Range;

use super::init::{NEGLIGIBLE_WEIGHT, spaced_rows};
use super::problem::Problem;
use crate::model::Model;

/// A sample has at least so many sequences for each cluster, and so many rows of each.
const LEAST_SEQUENCES: usize = 64;
const LEAST_ROWS: usize = 256;

impl Problem {
    /// Whether it has several clusters.
    pub fn is_mixture(&self) -> bool {
        self.structure.chain.clusters.len() > 1
    }

    /// Whether its starts come from partitions of the sequences. Given values are a start by
    /// themselves only if they tell the clusters apart, which EM could never do.
    pub fn needs_partitions(&self) -> bool {
        let count = self.structure.chain.clusters.len();
        let has_twins = || (0..count).any(|a| (0..a).any(|b| self.are_alike(a, b)));
        let is_open = || self.needs_starts() || self.options.starts > Some(1) || has_twins();
        self.is_mixture() && self.options.resume.is_none() && is_open()
    }

    /// Whether nothing tells two clusters apart beforehand, except perhaps their odds.
    pub fn are_alike(&self, a: usize, b: usize) -> bool {
        let (clusters, mut order) = (&self.structure.chain.clusters, self.identity());
        clusters[a].clone().zip(clusters[b].clone()).for_each(|(a, b)| order.swap(a, b));
        clusters[a].len() == clusters[b].len() && self.is_symmetric(&order)
    }

    fn identity(&self) -> Vec<usize> {
        (0..self.spec.states).collect()
    }

    /// If there are clusters to sort: those that are alike from the likeliest down, at the mean
    /// covariates, and like states within each by their means.
    pub fn clustered_order(&self, model: &Model) -> Option<Vec<usize>> {
        let (chain, options) = (&self.structure.chain, &self.options);
        if chain.clusters.is_empty() || !options.sort_states || options.resume.is_some() {
            return None;
        }
        let (by_mean, mut order) = (self.state_order(model), self.identity());
        for cluster in &chain.clusters {
            let mut sorted = self.identity();
            sorted
                .splice(cluster.clone(), by_mean.iter().copied().filter(|at| cluster.contains(at)));
            if self.is_symmetric(&sorted) {
                order[cluster.clone()].copy_from_slice(&sorted[cluster.clone()]);
            }
        }
        if options.given.contains_key("startprob_coef") {
            return Some(order);
        }
        let starts = model.start_probabilities(&self.survey.means());
        for (a, earlier) in chain.clusters.iter().enumerate() {
            for (b, later) in chain.clusters.iter().enumerate().skip(a + 1) {
                let share =
                    |own: &Range<usize>| own.clone().map(|at| starts[order[at]]).sum::<f64>();
                if share(later) > share(earlier) && self.are_alike(a, b) {
                    earlier.clone().zip(later.clone()).for_each(|(a, b)| order.swap(a, b));
                }
            }
        }
        Some(order)
    }

    /// A sample of about `wanted` rows. Clusters show only among many sequences, so it takes the
    /// first rows of more of them rather than all of a few, unless some states come only late.
    pub fn heads(
        &self,
        (lengths, weights): (&[usize], Option<&[f64]>),
        wanted: usize,
    ) -> Vec<Range<usize>> {
        let chain = &self.structure.chain;
        let least = NEGLIGIBLE_WEIGHT * weights.into_iter().flatten().fold(0.0, |a, &b| b.max(a));
        let (mut counted, mut first) = (Vec::new(), 0);
        for (at, length) in lengths.iter().enumerate() {
            counted.extend(
                weights.is_none_or(|all| all[at] >= least).then_some(first..first + length),
            );
            first += length;
        }
        let mean = counted.iter().map(Range::len).sum::<usize>().div_ceil(counted.len());
        let count = (wanted / mean).max(LEAST_SEQUENCES * chain.clusters.len()).min(counted.len());
        let is_whole = chain.is_left_right() || chain.layers.ends;
        let longest = if is_whole { first } else { (2 * wanted / count).max(LEAST_ROWS) };
        let head = |at: usize| counted[at].start..counted[at].end.min(counted[at].start + longest);
        spaced_rows(count, counted.len()).map(head).collect()
    }
}
