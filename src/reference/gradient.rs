//! The gradient against central differences of the score, for every family on every chain.

use std::sync::Arc;

use ndarray::Array2;
use rand::RngExt;

use crate::data::profile::Extent;
use crate::model::Structure;
use crate::numeric::normalise;
use crate::numeric::random::{Random, normal, stream};
use crate::params::{Domain, ParameterBlock};
use crate::{
    Covariance, Data, Emission, Links, Model, Parameters, Result, Runtime, Spec, Transitions,
};

const STATES: usize = 3;
const LENGTHS: [usize; 3] = [70, 1, 25];
const WEIGHTS: [f64; 3] = [1.0, 0.5, 2.5];

/// Families emit the first two columns, or the first alone. This one is a covariate.
const COVARIATE: usize = 2;
const STEPS: usize = 3;
const ENDED: usize = 4;

const STEP: f64 = 1e-5;

fn families() -> Vec<Emission> {
    use Covariance::*;
    use Emission::*;
    let mixture = |family| Mixture { family: Box::new(family), components: 2 };
    let mut families = vec![
        Categorical { symbols: 4 },
        Poisson,
        Exponential,
        StudentT,
        VonMises,
        NegativeBinomial,
        Binomial { trials: 7 },
        Multinomial { trials: 5 },
        mixture(Poisson),
    ];
    for zero_inflated in [false, true] {
        families.extend([Gamma { zero_inflated }, LogNormal { zero_inflated }]);
        families.extend([Weibull { zero_inflated }, Beta { zero_inflated }]);
    }
    for covariance in [Diag, Full, Tied, Spherical] {
        let (gaussian, covariates) = (Emission::gaussian(covariance), vec![COVARIATE]);
        let regression = Regression {
            covariance,
            min_variance: None,
            lags: 1,
            covariates,
            intercept: true,
            centred: false,
            slopes: Default::default(),
        };
        families.extend([mixture(gaussian.clone()), gaussian, regression]);
    }
    families
}

/// Specs with no emissions yet.
fn chains() -> Vec<Spec> {
    let free = Spec { states: STATES, width: ENDED + 1, ..Spec::default() };
    let with = |transitions| Spec { transitions, ..free.clone() };
    let logistic = |moves| {
        with(Transitions::Logistic {
            covariates: vec![COVARIATE],
            moves,
            slopes: Default::default(),
        })
    };
    let timed = |durations: [_; STATES], limit| {
        with(Transitions::SemiMarkov { durations: durations.into(), limit, ranges: Vec::new() })
    };
    let (poisson, table) = (Some(Emission::Poisson), Some(Emission::Categorical { symbols: 4 }));
    let negative_binomial = Some(Emission::NegativeBinomial);
    let second_order = with(Transitions::HigherOrder { order: 2 });
    let continuous = |covariates| {
        let (exact, origin, slopes) = Default::default();
        with(Transitions::Continuous { interval: STEPS, covariates, exact, origin, slopes })
    };
    let links = |name: &str| Links {
        covariates: [(name.into(), vec![COVARIATE])].into(),
        ..Links::default()
    };
    let driven = |law, name| Some(Emission::Linked { law: Box::new(law), links: links(name) });
    let start_of = |clusters| {
        let family = Emission::Start { links: links("startprob"), reference: 1, clusters };
        crate::Part { name: String::new(), columns: Vec::new(), family }
    };
    let start = start_of(Vec::new());
    let clustered = Spec { start: Some(start_of(vec![2, 1])), ..free.clone() };
    let ending = |spec| Spec { ends: true, ended: Some(ENDED), ..spec };
    let gapped = |spec| Spec { gaps: Some(STEPS), ..spec };
    vec![
        free.clone(),
        Spec { stationary: true, ..free.clone() },
        Spec { stationary: true, ..clustered.clone() },
        clustered,
        Spec { topology: Some(vec![(0, 0), (0, 1), (1, 1), (1, 2), (2, 2)]), ..free.clone() },
        logistic(None),
        logistic(Some(vec![(0, 1), (2, 0)])),
        timed([poisson.clone(), table, None], None),
        ending(timed([poisson.clone(), None, poisson.clone()], None)),
        timed([poisson, negative_binomial.clone(), negative_binomial], Some(4)),
        ending(timed([driven(Emission::Poisson, "rates"), None, None], Some(3))),
        timed([None, driven(Emission::NegativeBinomial, "dispersions"), None], Some(24)),
        Spec { start: Some(start), ..free.clone() },
        ending(logistic(None)),
        ending(gapped(free.clone())),
        gapped(Spec { stationary: true, ..free.clone() }),
        gapped(second_order.clone()),
        Spec { stationary: true, ..second_order },
        Spec { stationary: true, ..continuous(vec![]) },
        continuous(vec![COVARIATE]),
    ]
}

