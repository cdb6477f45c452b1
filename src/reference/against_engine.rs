//! The engine against the reference, for each kernel and each instruction set of this processor.
//!
//! Each test also asserts which parts of the engine ran, so that a change in planning cannot
//! quietly leave one of them untested.

use std::ops::RangeInclusive;

use ndarray::{Array1, Array2, ArrayRef, Dimension, s};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::cases::{Case, Chain, Sample, Values};
use super::{Trellis, filtered, log_likelihood, log_sum, posteriors};
use crate::data::profile::Profile;
use crate::estep::sweep::events::{Event, during};
use crate::estep::{EStep, Expectation, Swept, prepare};
use crate::{Model, Result, Runtime};

/// What the reference says of a sample. Totals are weighted.
struct Truth {
    /// Each sequence's model.
    trellises: Vec<Trellis>,
    score: f64,
    best_score: f64,
    filtered: Array2<f64>,
    posteriors: Array2<f64>,
    starts: Array1<f64>,
    transitions: Array2<f64>,
    /// By state: the expected count of each symbol, or the expected sum of `x - mean`.
    emitted: Array2<f64>,
    /// What the reference may lose by rounding its largest log at each row.
    tolerance: f64,
}

/// Divides each row's densities by `p(x[t] | rows < t)`. That changes no probability of a state,
/// and keeps the logs of a long sequence small, so that they keep their digits.
fn centred(trellis: &Trellis) -> Trellis {
    let (mut centred, alpha, mut before) = (trellis.clone(), trellis.forward(), 0.0);
    for (mut densities, alpha) in centred.densities.rows_mut().into_iter().zip(alpha.rows()) {
        let so_far = log_sum(alpha.iter().copied());
        densities -= so_far - before;
        before = so_far;
    }
    centred
}

impl Truth {
    fn new(case: &Case, values: &Values, sample: &Sample) -> Self {
        let (states, ages, rows) = (case.states, values.ages(), sample.rows.nrows());
        let members = Array2::from_shape_fn((states * ages, states), |(at, state)| {
            f64::from(at / ages == state)
        });
        let columns = if case.is_symbolic { values.table.ncols() } else { 1 };
        let mut truth = Self {
            trellises: Vec::new(),
            score: 0.0,
            best_score: 0.0,
            filtered: Array2::zeros((rows, states)),
            posteriors: Array2::zeros((rows, states)),
            starts: Array1::zeros(states),
            transitions: Array2::zeros((states, states)),
            emitted: Array2::zeros((states, columns)),
            tolerance: 1e-11,
        };
        for (rows, weight) in sample.sequences() {
            let trellis = values.trellis(sample, rows.clone());
            let centred = centred(&trellis);
            let (alpha, beta) = (centred.forward(), centred.backward());
            let gamma = posteriors(&alpha, &beta).dot(&members);
            truth.score += weight * log_likelihood(&trellis.forward());
            truth.best_score += weight * trellis.viterbi().1;
            truth.filtered.slice_mut(s![rows.clone(), ..]).assign(&filtered(&alpha).dot(&members));
            truth.posteriors.slice_mut(s![rows.clone(), ..]).assign(&gamma);
            truth.starts.scaled_add(weight, &gamma.row(0));
            let counts = centred.transition_counts(&alpha, &beta);
            truth.transitions.scaled_add(weight, &members.t().dot(&counts).dot(&members));
            for ((t, state), share) in gamma.indexed_iter() {
                match sample.rows[[rows.start + t, 0]] {
                    x if x.is_nan() => {}
                    x if case.is_symbolic => truth.emitted[[state, x as usize]] += weight * share,
                    x => truth.emitted[[state, 0]] += weight * share * (x - values.means[state]),
                }
            }
            let finite = alpha.iter().filter(|log| log.is_finite());
            let largest = finite.fold(0.0, |most: f64, log| most.max(log.abs()));
            truth.tolerance = truth.tolerance.max(f64::EPSILON * largest * rows.len() as f64);
            truth.trellises.push(trellis);
        }
        truth
    }

