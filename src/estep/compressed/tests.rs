//! N-grams against rows. The Python tests compare whole updates with independent ones.

use ndarray::{Array1, Array2, Axis};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rand::RngExt;

use super::Compressed;
use crate::data::profile::Profile;
use crate::estep::{EStep, Swept};
use crate::numeric::random::stream;
use crate::{Data, Emission, Model, Parameters, Result, Runtime, Spec};

fn model(transitions: Array2<f64>, table: Array2<f64>) -> Result<Model> {
    let (states, symbols) = table.dim();
    let shares =
        |rows: Array2<f64>| (&rows / &rows.sum_axis(Axis(1)).insert_axis(Axis(1))).into_dyn();
    let values = Parameters::from([
        ("startprob".into(), Array1::from_elem(states, 1.0 / states as f64).into_dyn()),
        ("transmat".into(), shares(transitions)),
        ("emissionprob".into(), shares(table)),
    ]);
    Model::new(Spec::new(states, 1, Emission::Categorical { symbols }), &values)
}

fn compressed(model: &Model, data: &Data, runtime: &Runtime) -> Result<Compressed> {
    let profiles = Profile::of(&model.structure.inputs, data, runtime)?;
    let compressed = Compressed::new(&model.structure, data, (&profiles, data.rows()), runtime)?;
    Ok(compressed.expect("the data suits it"))
}

/// What an M-step makes of the statistics, since those of symbols have more than one layout.
fn summary(model: &Model, (log_likelihood, statistics): (f64, Vec<f64>)) -> Vec<f64> {
    let (part, mut values) = (&model.structure.parts[0], model.values.to_vec());
    let (free, prior) = (vec![true; values.len()], vec![Default::default(); values.len()]);
    let mut update = crate::params::Update {
        values: &mut values,
        free: &free,
        prior: &prior,
        least: &[],
        ties: &[],
    };
    let (emitted, chain) = statistics.split_at(model.structure.emission_statistics);
    part.family.update(emitted, &mut update.part(part.values.clone()));
    [&[log_likelihood], chain, &values].concat()
}

/// A random case. With little `leaving` and little `contrast`, the chain never forgets.
#[derive(Debug)]
struct Case {
    states: usize,
    symbols: usize,
    lengths: Vec<usize>,
    leaving: f64,
    contrast: f64,
    missing: f64,
}

fn cases() -> impl Strategy<Value = Case> {
    let lengths = vec(prop_oneof![1..4usize, 4..300usize, 16_000..40_000usize], 0..4);
    let shares = (select(&[1.0, 1e-2, 1e-7]), select(&[5.0, 1e-3]), select(&[0.0, 0.2]));
    (2..=8usize, 2..12usize, lengths, shares).prop_map(|(states, symbols, lengths, shares)| {
        let (lengths, (leaving, contrast, missing)) = ([lengths, vec![2000]].concat(), shares);
        Case { states, symbols, lengths, leaving, contrast, missing }
    })
}

fn check(Case { states, symbols, lengths, leaving, contrast, missing }: Case) -> Result<()> {
    let mut random = stream(0, lengths.iter().sum());
    let transitions = Array2::from_shape_fn((states, states), |(i, j)| {
        f64::from(i == j) + leaving * random.random_range(0.1..1.0)
    });
    let table =
        Array2::from_shape_fn((states, symbols), |_| 1.0 + contrast * random.random::<f64>());
    let rows = Array2::from_shape_fn((lengths.iter().sum(), 1), |_| {
        if random.random_bool(missing) { f64::NAN } else { random.random_range(0..symbols) as f64 }
    });
    let weights: Vec<f64> = lengths.iter().map(|&length| [0.0, 1.0, 2.5][length % 3]).collect();
    let data = Data::new(rows.view())?.with_lengths(&lengths)?.with_weights(&weights)?;
    let model = model(transitions, table)?;
    for name in Runtime::instruction_sets() {
        let runtime = Runtime::default().with_instruction_set(name)?;
        let swept = Swept(&data).expect(&[&model], true, &runtime)?.remove(0);
        let found = compressed(&model, &data, &runtime)?.expect(&model, true, &runtime)?;
        let expected = summary(&model, (swept.log_likelihood, swept.statistics));
        for (found, expected) in summary(&model, found.expect("it is safe")).iter().zip(expected) {
            assert!((found - expected).abs() <= 1e-10 * expected.abs(), "{found} vs {expected}");
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn ngrams_give_the_expectation_of_rows(case in cases()) {
        check(case)?;
    }
}

#[test]
fn a_path_that_could_be_lost_is_left_to_the_sweep() -> Result<()> {
    let model = model(
        ndarray::array![[1.0, 1e-300], [1e-300, 1.0]],
        ndarray::array![[9.0, 1.0], [1.0, 9.0]],
    )?;
    let rows = Array2::from_shape_fn((2000, 1), |(row, _)| f64::from(row >= 500));
    let (data, runtime) = (Data::new(rows.view())?, Runtime::default());
    assert!(compressed(&model, &data, &runtime)?.expect(&model, true, &runtime)?.is_none());
    Ok(())
}
