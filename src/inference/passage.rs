//! First-passage times: how long until the sequence ends, or is in some states.

mod mean;
mod quantiles;

use std::collections::BTreeMap;

use ndarray::Array2;
use quantiles::Quantiles;

use super::filter::Filter;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::{array, zeroed};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::product::sum_of;
use crate::simd::semiring::Semiring;

#[derive(Clone, PartialEq)]
pub(super) struct Question {
    /// `None` is the end of the sequence.
    states: Option<Vec<usize>>,
    /// `None` is the mean.
    levels: Option<Vec<f64>>,
    /// The bits of the covariates, which are held where they are.
    covariates: Vec<u64>,
}

impl Question {
    pub fn new(model: &Model, states: Option<&[usize]>, levels: Option<&[f64]>) -> Result<Self> {
        let count = model.states();
        let states = states.or(Some(model.exact_states()).filter(|exact| !exact.is_empty()));
        ensure!(
            states.is_some() || model.spec().ends,
            "this model's sequences have no end to wait for: name a state, or give the model \
             endprob, or in continuous time an exact state"
        );
        ensure!(
            states.is_none_or(|states| states.iter().all(|&state| state < count)),
            "the model has only {count} states"
        );
        ensure!(
            levels.is_none_or(|all| !all.is_empty() && all.iter().all(|&q| q > 0.0 && q < 1.0)),
            "q must be strictly between 0 and 1"
        );
        ensure!(
            model.spec().transitions.is_continuous() || !model.chain.stepwise().is_varying(),
            "these transitions need future covariates: use forecast with future="
        );
        let (states, levels) = (states.map(<[_]>::to_vec), levels.map(<[_]>::to_vec));
        Ok(Self { states, levels, covariates: Vec::new() })
    }

    /// The same question at a row with this `value` in each column.
    pub fn at(&self, model: &Model, value: impl Fn(usize) -> f64) -> Self {
        let opening = model.structure.inputs.list.iter().filter(|input| input.opens());
        let covariates = opening.map(|input| value(input.column).to_bits()).collect();
        Self { covariates, ..self.clone() }
    }

    /// The numbers in an answer.
    pub fn width(&self) -> usize {
        self.levels.as_ref().map_or(1, Vec::len)
    }
}

/// A chain that stops when it arrives. Weights are probabilities, or intensities.
struct Stopped {
    substates: usize,
    /// By node: the ways on, none of which leave a substate that has arrived.
    edges: Vec<Vec<(usize, f64)>>,
    /// By substate: the chance of having arrived without another step, and of never taking one.
    arrived: Vec<f64>,
    lost: Vec<f64>,
    is_continuous: bool,
}

impl Stopped {
    fn new(model: &Model, question: &Question) -> Self {
        let (chain, ends) = (model.chain.stepwise(), model.end_chances());
        let covariates: Vec<f64> = question.covariates.iter().map(|&x| f64::from_bits(x)).collect();
        let of = &model.structure.chain.transitions;
        let intensities = of.intensities(model.transition_values(), &covariates);
        let (graph, weights) = match &intensities {
            Some(intensities) => (&chain.base().graph, intensities.into()),
            None => (&chain.graph, chain.weights_at(&[])),
        };
        let ending = |at: usize| ends.get(graph.current(at)).copied().unwrap_or_default();
        let outcome = |at: usize| match &question.states {
            None => (ending(at), 0.0),
            Some(states) if states.contains(&graph.current(at)) => (1.0, 0.0),
            Some(_) => (0.0, ending(at)),
        };
        let (arrived, lost): (Vec<_>, _) = (0..graph.substates()).map(outcome).unzip();
        let mut edges = vec![Vec::new(); graph.nodes()];
        for ((from, to), &weight) in graph.edges().zip(&*weights) {
            if weight > 0.0 && arrived.get(from) != Some(&1.0) {
                edges[from].push((to, weight));
            }
        }
        let is_continuous = intensities.is_some();
        Self { substates: graph.substates(), edges, arrived, lost, is_continuous }
    }
}

enum Answer {
    /// By substate.
    Mean(Vec<f64>),
    Quantiles(Quantiles),
}

/// A question, with all of its answer that does not depend on the rows.
pub(super) struct Passage {
    pub question: Question,
    substates: usize,
    /// By substate, if a covariate is missing: one where the answer is zero whatever that is.
    unknown: Option<Vec<f64>>,
    answer: Answer,
}

impl Passage {
    pub fn new(model: &Model, question: Question, runtime: &Runtime) -> Result<Self> {
        let stopped = Stopped::new(model, &question);
        let answer = match &question.levels {
            None => Answer::Mean(mean::by_substate(&stopped, runtime)?),
            Some(levels) => Answer::Quantiles(Quantiles::new(&stopped, levels, runtime)?),
        };
        let is_unknown = question.covariates.iter().any(|&x| f64::from_bits(x).is_nan());
        let (substates, unknown) = (stopped.substates, is_unknown.then_some(stopped.arrived));
        Ok(Self { question, substates, unknown, answer })
    }