    /// Holds each entry to the tolerance, relative to the largest entry if that is over one.
    fn assert_near<D: Dimension>(
        &self,
        what: &str,
        found: &ArrayRef<f64, D>,
        expected: &ArrayRef<f64, D>,
    ) {
        assert_eq!(found.shape(), expected.shape(), "{what}");
        let allowed = self.tolerance * expected.fold(1.0, |most: f64, value| most.max(value.abs()));
        for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(
                (found - expected).abs() <= allowed,
                "{what}[{at}]: {found} against {expected}"
            );
        }
    }

    fn assert_score(what: &str, found: f64, expected: f64) {
        let allowed = 1e-11 * (1.0 + expected.abs());
        assert!((found - expected).abs() <= allowed, "{what}: {found} against {expected}");
    }

    /// Paths can tie, so any path passes that is as probable as the best.
    fn assert_best(&self, path: &Array1<u64>, sample: &Sample, ages: usize) {
        for (trellis, (rows, _)) in self.trellises.iter().zip(sample.sequences()) {
            let mut held = trellis.clone();
            for ((t, at), density) in held.densities.indexed_iter_mut() {
                if path[rows.start + t] != (at / ages) as u64 {
                    *density = f64::NEG_INFINITY;
                }
            }
            Self::assert_score("the path's score", held.viterbi().1, trellis.viterbi().1);
        }
    }

    /// The emissions' statistics have several layouts, so they are read through the gradient.
    fn assert_expectation(
        &self,
        found: &Expectation,
        model: &Model,
        values: &Values,
    ) -> Result<()> {
        let (structure, states) = (&model.structure, model.states());
        let statistics = structure.statistics(&found.statistics);
        Self::assert_score("the E-step's score", found.log_likelihood, self.score);
        self.assert_near("starts", &ndarray::aview1(statistics.chain.starts), &self.starts);
        let counts = model.counts(statistics);
        let counts = Array2::from_shape_fn((states, states), |(i, j)| counts[i * states + j]);
        self.assert_near("transitions", &counts, &self.transitions);
        let gradient = structure.parameters(&model.gradient_from(&found.statistics)?);
        let emitted = match gradient.get("emissionprob") {
            Some(gradient) => gradient * &values.table,
            None => gradient["means"].clone(),
        };
        self.assert_near("emitted", &emitted, &self.emitted.view().into_dyn());
        Ok(())
    }
}

/// On one thread, which is where events are recorded.
fn runtimes() -> impl Iterator<Item = Result<Runtime<'static>>> {
    let on = |name| Runtime::default().with_threads(Some(1)).with_instruction_set(name);
    Runtime::instruction_sets().into_iter().map(on)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Question {
    Score,
    Filter,
    Posteriors,
    Counts,
    Viterbi,
}

use Question::*;

const ALL: &[Question] = &[Score, Filter, Posteriors, Counts, Viterbi];
const SUMS: &[Question] = &[Score, Filter, Posteriors, Counts];
const BACKWARD: &[Question] = &[Posteriors, Counts, Viterbi];

/// Holds every answer to the reference, and asserts that each event happens in its questions.
fn check(case: &Case, expected: &[(Event, &[Question])]) -> Result<()> {
    let (values, sample) = (case.values(0), case.sample());
    let (model, data, truth) =
        (values.model()?, sample.data()?, Truth::new(case, &values, &sample));
    let mut checked_path = None;
    for runtime in runtimes() {
        let runtime = &runtime?;
        for question in ALL {
            let events = during(|| {
                match question {
                    Score => {
                        Truth::assert_score("score", model.score(&data, runtime)?, truth.score)
                    }
                    Filter => {
                        let found = model.filter(&data, 0, runtime)?;
                        truth.assert_near("filtered", &found, &truth.filtered);
                    }
                    Posteriors => {
                        let found = model.posteriors(&data, runtime)?;
                        truth.assert_near("posteriors", &found, &truth.posteriors);
                    }
                    Counts => {
                        let found = Swept(&data).expect(&[&model], true, runtime)?;
                        truth.assert_expectation(&found[0], &model, &values)?;
                    }
                    Viterbi => {
                        let (score, path) = model.decode(&data, runtime)?;
                        Truth::assert_score("the best score", score, truth.best_score);
                        if checked_path.as_ref() != Some(&path) {
                            truth.assert_best(&path, &sample, values.ages());
                            checked_path = Some(path);
                        }
                    }
                }
                Ok(())
            })?;
            for (event, _) in expected.iter().filter(|(_, wanted)| wanted.contains(question)) {
                assert!(events.contains(event), "{question:?} had no {event:?}, only {events:?}");
            }
        }
    }
    Ok(())
}

