//! Expectation maximisation: gives runs their E-steps, here or on a cluster.

mod coordinates;
mod extrapolate;
mod m_step;
mod run;
mod spikes;

pub(super) use m_step::MStep;
pub(super) use run::Run;
pub(super) use spikes::{Evidence, Floors};
use spikes::{Narrow, least_variances};

use super::problem::Problem;
use crate::error::Result;
use crate::estep::EStep;
use crate::model::Model;
use crate::runtime::Runtime;

/// Rough nanoseconds of an M-step and an extrapolation.
pub(super) fn update_cost(model: &Model) -> f64 {
    2000.0 + 20.0 * model.values.len() as f64
}

/// Values a model during a fit, higher being better. It runs on the thread that called the fit.
pub type Monitor<'a> = dyn Fn(&Model) -> Result<f64> + 'a;

/// EM for one problem on some data.
#[derive(Clone, Copy)]
pub(super) struct Em<'a> {
    pub problem: &'a Problem,
    pub e_step: &'a dyn EStep,
    pub runtime: &'a Runtime<'a>,
}

impl Em<'_> {
    /// Gives each unfinished run up to `steps` E-steps.
    pub fn advance(self, runs: &mut [Run], steps: usize, monitor: Option<&Monitor>) -> Result<()> {
        let mut active: Vec<&mut Run> = runs.iter_mut().filter(|run| run.stop.is_none()).collect();
        let (Some(local), None, Some(first)) = (self.e_step.local(), monitor, active.first())
        else {
            return self.in_lockstep(&mut active, steps, monitor);
        };
        let (model, Self { problem, runtime, .. }) = (first.candidate.clone(), self);
        let count = active.len();
        let passes = local.spreading_cost(&model, count);
        let rest = if passes > 0.0 { update_cost(&model) * count as f64 } else { 0.0 };
        let cost = (passes + rest) * steps.min(50) as f64;
        // Most of a batch's work is for each model, so even a few runs are better as two batches.
        let batches = count.div_ceil(local.batch_len(&model)).next_multiple_of(2);
        let batches = active.chunks_mut(count.div_ceil(batches)).collect();
        let advance =
            |batch| Em { problem, e_step: local, runtime }.in_lockstep(batch, steps, None);
        runtime.map(batches, cost, advance).map(drop)
    }

    fn in_lockstep(
        self,
        runs: &mut [&mut Run],
        steps: usize,
        monitor: Option<&Monitor>,
    ) -> Result<()> {
        let Problem { options, m_step, .. } = self.problem;
        for _ in 0..steps {
            let active: Vec<_> = runs.iter_mut().filter(|run| run.stop.is_none()).collect();
            if active.is_empty() {
                break;
            }
            let statistics = active.iter().any(|run| run.needs_statistics(options));
            let candidates: Vec<_> = active.iter().map(|run| &run.candidate).collect();
            let found = self.e_step.expect(&candidates, statistics, self.runtime)?;
            self.runtime.count_steps(active.len());
            for (run, found) in active.into_iter().zip(&found) {
                if let (true, Some(monitor)) = (run.tell(found, m_step, options), monitor) {
                    let parameters = self.problem.presented(&run.current.model);
                    let model = Model::new(self.problem.spec.clone(), &parameters)?;
                    run.monitor(monitor(&model)?, options.patience);
                }
            }
        }
        Ok(())
    }

    /// What runs are ranked by: the objective, with any spike widened first.
    pub fn merits(self, runs: &[Run]) -> Result<Vec<f64>> {
        let Problem { structure, m_step, .. } = self.problem;
        let mut merits: Vec<f64> =
            runs.iter().map(|run| run.current.objective - run.current.spike_gain).collect();
        let mut widened = Vec::new();
        for (at, point) in runs.iter().map(|run| &run.current).enumerate() {
            if point.narrow.iter().any(Narrow::is_spike) {
                let mut values = point.model.values.to_vec();
                let least = least_variances(&point.narrow, Floors::Ranked, values.len());
                m_step.raise_spreads(structure, &least, &mut values);
                widened.extend(self.problem.build(values).map(|model| (at, model)));
            }
        }
        let models: Vec<_> = widened.iter().map(|(_, model)| model).collect();
        for ((at, model), found) in
            widened.iter().zip(self.e_step.expect(&models, false, self.runtime)?)
        {
            merits[*at] = merits[*at].min(m_step.objective(model, found.log_likelihood));
        }
        Ok(merits)
    }
}
