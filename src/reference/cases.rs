//! Random models and data, each written out twice: as the engine's model, and as a [`Trellis`].
//!
//! The trellis is built from the parameters alone, and shares no density, softmax or expanded graph
//! with the engine.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array1, Array2, Array3, Axis, s};
use rand::RngExt;

use super::{Trellis, log_sum};
use crate::numeric::random::{Random, normal, stream};
use crate::{Covariance, Data, Emission, Model, Parameters, Result, Spec, Transitions};

/// Where a Poisson distribution of sojourns has no more probability to speak of.
const LONGEST_STAY: usize = 100;
const SYMBOLS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chain {
    Dense,
    /// Each state stays or moves to the next, and the last moves to the first.
    Ring,
    /// Each state stays or moves to the next, and the last only stays.
    LeftRight,
    Logistic,
    /// Sojourns have a table of lengths, and end by the oldest age.
    SemiMarkov,
    /// Sojourns are Poisson, and those that reach the oldest age keep its chance of ending.
    PoissonStays,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub chain: Chain,
    pub states: usize,
    /// The ages of a semi-Markov state.
    pub ages: usize,
    /// Whether the emissions are categorical. Otherwise they are Gaussian, with unit variance.
    pub is_symbolic: bool,
    /// The odds of leaving a state. With little of this and of `contrast`, a chain never forgets.
    pub leaving: f64,
    /// How unlike the states' emissions are.
    pub contrast: f64,
    pub lengths: Vec<usize>,
    pub is_weighted: bool,
    /// The share of rows that are missing here and there, and a run of rows that all are.
    pub missing: f64,
    pub gap: Range<usize>,
    pub seed: u64,
}

impl Default for Case {
    fn default() -> Self {
        Self {
            chain: Chain::Dense,
            states: 3,
            ages: 4,
            is_symbolic: false,
            leaving: 0.1,
            contrast: 1.0,
            lengths: vec![100],
            is_weighted: false,
            missing: 0.0,
            gap: 0..0,
            seed: 0,
        }
    }
}

/// The rows of a case: what is emitted, and then a covariate.
pub struct Sample {
    pub rows: Array2<f64>,
    pub lengths: Vec<usize>,
    pub weights: Option<Vec<f64>>,
}

impl Sample {
    pub fn data(&self) -> Result<Data<'_>> {
        let data = Data::new(self.rows.view())?.with_lengths(&self.lengths)?;
        match &self.weights {
            Some(weights) => data.with_weights(weights),
            None => Ok(data),
        }
    }

    /// The rows and the weight of each sequence.
    pub fn sequences(&self) -> impl Iterator<Item = (Range<usize>, f64)> {
        self.lengths.iter().enumerate().scan(0, |end, (at, length)| {
            *end += length;
            Some((*end - length..*end, self.weights.as_ref().map_or(1.0, |weights| weights[at])))
        })
    }
}

/// The parameters of a case. Each kind of model reads those that it has.
pub struct Values {
    case: Case,
    start: Array1<f64>,
    transmat: Array2<f64>,
    /// The intercept and the slope of the log odds of each transition against staying.
    coef: Array3<f64>,
    /// By state: the probability that a sojourn lasts one row, two rows, and so on.
    durations: Array2<f64>,
    pub means: Array1<f64>,
    pub table: Array2<f64>,
}

fn shares(weights: Array2<f64>) -> Array2<f64> {
    &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1))
}

fn positive(random: &mut Random) -> f64 {
    random.random_range(0.1..1.0)
}

/// Of a state's Poisson sojourns.
fn rate(state: usize) -> f64 {
    1.5 + 4.0 * state as f64
}

impl Case {
    /// Runs of random states, whatever the chain allows, so that the model meets surprises.
    pub fn sample(&self) -> Sample {
        let (mut random, mut state) = (stream(self.seed, 0), 0);
        let mut rows = Array2::zeros((self.lengths.iter().sum(), 2));
        for (t, mut row) in rows.rows_mut().into_iter().enumerate() {
            if random.random_bool(0.05) {
                state = random.random_range(0..self.states);
            }
            row[0] = match self.is_symbolic {
                _ if random.random_bool(self.missing) || self.gap.contains(&t) => f64::NAN,
                true => ((state + random.random_range(0..3)) % SYMBOLS) as f64,
                false => self.contrast * state as f64 + normal(&mut random),
            };
            row[1] = normal(&mut random);
        }
        let weights = (0..self.lengths.len()).map(|at| [2.5, 0.0, 1.0][at % 3]).collect();
        Sample { rows, lengths: self.lengths.clone(), weights: self.is_weighted.then_some(weights) }
    }