/// Chains that forget at once or never, with mild or extreme probabilities, on one sequence or on
/// more than there are lanes. Sequences have up to `longest` rows.
fn cases(
    chain: Chain,
    states: RangeInclusive<usize>,
    longest: usize,
) -> impl Strategy<Value = Case> {
    let lengths =
        prop_oneof![vec(1..longest, 1..3), vec(prop_oneof![1..4usize, 4..longest / 8], 1..20)];
    let odds = (select(&[1.0, 1e-2, 1e-7, 1e-280]), select(&[0.05, 1.0, 8.0]), select(&[0.0, 0.2]));
    (states, lengths, odds, any::<(bool, bool, u64)>()).prop_map(
        move |(states, lengths, (leaving, contrast, missing), (is_symbolic, is_weighted, seed))| {
            Case {
                chain,
                states,
                is_symbolic,
                leaving,
                contrast,
                lengths,
                is_weighted,
                missing,
                seed,
                ..Case::default()
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        max_shrink_iters: 32,
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn the_small_kernel_equals_the_reference(case in cases(Chain::Dense, 2..=8, 4000)) {
        check(&case, &[(Event::SmallKernel, ALL)])?;
    }

    #[test]
    fn the_blocked_kernel_equals_the_reference(case in cases(Chain::Dense, 9..=18, 1000)) {
        check(&case, &[(Event::BlockedKernel, ALL)])?;
    }

    #[test]
    fn the_blocked_kernel_equals_it_with_many_states(case in cases(Chain::Dense, 19..=45, 200)) {
        check(&case, &[(Event::BlockedKernel, ALL)])?;
    }

    #[test]
    fn the_sparse_kernel_equals_the_reference(
        case in prop_oneof![cases(Chain::Ring, 6..=12, 1500), cases(Chain::LeftRight, 3..=8, 1500)],
    ) {
        check(&case, &[(Event::SparseKernel, if case.states <= 8 { SUMS } else { ALL })])?;
    }

    #[test]
    fn per_row_weights_equal_the_reference(case in cases(Chain::Logistic, 2..=11, 1500)) {
        let kernel = if case.states <= 8 { Event::SmallKernel } else { Event::SparseKernel };
        check(&case, &[(kernel, ALL)])?;
    }

    #[test]
    fn durations_equal_the_reference(case in cases(Chain::SemiMarkov, 2..=4, 1500)) {
        check(&case, &[(Event::Sojourns, ALL)])?;
    }

    #[test]
    fn long_durations_equal_the_reference(
        case in prop_oneof![
            cases(Chain::SemiMarkov, 2..=3, 300),
            cases(Chain::PoissonStays, 2..=3, 300),
        ],
        ages in 1..20usize,
    ) {
        check(&Case { ages, ..case }, &[(Event::Sojourns, ALL)])?;
    }

    #[test]
    fn a_model_in_each_lane_equals_the_reference(
        case in prop_oneof![cases(Chain::Dense, 2..=12, 64), cases(Chain::Logistic, 2..=8, 64)],
        count in 2..=8usize,
    ) {
        check_lanes_of_models(&case, count)?;
    }
}

fn check_lanes_of_models(case: &Case, count: usize) -> Result<()> {
    let (sample, values) = (case.sample(), Vec::from_iter((0..count).map(|at| case.values(at))));
    let models = values.iter().map(Values::model).collect::<Result<Vec<_>>>()?;
    let truths = Vec::from_iter(values.iter().map(|values| Truth::new(case, values, &sample)));
    for runtime in runtimes() {
        let events = during(|| {
            let found = Swept(&sample.data()?).expect(&Vec::from_iter(&models), true, &runtime?)?;
            (0..count).try_for_each(|at| {
                truths[at].assert_expectation(&found[at], &models[at], &values[at])
            })
        })?;
        assert!(events.contains(&Event::ModelsInLanes), "only {events:?}");
    }
    Ok(())
}

#[test]
fn the_compressed_e_step_equals_the_reference() -> Result<()> {
    for states in 2..=8 {
        // The long sequence is cut, under a chain that forgets and under one that does not.
        let (leaving, contrast) = if states % 2 == 0 { (0.1, 3.0) } else { (1e-7, 1e-3) };
        let case = Case {
            states,
            is_symbolic: true,
            leaving,
            contrast,
            lengths: vec![17_000, 40, 1, 2, 300],
            is_weighted: true,
            missing: 0.1,
            ..Case::default()
        };
        let (values, sample) = (case.values(0), case.sample());
        let (model, data, truth) =
            (values.model()?, sample.data()?, Truth::new(&case, &values, &sample));
        for runtime in runtimes() {
            let runtime = &runtime?;
            let profiles = Profile::of(&model.structure.inputs, &data, runtime)?;
            let step = prepare(&model.structure, &data, (&profiles, data.rows()), runtime)?;
            let events = during(|| {
                truth.assert_expectation(
                    &step.expect(&[&model], true, runtime)?[0],
                    &model,
                    &values,
                )
            })?;
            assert_eq!(events, [Event::Compressed]);
        }
    }
    Ok(())
}

#[test]
fn the_boundary_fix_up_runs_and_is_exact() -> Result<()> {
    let case = Case { lengths: vec![3000], ..Case::default() };
    let both = [(Event::ForwardFixUp, ALL), (Event::BackwardFixUp, BACKWARD)];
    check(&case, &both)?;
    // This chain never forgets, so no lane is right until its neighbour is.
    let case = Case { leaving: 1e-7, contrast: 0.01, ..case };
    check(&case, &[both[0], both[1], (Event::LastFixUpRound, ALL)])
}

#[test]
fn overlapping_segments_run_and_are_exact() -> Result<()> {
    check(&Case { lengths: vec![60_000], ..Case::default() }, &[(Event::Overlap, ALL)])
}

#[test]
fn cuts_in_a_long_gap_fail_and_are_mended() -> Result<()> {
    // The probe sees a chain that forgets, and does not look into the gap.
    let case = Case {
        leaving: 1e-6,
        contrast: 2.0,
        lengths: vec![60_000],
        gap: 33_000..43_000,
        ..Case::default()
    };
    check(&case, &[(Event::OverlapWidened, ALL), (Event::CutRemoved, ALL)])
}

#[test]
fn durations_are_cut_and_are_exact() -> Result<()> {
    let case = Case { chain: Chain::PoissonStays, states: 2, ages: 11, ..Case::default() };
    check(&Case { lengths: vec![1500], ..case.clone() }, &[(Event::BackwardFixUp, BACKWARD)])?;
    check(&Case { lengths: vec![40_000], ..case }, &[(Event::Overlap, ALL)])
}

#[test]
fn transfer_matrices_run_and_are_exact() -> Result<()> {
    let mixed = Case { lengths: vec![6001, 3, 40, 2500, 1], is_weighted: true, ..Case::default() };
    for (states, contrast, is_symbolic) in [(2, 0.05, false), (4, 1.0, true), (7, 8.0, false)] {
        let case = Case { chain: Chain::LeftRight, states, contrast, is_symbolic, ..mixed.clone() };
        check(&Case { leaving: 1e-3, missing: 0.2, ..case }, &[(Event::Transfer, ALL)])?;
    }
    // These could go back to any state, but are too slow to forget.
    for chain in [Chain::Dense, Chain::Logistic] {
        let case = Case { chain, states: 2, leaving: 1e-7, contrast: 0.001, ..Case::default() };
        check(&Case { lengths: vec![170_000], ..case }, &[(Event::Transfer, ALL)])?;
    }
    Ok(())
}

#[test]
fn checkpoints_run_and_are_exact() -> Result<()> {
    // A chain that never forgets is not cut if it has many states, and these rows are three spans.
    let case = Case {
        states: 11,
        leaving: 1e-7,
        contrast: 0.001,
        lengths: vec![48_000],
        ..Case::default()
    };
    check(&case, &[(Event::Checkpoint, BACKWARD)])
}

#[test]
fn the_extended_range_runs_and_is_exact() -> Result<()> {
    // Scaled numbers get the first of these wrong, and cannot be trusted with the others.
    let case = Case { contrast: 8.0, lengths: vec![600], ..Case::default() };
    for (chain, states, leaving) in [
        (Chain::LeftRight, 8, 0.1),
        (Chain::Dense, 3, 1e-300),
        (Chain::Dense, 9, 1e-300),
        (Chain::Logistic, 3, 1e-300),
    ] {
        check(&Case { chain, states, leaving, ..case.clone() }, &[(Event::ExtendedRange, SUMS)])?;
    }
    // A sojourn that must end needs the paths that cohorts would lose.
    check(
        &Case { chain: Chain::SemiMarkov, contrast: 45.0, ..case },
        &[(Event::ExtendedRange, SUMS)],
    )
}
