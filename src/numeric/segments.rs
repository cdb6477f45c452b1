//! Cuts weighted points, in the order of a key, into runs of least squared distance to their means.

use super::dot;
use crate::simd::panel::Panel;

/// Cuts are tried between this many bins of equal weight, or four for each run if that is more.
const BINS: usize = 192;

/// Running sums over the bins.
pub(crate) struct Binned {
    /// The bin of each point.
    bins: Vec<usize>,
    width: usize,
    /// Before each bin and after the last: the weight, and then the weighted sum of each column.
    sums: Vec<f64>,
}

impl Binned {
    pub fn new(points: &Panel, keys: &[f64], weights: &[f64], count: usize) -> Self {
        let mut order: Vec<usize> = (0..keys.len()).filter(|&at| weights[at] > 0.0).collect();
        order.sort_unstable_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        let (total, width) = (weights.iter().sum::<f64>(), 1 + points.columns());
        let (mut bins, mut sums) = (vec![0; keys.len()], vec![0.0; (count + 1) * width]);
        let mut before = 0.0;
        for tied in order.chunk_by(|&a, &b| keys[a] == keys[b]) {
            let bin = ((before / total * count as f64) as usize).min(count - 1);
            for &at in tied {
                (bins[at], before) = (bin, before + weights[at]);
                let sums = &mut sums[(bin + 1) * width..][..width];
                sums[0] += weights[at];
                for (column, sum) in sums[1..].iter_mut().enumerate() {
                    *sum += weights[at] * points.values(column)[at];
                }
            }
        }
        (width..sums.len()).for_each(|at| sums[at] += sums[at - width]);
        Self { bins, width, sums }
    }

    fn count(&self) -> usize {
        self.sums.len() / self.width - 1
    }

    /// How much of the sum of squares of these bins their mean explains.
    pub fn explained(&self, first: usize, end: usize) -> f64 {
        let [before, after] = [first, end].map(|bin| &self.sums[bin * self.width..][..self.width]);
        let sums = before.iter().zip(after).skip(1).map(|(before, after)| (after - before).powi(2));
        sums.sum::<f64>() / (after[0] - before[0]).max(1e-9)
    }

    /// What the best single cut explains beyond the one mean, and which points lie after it.
    pub fn best_cut(&self) -> (f64, Vec<bool>) {
        let count = self.count();
        let cuts = (1..count).map(|cut| (self.explained(0, cut) + self.explained(cut, count), cut));
        let (explained, cut) = cuts.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        (explained - self.explained(0, count), self.bins.iter().map(|&bin| bin >= cut).collect())
    }
}

/// Each point's run, among the best `runs`, by dynamic programming (Fisher, 1958).
pub(crate) fn segments(points: &Panel, keys: &[f64], weights: &[f64], runs: usize) -> Vec<usize> {
    let count = BINS.max(4 * runs);
    let binned = Binned::new(points, keys, weights, count);
    // A run is at most this long, which keeps the work near linear in a long chain.
    let longest = count.min(16 * count / runs);
    // For so many bins in each number of runs: the most explained, and where the last run starts.
    let mut best = vec![(f64::NEG_INFINITY, 0); (count + 1) * (runs + 1)];
    best[0].0 = 0.0;
    for end in 1..=count {
        let (earlier, own) = best.split_at_mut(end * (runs + 1));
        for first in end.saturating_sub(longest)..end {
            let explained = binned.explained(first, end);
            for (own, before) in own[1..=runs].iter_mut().zip(&earlier[first * (runs + 1)..]) {
                if before.0 + explained > own.0 {
                    *own = (before.0 + explained, first);
                }
            }
        }
    }
    let (mut run_of, mut end) = (vec![0; count], count);
    for run in (0..runs).rev() {
        let first = best[end * (runs + 1) + run + 1].1;
        run_of[first..end].fill(run);
        end = first;
    }
    binned.bins.iter().map(|&bin| run_of[bin]).collect()
}

/// The total weight, and the mean of each column.
pub(crate) fn weighted_mean(points: &Panel, weights: &[f64]) -> (f64, Vec<f64>) {
    let total = weights.iter().sum::<f64>() + 1e-9;
    (total, (0..points.columns()).map(|at| dot(points.values(at), weights) / total).collect())
}

/// Keys to cut by: the points along their first principal components, by power iteration.
pub(crate) fn principal_components(points: &Panel, weights: &[f64], count: usize) -> Vec<Vec<f64>> {
    const ROUNDS: usize = 12;
    let (_, means) = weighted_mean(points, weights);
    let (mut found, mut directions) = (Vec::new(), Vec::<Vec<f64>>::new());
    for _ in 0..count.min(means.len()) {
        let mut direction: Vec<f64> = (0..means.len()).map(|at| 1.0 + (at as f64).sin()).collect();
        let mut keys = vec![0.0; weights.len()];
        for round in 0..ROUNDS {
            if round > 0 {
                let weighted: Vec<f64> = keys.iter().zip(weights).map(|(key, w)| key * w).collect();
                direction = (0..means.len()).map(|at| dot(points.values(at), &weighted)).collect();
            }
            for earlier in &directions {
                let along = dot(&direction, earlier);
                direction
                    .iter_mut()
                    .zip(earlier)
                    .for_each(|(own, earlier)| *own -= along * earlier);
            }
            let length = dot(&direction, &direction).sqrt() + f64::MIN_POSITIVE;
            direction.iter_mut().for_each(|along| *along /= length);
            keys.fill(-dot(&direction, &means));
            for (column, along) in direction.iter().enumerate() {
                let values = points.values(column);
                keys.iter_mut().zip(values).for_each(|(key, value)| *key += along * value);
            }
        }
        directions.push(direction);
        found.push(keys);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_of_any_length_are_found() {
        let truth: Vec<usize> =
            [3, 100, 9, 80].iter().enumerate().flat_map(|(run, &len)| vec![run; len]).collect();
        let mut points = Panel::zeros(1, 24);
        for (at, value) in points.values_mut(0).iter_mut().enumerate() {
            *value = [0.0, 5.0, 2.0, 5.0][truth[at]] + (at as f64).sin() / 10.0;
        }
        let keys: Vec<f64> = (0..192).map(f64::from).collect();
        assert_eq!(segments(&points, &keys, &[1.0; 192], 4), truth);
    }
}