/// Values well inside their domains.
fn draw(structure: &Structure, random: &mut Random) -> Vec<f64> {
    let mut values = vec![0.0; structure.len()];
    for block in &structure.blocks {
        for at in block.range().filter(|&at| structure.exists(at)) {
            values[at] = match block.domain {
                Domain::Covariance if block.mirror(at) < at => values[block.mirror(at)],
                Domain::Covariance if block.mirror(at) > at => random.random_range(-0.6..0.6),
                Domain::Real => random.random_range(-0.45..0.45),
                Domain::Probability | Domain::Simplex => random.random_range(0.1..0.6),
                Domain::Positive | Domain::Rate | Domain::Covariance => {
                    random.random_range(1.0..3.0)
                }
            };
        }
        if block.domain == Domain::Simplex {
            for row in values[block.range()].chunks_exact_mut(block.row_len()) {
                normalise(row);
            }
        }
    }
    values
}

/// Changes that keep the model valid, and that span all those of a block.
fn directions(structure: &Structure, block: &ParameterBlock) -> Vec<Vec<(usize, f64)>> {
    let entries = Vec::from_iter(block.range().filter(|&at| structure.exists(at)));
    let row = |at: usize| (at - block.offset) / block.row_len();
    if block.domain == Domain::Simplex {
        let pairs = entries.windows(2).filter(|pair| row(pair[0]) == row(pair[1]));
        return pairs.map(|pair| vec![(pair[0], 1.0), (pair[1], -1.0)]).collect();
    }
    let upper = entries.into_iter().filter(|&at| at <= block.mirror(at));
    upper.map(|at| vec![(at, 0.5), (block.mirror(at), 0.5)]).collect()
}

/// Rows drawn from the model. A tenth of the values are missing, unless they are also regressors.
fn sample(model: &Model, random: &mut Random, runtime: &Runtime) -> Result<Array2<f64>> {
    let shape = (LENGTHS.iter().sum(), ENDED + 1);
    let future = Array2::from_shape_fn(shape, |(t, column)| match column {
        STEPS => [1.0, 1.0, 2.0, 7.0][random.random_range(0..4)],
        ENDED => f64::from(t + 1 == LENGTHS[0]),
        _ => normal(random),
    });
    let endless = Spec { ends: false, ended: None, ..model.spec().clone() };
    let mut values = model.parameters();
    values.remove("endprob");
    let (mut rows, _) = Model::new(endless, &values)?.sample(
        shape.0,
        Some(future.view()),
        random.random(),
        runtime,
    )?;
    let has_gaps = !matches!(model.spec().emissions[0].family, Emission::Regression { .. });
    for ((t, column), value) in rows.indexed_iter_mut() {
        if column >= COVARIATE {
            *value = future[[t, column]];
        } else if has_gaps && random.random_bool(0.1) {
            *value = f64::NAN;
        }
    }
    Ok(rows)
}

/// A line for each direction in which the gradient is wrong.
fn mismatches(spec: Spec, random: &mut Random) -> Result<Vec<String>> {
    let structure = Arc::new(Structure::new(spec, &Parameters::new(), &Extent::UNKNOWN)?);
    let (values, runtime) = (draw(&structure, random), Runtime::default());
    let model = Model::from_values(&structure, values.clone())?;
    let rows = sample(&model, random, &runtime)?;
    let data = Data::new(rows.view())?.with_lengths(&LENGTHS)?.with_weights(&WEIGHTS)?;
    let (gradient, mut found) = (model.gradient(&data, &runtime)?, Vec::new());
    for block in structure.blocks.iter().filter(|block| !structure.is_derived(block)) {
        let slopes = Vec::from_iter(gradient[&block.name].iter().copied());
        for direction in directions(&structure, block) {
            let score = |step: f64| {
                let mut moved = values.clone();
                direction.iter().for_each(|&(at, by)| moved[at] += step * by);
                Model::from_values(&structure, moved)?.score(&data, &runtime)
            };
            let expected = (score(STEP)? - score(-STEP)?) / (2.0 * STEP);
            let slope: f64 = direction.iter().map(|&(at, by)| by * slopes[at - block.offset]).sum();
            let is_near = (slope - expected).abs() <= 1e-6 * (1.0 + expected.abs());
            if !is_near {
                let (name, at) = (&block.name, direction[0].0 - block.offset);
                found.push(format!("{name}[{at}]: {slope} against {expected}"));
            }
        }
    }
    Ok(found)
}

#[test]
fn the_gradient_equals_differences_of_the_score() -> Result<()> {
    let mut wrong = Vec::new();
    for (seed, family) in (0..).zip(families()) {
        let columns = if matches!(family, Emission::Categorical { .. }) { 1 } else { 2 };
        let emissions = Spec::new(STATES, columns, family.clone()).emissions;
        for (at, chain) in chains().into_iter().enumerate() {
            let spec = Spec { emissions: emissions.clone(), ..chain };
            let found = mismatches(spec, &mut stream(seed, at))?;
            wrong.extend(found.iter().map(|line| format!("{family:?} on chain {at}, {line}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}