    /// Writes the answer for the `filtered` probabilities of the model's substates.
    pub fn write(&self, level: Level, filtered: &[Lanes], out: &mut [Lanes]) {
        dispatch!(level, |simd| {
            // In continuous time, the earlier states say nothing of what is to come.
            let (run, mut merged) = (filtered.len() / self.substates, Vec::new());
            for own in filtered.chunks_exact(run).filter(|_| run > 1) {
                merged.push(sum_of(simd, own).into());
            }
            let filtered = if run > 1 { &merged[..] } else { filtered };
            match (&self.unknown, &self.answer) {
                (Some(arrived), _) => {
                    let is_there = expected(simd, filtered, arrived).simd_ge(1.0 - 1e-12);
                    out.fill(masked(!is_there, splat(simd, f64::NAN)).into());
                }
                (_, Answer::Mean(means)) => out[0] = expected(simd, filtered, means).into(),
                (_, Answer::Quantiles(quantiles)) => quantiles.write(simd, filtered, out),
            }
        })
    }
}

/// The mean of some values by substate, which may be infinite where they have no chance.
#[inline(always)]
fn expected<S: Simd>(simd: S, chances: &[Lanes], values: &[f64]) -> Vector<S> {
    let mut mean = splat(simd, 0.0);
    for (chance, &value) in chances.iter().zip(values) {
        let chance = chance.load(simd);
        mean += masked(chance.simd_gt(0.0), chance * value);
    }
    mean
}

impl Pass for Passage {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = false;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        let (mut filtered, mut times) = (vec![Lanes::ZERO; graph.substates()], Vec::new());
        let width = self.question.width();
        sweep.filter(|block| {
            times.resize(block.steps * width, Lanes::ZERO);
            let steps = block.filtered.chunks_exact(graph.nodes());
            for (nodes, times) in steps.zip(times.chunks_exact_mut(width)) {
                dispatch!(level, |simd| for (to, from) in filtered.iter_mut().zip(nodes) {
                    *to = from.plain(simd).into();
                });
                self.write(level, &filtered, times);
            }
            write_rows(level, &times, width, block.first, out);
        })
    }
}

impl Model {
    /// For each row, given the rows up to it: the time until the model is in any of `states`, or
    /// with `None` until the sequence ends or enters an exact state.
    ///
    /// The result has one row for the mean, or one for the quantile at each of the `levels`. Time
    /// is counted in steps, or in the unit of continuous time with the covariates held as they are.
    /// It is zero on arrival, and infinite where there is too much chance of never arriving.
    pub fn time_to(
        &self,
        data: &Data,
        states: Option<&[usize]>,
        levels: Option<&[f64]>,
        runtime: &Runtime,
    ) -> Result<Array2<f64>> {
        let question = Question::new(self, states, levels)?;
        let width = question.width();
        let times = array((data.rows(), width), |out| {
            if self.structure.inputs.list.iter().any(|input| input.opens()) {
                return self.time_by_covariates(&question, data, runtime, out);
            }
            let passage = Passage::new(self, question, runtime)?;
            self.sweep_possible(&passage, data, runtime, (out, width)).map(drop)
        })?;
        Ok(times.reversed_axes())
    }

    /// Rows with the same covariates share the work on the chain.
    fn time_by_covariates(
        &self,
        question: &Question,
        data: &Data,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        let (substates, width) = (self.chain.graph.substates(), question.width());
        let mut all = zeroed(data.rows(), substates)?;
        self.sweep_possible(&Filter { by_substate: true }, data, runtime, (&mut all, substates))?;
        runtime.map_rows(out, width, 1e3, |rows, out| {
            let mut alike: BTreeMap<Vec<u64>, Vec<usize>> = BTreeMap::new();
            for row in rows.clone() {
                let own = question.at(self, |column| data.column(column).get(row));
                alike.entry(own.covariates).or_default().push(row);
            }
            let mut times = vec![Lanes::ZERO; width];
            for (covariates, own) in alike {
                let passage =
                    Passage::new(self, Question { covariates, ..question.clone() }, runtime)?;
                for some in own.chunks(LANES) {
                    let row = |lane: usize| &all[some[lane % some.len()] * substates..];
                    let filtered = (0..substates).map(|at| Lanes(per_lane(|lane| row(lane)[at])));
                    passage.write(runtime.level(), &filtered.collect::<Vec<_>>(), &mut times);
                    for (lane, row) in some.iter().enumerate() {
                        let out = &mut out[(row - rows.start) * width..];
                        out.iter_mut().zip(&times).for_each(|(out, time)| *out = time.0[lane]);
                    }
                }
            }
            Ok(())
        })
    }
}
