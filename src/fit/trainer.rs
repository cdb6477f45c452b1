//! The steps of a fit, each of which can run where its data is.

use std::ops::Range;
use std::sync::Arc;

use super::em::{Em, Monitor};
use super::problem::Problem;
use super::search::{Search, Shortlist, finish};
use super::{Algorithm, Fit, FitOptions, Survey};
use crate::data::profile::Extent;
use crate::data::{Data, Excerpt};
use crate::error::{Result, ensure};
use crate::estep::{self, AlongBestPath, Cluster, EStep, Expectation, LocalEStep, Remote, Swept};
use crate::model::{Spec, Structure};
use crate::params::Parameters;
use crate::runtime::Runtime;

/// The subsample aims at a forward pass of this many nanoseconds, within these numbers of rows.
/// Data of up to twice its size is screened whole.
const SCREENING_COST: f64 = 1e5;
const SCREENING_ROWS: (f64, f64) = (8192.0, 32_768.0);

/// The steps of a fit, for data that is not all in one place. [`fit`](super::fit) runs them in
/// turn.
///
/// 1. [`Self::survey`] each partition, and make a trainer from the [`Survey::joined`].
/// 2. Copy the [`Self::windows`] of the partitions to one place, and [`Self::screen`] starts there.
/// 3. [`Self::finish`] them, with each E-step the sum of [`Self::expect`] over the partitions.
pub struct Trainer {
    problem: Problem,
}

impl Trainer {
    /// Checks and summarises one partition.
    pub fn survey(
        spec: &Spec,
        options: &FitOptions,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Survey> {
        let structure = Structure::new(options.labelled(spec), &options.given, &Extent::UNKNOWN)?;
        Survey::of(&structure, data, runtime)
    }

    /// Checks the options against the model.
    pub fn new(spec: Spec, options: FitOptions, survey: Survey) -> Result<Self> {
        Ok(Self { problem: Problem::new(spec, options, Arc::new(survey))? })
    }

    /// The number of parameters that are free to move.
    pub fn free_parameters(&self) -> usize {
        self.problem.free_parameters()
    }

    /// All the steps, on data in memory. The survey must be of this data.
    pub fn fit(&self, data: &Data, monitor: Option<&Monitor>, runtime: &Runtime) -> Result<Fit> {
        let (problem, windows) = (&self.problem, self.windows().filter(|_| self.needs_sample()));
        let excerpt = windows.map(|windows| data.excerpt(&windows)).transpose()?;
        let rows = excerpt.as_ref().map(|excerpt| self.sample_in(excerpt)).transpose()?;
        let sample = rows.as_ref().map(|rows| self.prepare(rows, runtime)).transpose()?;
        let all = self.prepare(data, runtime)?;
        let search = Search { problem, sample: sample.as_deref().unwrap_or(&*all), runtime };
        finish(
            Em { problem, e_step: &*all, runtime },
            search.shortlist(monitor.is_some())?,
            monitor,
        )
    }

    /// [`Self::fit`] to data that is mostly that of an `earlier` fit, whose search it carries on.
    /// `turn` counts such refits, so that each tries other starts.
    pub fn refit(
        &self,
        data: &Data,
        (earlier, turn): (&[&Parameters], usize),
        runtime: &Runtime,
    ) -> Result<Fit> {
        if self.windows().is_none() {
            let (problem, all) = (&self.problem, self.prepare(data, runtime)?);
            if let Some(best) = (Search { problem, sample: &*all, runtime }).carry(earlier, turn)? {
                return finish(Em { problem, e_step: &*all, runtime }, best, None);
            }
        }
        self.fit(data, None, runtime)
    }

    /// The rows, of all partitions end to end, that [`Self::screen`] needs. `None` is all of them.
    pub fn windows(&self) -> Option<Vec<Range<usize>>> {
        let Problem { survey, structure, options, spec, .. } = &self.problem;
        let affordable = SCREENING_COST / structure.cost(0.05 * spec.states.pow(2) as f64);
        let wanted = (affordable.clamp(SCREENING_ROWS.0, SCREENING_ROWS.1) as usize)
            .max(survey.rows() / 64)
            .max(50 * self.free_parameters().min(spec.states.pow(2) + 1000));
        if self.problem.is_mixture() {
            let (wanted, weights) = (wanted.max(2 * SCREENING_ROWS.0 as usize), &survey.weights);
            let heads = self.problem.heads((&survey.lengths, Some(weights)), wanted);
            let rows: usize = heads.iter().map(Range::len).sum();
            return (survey.rows() > 2 * rows).then_some(heads);
        }
        // Labels may be rare, and a subsample without them would number the states wrongly.
        // A window that is cut from a sequence may not begin with the covariates of a start.
        let has_cut_starts = spec.start.is_some() && survey.cuts_sequences();
        if survey.rows() <= 2 * wanted || options.labels.is_some() || has_cut_starts {
            return None;
        }
        Some(survey.windows(if self.needs_sample() { wanted } else { 0 }))
    }

    /// Makes the starts from the rows of [`Self::windows`], and screens them there.
    pub fn screen(&self, excerpt: &Excerpt, runtime: &Runtime) -> Result<Shortlist> {
        let rows = &self.sample_in(excerpt)?;
        self.problem.structure.inputs.check_width(rows)?;
        Search { problem: &self.problem, sample: &*self.prepare(rows, runtime)?, runtime }
            .shortlist(false)
    }

    /// Runs the shortlisted starts to the end.
    pub fn finish(&self, shortlist: Shortlist, remote: &Remote, runtime: &Runtime) -> Result<Fit> {
        finish(Em { problem: &self.problem, e_step: &Cluster(remote), runtime }, shortlist, None)
    }

    /// One partition's expectation under each set of values that [`Self::finish`] asks about.
    pub fn expect(
        &self,
        candidates: Vec<Vec<f64>>,
        statistics: bool,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        ensure!(
            self.problem.structure.fitted_customs().next().is_none(),
            "a custom family is updated from all of its rows at once, so it cannot be fitted in parts"
        );
        let models = candidates.into_iter().map(|values| self.problem.build(values));
        let models = models.collect::<Result<Vec<_>>>()?;
        let e_step: &dyn EStep = match self.problem.options.algorithm {
            Algorithm::Viterbi => &AlongBestPath(data),
            _ => &Swept(data),
        };
        e_step.expect(&models.iter().collect::<Vec<_>>(), statistics, runtime)
    }

    fn needs_sample(&self) -> bool {
        self.problem.needs_starts()
            || self.problem.needs_partitions()
            || self.problem.may_need_rescue()
    }

    /// A chain that cannot start anywhere needs the windows of a sequence kept in one piece.
    fn sample_in<'a>(&self, excerpt: &'a Excerpt) -> Result<Data<'a>> {
        let Problem { base, spec, structure, .. } = &self.problem;
        excerpt.data(base[..spec.states].contains(&0.0) || structure.chain.is_left_right())
    }

    fn prepare<'a>(
        &self,
        data: &'a Data<'a>,
        runtime: &Runtime,
    ) -> Result<Box<dyn LocalEStep + 'a>> {
        let Problem { survey, structure, options, .. } = &self.problem;
        if options.algorithm == Algorithm::Viterbi {
            return estep::prepare_best_path(structure, data, runtime);
        }
        estep::prepare(structure, data, (&survey.profiles, survey.rows()), runtime)
    }
}
