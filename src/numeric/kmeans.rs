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
    for _ in 0..rounds {
        let before = centres.clone();
        move_centres(level, points, weights, &nearest, &mut centres);
        if centres == before {
            break;
        }
        nearest.0.values_mut(DISTANCE).fill(f64::INFINITY);
        for cluster in 0..clusters {
            nearest.offer(level, points, cluster, &centres[cluster * width..][..width]);
        }
    }
    nearest.labels()
}

/// Moves each centre to the mean of the rows that are `nearest` to it, if there are any.
fn move_centres(
    level: Level,
    points: &Panel,
    weights: &[f64],
    nearest: &Nearest,
    centres: &mut [f64],
) {
    let (width, chunks) = (points.columns(), points.chunks());
    let (labels, weights) = (&nearest.0.all()[LABEL * chunks..], weights.as_chunks().0);
    let mut own = vec![Lanes::ZERO; chunks];
    dispatch!(level, |simd| {
        for (cluster, centre) in centres.chunks_exact_mut(width.max(1)).enumerate() {
            let mut size = splat(simd, 0.0);
            for ((own, label), &weight) in own.iter_mut().zip(labels).zip(weights) {
                let is_own = label.load(simd).simd_eq(cluster as f64);
                let weight = masked(is_own, Lanes(weight).load(simd));
                (*own, size) = (weight.into(), size + weight);
            }
            let size: f64 = size.to_array().iter().sum();
            if size == 0.0 {
                continue;
            }
            for (middle, column) in centre.iter_mut().zip(points.all().chunks_exact(chunks)) {
                let mut sum = splat(simd, 0.0);
                for (weight, value) in own.iter().zip(column) {
                    sum = weight.load(simd).mul_add(value.load(simd), sum);
                }
                *middle = sum.to_array().iter().sum::<f64>() / size;
            }
        }
    });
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