    /// One of many sets of parameters of the same shape.
    pub fn values(&self, draw: usize) -> Values {
        let (random, states) = (&mut stream(self.seed, 1 + draw), self.states);
        let odds = Array2::from_shape_fn((states, states), |(i, j)| match self.chain {
            Chain::SemiMarkov | Chain::PoissonStays if i == j => 0.0,
            _ if i == j => 1.0,
            Chain::Ring if j != (i + 1) % states => 0.0,
            Chain::LeftRight if j != i + 1 => 0.0,
            _ => self.leaving * positive(random),
        });
        let coef = Array3::from_shape_fn((states, states, 2), |(i, j, term)| match term {
            _ if i == j => 0.0,
            0 => odds[[i, j]].ln(),
            _ => normal(random),
        });
        let start = Array1::from_shape_fn(states, |_| positive(random));
        Values {
            case: self.clone(),
            start: &start / start.sum(),
            transmat: shares(odds),
            coef,
            durations: match self.chain {
                Chain::PoissonStays => {
                    Array2::from_shape_fn((states, LONGEST_STAY), |(j, extra)| {
                        (1..=extra).fold((-rate(j)).exp(), |chance, n| chance * rate(j) / n as f64)
                    })
                }
                _ => shares(Array2::from_shape_fn((states, self.ages), |_| positive(random))),
            },
            means: Array1::from_shape_fn(states, |j| self.contrast * (j as f64 + positive(random))),
            table: shares(Array2::from_shape_fn((states, SYMBOLS), |_| {
                (self.contrast * positive(random)).exp()
            })),
        }
    }
}

impl Values {
    pub fn model(&self) -> Result<Model> {
        let Case { chain, states, ages, is_symbolic, .. } = self.case;
        let mut values = Parameters::from([("startprob".into(), self.start.clone().into_dyn())]);
        let family = if is_symbolic {
            values.insert("emissionprob".into(), self.table.clone().into_dyn());
            Emission::Categorical { symbols: SYMBOLS }
        } else {
            values.insert("means".into(), self.means.clone().into_dyn());
            values.insert("covars".into(), Array1::ones(states).into_dyn());
            Emission::gaussian(Covariance::Diag)
        };
        let mut spec = Spec { width: 2, ..Spec::new(states, 1, family) };
        if chain == Chain::Logistic {
            spec.transitions = Transitions::Logistic {
                covariates: vec![1],
                moves: None,
                slopes: Default::default(),
            };
            values.insert("transitions.coef".into(), self.coef.clone().into_dyn());
        } else {
            values.insert("transmat".into(), self.transmat.clone().into_dyn());
        }
        if chain == Chain::SemiMarkov {
            let durations = vec![Some(Emission::Categorical { symbols: ages }); states];
            spec.transitions = Transitions::SemiMarkov { durations, limit: None, ranges: vec![] };
            for (state, row) in self.durations.rows().into_iter().enumerate() {
                values.insert(format!("durations.{state}.emissionprob"), row.to_owned().into_dyn());
            }
        }
        if chain == Chain::PoissonStays {
            let durations = vec![Some(Emission::Poisson); states];
            spec.transitions =
                Transitions::SemiMarkov { durations, limit: Some(ages), ranges: vec![] };
            for state in 0..states {
                values.insert(
                    format!("durations.{state}.rates"),
                    ndarray::arr0(rate(state)).into_dyn(),
                );
            }
        }
        Model::new(spec, &values)
    }

    /// How many states of the trellis each state of the model has: one for each age of a sojourn.
    pub fn ages(&self) -> usize {
        match self.case.chain {
            Chain::SemiMarkov | Chain::PoissonStays => self.case.ages,
            _ => 1,
        }
    }

    /// The model on some `rows` of a sample. State `j` at age `d` is state `j * ages + d`.
    pub fn trellis(&self, sample: &Sample, rows: Range<usize>) -> Trellis {
        let (rows, ages) = (sample.rows.slice(s![rows, ..]), self.ages());
        let states = self.case.states * ages;
        let start = |at: usize| if at.is_multiple_of(ages) { self.start[at / ages] } else { 0.0 };
        Trellis {
            initial: Array1::from_shape_fn(states, start).ln(),
            transitions: match self.case.chain {
                Chain::Logistic => rows.column(1).iter().map(|&z| self.log_softmax(z)).collect(),
                Chain::SemiMarkov | Chain::PoissonStays => vec![self.by_age().ln()],
                _ => vec![self.transmat.ln()],
            },
            densities: Array2::from_shape_fn((rows.nrows(), states), |(t, at)| {
                self.log_density(rows[[t, 0]], at / ages)
            }),
        }
    }

    fn log_density(&self, x: f64, state: usize) -> f64 {
        match self.case.is_symbolic {
            _ if x.is_nan() => 0.0,
            true => self.table[[state, x as usize]].ln(),
            false => -((x - self.means[state]).powi(2) + TAU.ln()) / 2.0,
        }
    }

    fn log_softmax(&self, covariate: f64) -> Array2<f64> {
        let mut logs = self.coef.map_axis(Axis(2), |coef| coef[0] + coef[1] * covariate);
        for mut row in logs.rows_mut() {
            row -= log_sum(row.iter().copied());
        }
        logs
    }

    /// A sojourn either grows a row older, or ends and jumps to another state at age zero.
    fn by_age(&self) -> Array2<f64> {
        let (ages, states) = (self.case.ages, self.case.states * self.case.ages);
        Array2::from_shape_fn((states, states), |(from, to)| {
            let (i, age) = (from / ages, from % ages);
            let ending = self.durations[[i, age]] / self.durations.slice(s![i, age..]).sum();
            match to % ages {
                _ if to == i * ages + (age + 1).min(ages - 1) => 1.0 - ending,
                0 => ending * self.transmat[[i, to / ages]],
                _ => 0.0,
            }
        })
    }
}
