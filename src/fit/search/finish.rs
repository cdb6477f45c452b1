//! Runs the shortlisted starts to the end, and picks the winner.

use super::back_off::back_off;
use super::halving::{FINALISTS, Field, RIVAL, SAME_OPTIMUM};
use super::{Entry, Shortlist};
use crate::error::{Result, invalid};
use crate::fit::constraints::soften;
use crate::fit::em::{Em, Monitor, Run};
use crate::fit::{Fit, Memory, Restart, Stop};
use crate::model::Model;

/// The E-steps on all the data after which the optima of a subsample are compared.
const COMPARED_AFTER: usize = 3;

pub(in crate::fit) fn finish(
    em: Em,
    shortlist: Shortlist,
    monitor: Option<&Monitor>,
) -> Result<Fit> {
    let (problem, Shortlist { mut entries, on_subsample }) = (em.problem, shortlist);
    let mut field = Field { runs: Vec::new(), dropped: Vec::new() };
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.stop.is_none()) {
        let (mut values, mut history) = (entry.values.clone(), entry.history.clone());
        problem.check_len(&values)?;
        history.pop();
        if on_subsample {
            history.clear();
            soften(&problem.map().free, &problem.structure, &mut values, 1e-7);
            problem.map().project(&problem.structure.blocks, &mut values[..problem.base.len()])?;
        }
        field.runs.push(Run::new(
            index,
            problem.build(values)?,
            history,
            problem.options.tolerance(),
        ));
    }
    if on_subsample && field.runs.len() > 1 {
        em.advance(&mut field.runs, COMPARED_AFTER, None)?;
        field.thin(em, FINALISTS, RIVAL)?;
        field.keep_first_if(problem.is_numbered_by_values());
        field.dropped.iter().for_each(|run| entries[run.index].stop = Some(Stop::Screened));
        field.runs.sort_by_key(|run| run.index);
    }
    em.advance(&mut field.runs, usize::MAX, monitor)?;
    let best = winner(em, &mut field.runs, monitor.is_some())?;
    let mut memory = None;
    if let Some(run) = field.runs.iter_mut().find(|run| run.index == best) {
        back_off(em, run, monitor)?;
        memory = Memory::of(problem, &run.current.model, &run.current.statistics);
    }
    for run in field.runs {
        let (index, stop) = (run.index, run.stop);
        entries[index] = Entry::of(run, stop);
    }
    let posterior = problem.m_step.variational.as_ref();
    let found = posterior.map(|posterior| {
        let model = problem.build(entries[best].values.clone())?;
        posterior.outcome(problem, &model, posterior.kept(&model))
    });
    let (spec, strengths) = match found.transpose()? {
        Some(outcome) => (outcome.spec(&problem.spec), outcome.strengths),
        None => (problem.spec.clone(), Default::default()),
    };
    let cost = entries.len() as f64 * 1e4;
    let restarts =
        em.runtime.map(entries, cost, |Entry { values, log_likelihood, history, stop }| {
            let (model, stop) = (problem.build(values)?, stop.unwrap_or(Stop::MaxIterations));
            let parameters = match posterior {
                Some(posterior) => posterior.outcome(problem, &model, spec.states)?.means,
                None => problem.presented(&model),
            };
            let on_subsample = on_subsample && stop == Stop::Screened;
            Ok(Restart { parameters, log_likelihood, history, stop, on_subsample })
        })?;
    // The statistics are of all the states that the fit began with.
    let memory = memory.filter(|_| spec.states == problem.spec.states);
    let model = Model::new(spec, &restarts[best].parameters)?;
    let model = model.with_constants(&problem.scales)?;
    Ok(Fit {
        free_parameters: problem.free_parameters_of(&model)?,
        model,
        strengths,
        restarts,
        best,
        sorted: problem.sorts_states,
        memory,
    })
}

/// The index of the best start. Monitored runs go back to their best steps first.
fn winner(em: Em, runs: &mut [Run], monitored: bool) -> Result<usize> {
    let merits = match runs {
        _ if monitored => {
            runs.iter_mut().map(|run| run.roll_back().unwrap_or(f64::NEG_INFINITY)).collect()
        }
        [_] => vec![0.0],
        _ => em.merits(runs)?,
    };
    let possible = runs.iter().zip(merits).filter(|(run, _)| run.stop != Some(Stop::Impossible));
    // An earlier start wins a near tie, so that rounding does not choose.
    let tie = match em.problem.is_numbered_by_values() && !monitored {
        true => SAME_OPTIMUM.max(10.0 * em.problem.options.tolerance()),
        false => 1e-7,
    };
    if let Some((run, _)) =
        possible.reduce(|best, next| if next.1 > best.1 + tie { next } else { best })
    {
        return Ok(run.index);
    }
    if let (Some(local), Some(run)) = (em.e_step.local(), runs.first()) {
        local.ask(&run.candidate, em.runtime, |data| {
            run.candidate.check_possible(data, em.runtime)
        })?;
    }
    Err(invalid!("the data is impossible under the starting values: check their zeros"))
}
