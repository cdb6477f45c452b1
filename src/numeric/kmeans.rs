//! Weighted k-means with k-means++ seeding, for starting values.

use super::random::{Random, choose};
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// The cluster of each row of `points` after at most `rounds` of Lloyd's algorithm.
pub(crate) fn kmeans(
    level: Level,
    points: &Panel,
    weights: &[f64],
    clusters: usize,
    rounds: usize,
    random: &mut Random,
) -> Vec<usize> {
    let width = points.columns();
    let mut nearest = Nearest::new(points);
    let mut centres = Vec::with_capacity(clusters * width);
    for cluster in 0..clusters {
        let distances = nearest.0.values(DISTANCE).iter().map(|distance| distance.min(1e100));
        let seed = choose(distances.zip(weights).map(|(d, weight)| (d + 1e-100) * weight), random);
        centres.extend((0..width).map(|column| points.values(column)[seed]));
        nearest.offer(level, points, cluster, &centres[cluster * width..]);
    }
    let mut labels = nearest.labels();
    for _ in 0..rounds {
        move_centres(points, weights, &labels, clusters, &mut centres);
        nearest.0.values_mut(DISTANCE).fill(f64::INFINITY);
        for cluster in 0..clusters {
            nearest.offer(level, points, cluster, &centres[cluster * width..][..width]);
        }
        if std::mem::replace(&mut labels, nearest.labels()) == labels {
            break;
        }
    }
    labels
}

fn move_centres(
    points: &Panel,
    weights: &[f64],
    labels: &[usize],
    clusters: usize,
    out: &mut [f64],
) {
    let mut sizes = vec![0.0; clusters];
    labels.iter().zip(weights).for_each(|(&label, weight)| sizes[label] += weight);
    for column in 0..points.columns() {
        let mut sums = vec![0.0; clusters];
        for ((&label, weight), value) in labels.iter().zip(weights).zip(points.values(column)) {
            sums[label] += weight * value;
        }
        for cluster in (0..clusters).filter(|&cluster| sizes[cluster] > 0.0) {
            out[cluster * points.columns() + column] = sums[cluster] / sizes[cluster];
        }
    }
}

const DISTANCE: usize = 0;
const LABEL: usize = 1;

/// For each row, the squared distance to the nearest centre so far, and that centre.
struct Nearest(Panel);

impl Nearest {
    fn new(points: &Panel) -> Self {
        let mut nearest = Panel::zeros(2, points.chunks());
        nearest.values_mut(DISTANCE).fill(f64::INFINITY);
        Self(nearest)
    }

    fn offer(&mut self, level: Level, points: &Panel, cluster: usize, centre: &[f64]) {
        let chunks = points.chunks();
        let (distances, labels) = self.0.all_mut().split_at_mut(chunks);
        let points = points.all();
        dispatch!(level, |simd| {
            for chunk in 0..chunks {
                let mut distance = splat(simd, 0.0);
                for (column, &middle) in centre.iter().enumerate() {
                    let offset = points[column * chunks + chunk].load(simd) - middle;
                    distance = offset.mul_add(offset, distance);
                }
                let best = distances[chunk].load(simd);
                let label = splat(simd, cluster as f64);
                labels[chunk] =
                    distance.simd_lt(best).select(label, labels[chunk].load(simd)).into();
                distances[chunk] = distance.min(best).into();
            }
        });
    }

    fn labels(&self) -> Vec<usize> {
        self.0.values(LABEL).iter().map(|&label| label as u32 as usize).collect()
    }
}
