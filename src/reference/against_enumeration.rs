//! The reference against the definitions themselves: sums and maxima over every path.

use ndarray::{Array1, Array2};
use rand::RngExt;

use super::{Trellis, filtered, log_likelihood, posteriors};
use crate::numeric::random::stream;

/// Any weights will do, as no recursion needs them to sum to one. Only state 0 is always possible.
fn trellis(states: usize, rows: usize, matrices: usize, seed: u64) -> Trellis {
    let mut random = stream(seed, 0);
    let mut log = |state: usize| match state > 0 && random.random_bool(0.2) {
        true => f64::NEG_INFINITY,
        false => random.random_range(-3.0..0.0),
    };
    Trellis {
        initial: Array1::from_shape_fn(states, &mut log),
        densities: Array2::from_shape_fn((rows, states), |(_, j)| log(j)),
        transitions: (0..matrices)
            .map(|_| Array2::from_shape_fn((states, states), |(_, j)| log(j)))
            .collect(),
    }
}

/// Each path through the first `rows`, with its joint probability with them.
fn paths(trellis: &Trellis, rows: usize) -> Vec<(Vec<usize>, f64)> {
    let states = trellis.initial.len();
    let with_joint = |code: usize| {
        let q: Vec<usize> = (0..rows as u32).map(|t| code / states.pow(t) % states).collect();
        let moved: f64 = (1..rows).map(|t| trellis.a(t)[[q[t - 1], q[t]]]).sum();
        let emitted: f64 = (0..rows).map(|t| trellis.densities[[t, q[t]]]).sum();
        let joint = (trellis.initial[q[0]] + moved + emitted).exp();
        (q, joint)
    };
    (0..states.pow(rows as u32)).map(with_joint).collect()
}

/// The mean of some function of the path, given the rows.
fn mean(paths: &[(Vec<usize>, f64)], of: impl Fn(&[usize]) -> usize) -> f64 {
    let sum: f64 = paths.iter().map(|(q, joint)| of(q) as f64 * joint).sum();
    sum / paths.iter().map(|(_, joint)| joint).sum::<f64>()
}

fn check(trellis: &Trellis) {
    let near = |a: f64, b: f64| assert!((a - b).abs() < 1e-12, "{a} against {b}");
    let rows = trellis.densities.nrows();
    let (all, alpha, beta) = (paths(trellis, rows), trellis.forward(), trellis.backward());
    near(log_likelihood(&alpha), all.iter().map(|(_, joint)| joint).sum::<f64>().ln());
    for ((t, j), &found) in filtered(&alpha).indexed_iter() {
        near(found, mean(&paths(trellis, t + 1), |q| usize::from(q[t] == j)));
    }
    for ((t, j), &found) in posteriors(&alpha, &beta).indexed_iter() {
        near(found, mean(&all, |q| usize::from(q[t] == j)));
    }
    for ((i, j), &found) in trellis.transition_counts(&alpha, &beta).indexed_iter() {
        near(found, mean(&all, |q| q.windows(2).filter(|pair| *pair == [i, j]).count()));
    }
    let best = all.iter().map(|(_, joint)| *joint).fold(0.0, f64::max);
    let (path, log) = trellis.viterbi();
    near(log, best.ln());
    assert!(all.contains(&(path, best)));
}

#[test]
fn the_reference_equals_enumeration_of_paths() {
    for (states, rows) in [(1, 3), (2, 1), (2, 7), (3, 2), (3, 5), (4, 4)] {
        for seed in 0..8 {
            check(&trellis(states, rows, 1, seed));
            check(&trellis(states, rows, rows, seed));
        }
    }
}
