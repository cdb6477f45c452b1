//! The crate's own interface, against enumeration of every path and at every instruction set.

use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array1, Array2, Axis, array};
use proptest::prelude::*;

use crate::{
    Covariance, Data, Emission, Error, FitOptions, Model, Parameters, Result, Runtime, Spec,
};

/// A model of one Gaussian column with unit variances.
#[derive(Debug)]
struct Plain {
    start: Array1<f64>,
    moves: Array2<f64>,
    means: Array1<f64>,
}

impl Plain {
    fn model(&self) -> Result<Model> {
        let values = Parameters::from([
            ("startprob".into(), self.start.clone().into_dyn()),
            ("transmat".into(), self.moves.clone().into_dyn()),
            ("means".into(), self.means.clone().into_dyn()),
            ("covars".into(), Array1::ones(self.means.len()).into_dyn()),
        ]);
        Model::new(Spec::new(self.means.len(), 1, Emission::gaussian(Covariance::Diag)), &values)
    }

    fn log_joint(&self, path: &[usize], rows: &[f64]) -> f64 {
        let seen = path.iter().zip(rows).filter(|(_, x)| !x.is_nan());
        let emitted = seen.map(|(&state, x)| {
            -((x - self.means[state]).powi(2) + std::f64::consts::TAU.ln()) / 2.0
        });
        let moved = path.windows(2).map(|pair| self.moves[[pair[0], pair[1]]].ln());
        self.start[path[0]].ln() + emitted.chain(moved).sum::<f64>()
    }

    /// The log-likelihood, the best path's log-probability, and the posteriors.
    fn enumerate(&self, rows: &[f64]) -> (f64, f64, Array2<f64>) {
        let (states, len) = (self.means.len(), rows.len() as u32);
        let path =
            |code: usize| (0..len).map(|row| code / states.pow(row) % states).collect::<Vec<_>>();
        let logs: Vec<f64> =
            (0..states.pow(len)).map(|code| self.log_joint(&path(code), rows)).collect();
        let best = logs.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = logs.iter().map(|log| (log - best).exp()).sum();
        let mut posteriors = Array2::zeros((rows.len(), states));
        for (code, log) in logs.iter().enumerate() {
            for (row, state) in path(code).into_iter().enumerate() {
                posteriors[[row, state]] += (log - best).exp() / total;
            }
        }
        (best + total.ln(), best, posteriors)
    }
}

/// Probabilities with exact zeros and tiny values, but never all zero.
fn shares(len: usize) -> impl Strategy<Value = Array1<f64>> {
    let weight = prop_oneof![4 => 0.01..1.0, 2 => Just(0.0), 1 => Just(1e-200)];
    (prop::collection::vec(weight, len), 0..len).prop_map(|(mut weights, kept)| {
        weights[kept] += 0.5;
        Array1::from(weights.clone()) / weights.iter().sum::<f64>()
    })
}

fn plain_models() -> impl Strategy<Value = Plain> {
    (1..=6usize).prop_flat_map(|states| {
        let means = prop::collection::vec(-20.0..20.0, states);
        (shares(states), prop::collection::vec(shares(states), states), means).prop_map(
            move |(start, rows, means)| Plain {
                start,
                moves: Array2::from_shape_fn((states, states), |(i, j)| rows[i][j]),
                means: means.into(),
            },
        )
    })
}

fn column(rows: &Array1<f64>) -> Result<Data<'_>> {
    Data::new(rows.view().insert_axis(Axis(1)))
}

fn runtimes() -> Result<Vec<Runtime<'static>>> {
    Runtime::instruction_sets()
        .iter()
        .map(|name| Runtime::default().with_instruction_set(name))
        .collect()
}

