//! Gives runs their E-steps, here or on a cluster.

use super::Trainer;
use super::run::Run;
use crate::error::{Result, ensure};
use crate::inference::Expectation;
use crate::inference::expectation::Source;
use crate::model::Model;
use crate::runtime::Runtime;

/// Values a model during a fit, higher being better. It runs on the thread that called the fit.
pub type Monitor<'a> = dyn Fn(&Model) -> Result<f64> + 'a;

/// Gives the expectation over all partitions for each set of values, with statistics if asked.
pub type Remote<'a> = dyn Fn(Vec<Vec<f64>>, bool) -> Result<Vec<Expectation>> + 'a;

/// Where E-steps happen.
#[derive(Clone, Copy)]
pub(super) enum Corpus<'a> {
    Local(&'a Source<'a>),
    Remote(&'a Remote<'a>),
}

impl Corpus<'_> {
    pub fn expect(
        self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        match self {
            Self::Local(source) => source.expect(models, statistics, runtime),
            Self::Remote(_) if models.is_empty() => Ok(Vec::new()),
            Self::Remote(remote) => {
                let found =
                    remote(models.iter().map(|model| model.values.to_vec()).collect(), statistics)?;
                let fits = |(found, model): (&Expectation, &&Model)| {
                    !statistics || found.statistics.len() == model.statistics_len()
                };
                ensure!(
                    found.len() == models.len() && found.iter().zip(models).all(fits),
                    "these expectations are for other models"
                );
                Ok(found)
            }
        }
    }
}

impl Trainer {
    /// Gives each unfinished run up to `steps` E-steps.
    pub(super) fn advance(
        &self,
        runs: &mut [Run],
        steps: usize,
        corpus: Corpus,
        monitor: Option<&Monitor>,
        runtime: &Runtime,
    ) -> Result<()> {
        let mut active: Vec<&mut Run> = runs.iter_mut().filter(|run| run.stop.is_none()).collect();
        let (Corpus::Local(source), None, Some(first)) = (corpus, monitor, active.first()) else {
            return self.in_lockstep(&mut active, steps, corpus, monitor, runtime);
        };
        let (model, count) = (first.candidate.clone(), active.len());
        let cost = source.spreading_cost(&model, count) * steps.min(50) as f64;
        let batches = active.chunks_mut(source.batch_len(&model)).collect();
        runtime
            .map(batches, cost, |batch| {
                self.in_lockstep(batch, steps, Corpus::Local(source), None, runtime)
            })
            .map(drop)
    }

    fn in_lockstep(
        &self,
        runs: &mut [&mut Run],
        steps: usize,
        corpus: Corpus,
        monitor: Option<&Monitor>,
        runtime: &Runtime,
    ) -> Result<()> {
        for _ in 0..steps {
            let active: Vec<_> = runs.iter_mut().filter(|run| run.stop.is_none()).collect();
            if active.is_empty() {
                break;
            }
            let statistics = active.iter().any(|run| run.needs_statistics(&self.options));
            let found = corpus.expect(
                &active.iter().map(|run| &run.candidate).collect::<Vec<_>>(),
                statistics,
                runtime,
            )?;
            runtime.count_steps(active.len());
            for (run, found) in active.into_iter().zip(&found) {
                if let (true, Some(monitor)) =
                    (run.tell(found, &self.constraints, &self.options), monitor)
                {
                    let model = Model::new(
                        self.spec.clone(),
                        &self.presented(&run.current.model, self.sorts_states())?,
                    )?;
                    run.monitor(monitor(&model)?, self.options.patience);
                }
            }
        }
        Ok(())
    }
}