fn is_close(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= 1e-12 * expected.abs().max(1.0)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn inference_equals_enumeration(
        plain in plain_models(),
        rows in prop::collection::vec(prop_oneof![5 => -25.0..25.0, 1 => Just(f64::NAN)], 1..=5),
    ) {
        let (score, best, posteriors) = plain.enumerate(&rows);
        let (model, values) = (plain.model()?, Array1::from(rows.clone()));
        let data = column(&values)?;
        for runtime in runtimes()? {
            prop_assert!(is_close(model.score(&data, &runtime)?, score));
            let (found, path) = model.decode(&data, &runtime)?;
            let path: Vec<usize> = path.iter().map(|&state| state as usize).collect();
            prop_assert!(is_close(found, best) && is_close(plain.log_joint(&path, &rows), best));
            let error = (model.posteriors(&data, &runtime)? - &posteriors).abs().sum();
            prop_assert!(error < 1e-11, "the posteriors are out by {error}");
        }
    }
}

fn two_regimes() -> Plain {
    Plain {
        start: array![0.5, 0.5],
        moves: array![[0.99, 0.01], [0.02, 0.98]],
        means: array![0.0, 1.5],
    }
}

#[test]
fn a_path_far_below_the_best_is_not_lost() -> Result<()> {
    let model = Plain {
        start: array![1.0, 0.0],
        moves: array![[0.9, 0.1], [0.0, 1.0]],
        means: array![0.0, 4.0],
    }
    .model()?;
    let rows = Array1::from([vec![0.0], vec![4.0; 100], vec![0.0; 120]].concat());
    for runtime in runtimes()? {
        assert!(is_close(model.score(&column(&rows)?, &runtime)?, -1_026.264_691_996_125_7));
    }
    Ok(())
}

#[test]
fn pieces_of_a_long_sequence_equal_a_stream_of_it() -> Result<()> {
    let (model, runtime) = (two_regimes().model()?, Runtime::default());
    let (rows, _) = model.sample(30_000, None, 1, &runtime)?;
    let (data, mut stream) = (Data::new(rows.view())?, model.stream(None));
    let error = (stream.extend(rows.view(), &runtime)? - model.filter(&data, 0, &runtime)?).abs();
    assert!(error.iter().all(|&error| error < 1e-12));
    assert!(is_close(stream.log_likelihood(), model.score(&data, &runtime)?));
    assert_eq!(Array1::from(stream.flush()).mapv(u64::from), model.decode(&data, &runtime)?.1);
    Ok(())
}

#[test]
fn a_fit_recovers_its_model_with_the_same_bits_on_any_threads() -> Result<()> {
    let truth = two_regimes().model()?;
    let (rows, _) = truth.sample(40_000, None, 2, &Runtime::default())?;
    let data = Data::new(rows.view())?;
    let fit = |threads| {
        let runtime = Runtime::default().with_threads(Some(threads));
        crate::fit(truth.spec().clone(), &data, FitOptions::default(), None, &runtime)
    };
    let (alone, shared) = (fit(1)?, fit(3)?);
    assert_eq!(alone.model.parameters(), shared.model.parameters());
    assert!(alone.winner().stop.converged());
    assert!((&alone.model.parameters()["means"] - &truth.parameters()["means"]).abs().sum() < 0.05);
    Ok(())
}

#[test]
fn a_watcher_stops_a_fit_that_would_never_end() -> Result<()> {
    let truth = two_regimes().model()?;
    let (rows, _) = truth.sample(1000, None, 3, &Runtime::default())?;
    let endless = FitOptions {
        max_iterations: usize::MAX,
        tolerance: Some(0.0),
        accelerate: false,
        ..FitOptions::default()
    };
    let calls = AtomicUsize::new(0);
    let watcher = |_| calls.fetch_add(1, Ordering::Relaxed) == 0;
    let runtime = Runtime::default().with_watcher(&watcher);
    let result =
        crate::fit(truth.spec().clone(), &Data::new(rows.view())?, endless, None, &runtime);
    assert!(matches!(result, Err(Error::Interrupted)));
    assert_eq!(calls.into_inner(), 2);
    Ok(())
}

#[test]
fn a_bad_value_is_placed_in_its_sequence() -> Result<()> {
    let rows = array![0.0, 1.0, 2.0, f64::INFINITY];
    let result =
        two_regimes().model()?.score(&column(&rows)?.with_lengths(&[2, 2])?, &Runtime::default());
    assert!(matches!(result, Err(Error::Value { sequence: 1, row: 1, .. })));
    Ok(())
}
