//! One run of EM from one start.
//!
//! A run does no E-step itself. It names a candidate and is told that candidate's expectation, so
//! several runs can share one pass over the data, on this machine or on a cluster.

use super::MStep;
use super::extrapolate::Extrapolator;
use super::spikes::{Floors, Narrow, least_variances};
use crate::error::Result;
use crate::estep::Expectation;
use crate::fit::{FitOptions, Stop};
use crate::model::Model;

/// How often an update that lowers the objective is halved before the run gives up.
const HALVINGS: usize = 10;

/// An update that loses less than this, plus this share of the objective, has reached its
/// precision. The share is what rounding takes from a covariance on the edge of being singular.
const NEGLIGIBLE_LOSS: (f64, f64) = (1e-4, 1e-7);

/// The same for a caller's family, whose maximum may be at a kink, or whose update a little off it.
const NEGLIGIBLE_CUSTOM_LOSS: f64 = 0.1;

/// How often a run may raise spreads to their floors. After that it only holds them, and so ends.
const WIDENINGS: usize = 12;

/// What the candidate is.
enum Phase {
    Start,
    /// An update that raised some spread to its floor, and is taken even if it is downhill.
    Widened,
    /// The EM update of the current model, after so many halvings. `loss` is what it lost whole.
    Update {
        halvings: usize,
        loss: f64,
    },
    /// An extrapolation. `update` is the plain update that it stands in for.
    Extrapolation {
        update: Vec<f64>,
    },
}

/// A model that a run accepted.
#[derive(Clone)]
pub(in crate::fit) struct Point {
    pub model: Model,
    pub log_likelihood: f64,
    pub objective: f64,
    pub(super) narrow: Vec<Narrow>,
    /// The part of the objective that is owed to spikes which no floor can widen.
    pub(super) spike_gain: f64,
    /// Those of its E-step, unless the run is one of many in a search.
    pub statistics: Vec<f64>,
}

pub(in crate::fit) struct Run {
    /// Which start this is.
    pub index: usize,
    pub current: Point,
    pub history: Vec<f64>,
    pub stop: Option<Stop>,
    pub candidate: Model,
    pub tolerance: f64,
    phase: Phase,
    extrapolator: Extrapolator,
    widenings: usize,
    is_among_many: bool,
    /// The monitor's best value, the length of the history then, and the model.
    monitored: Option<(f64, usize, Point)>,
}

impl Run {
    /// `history` is the objective at earlier steps on the same data, not counting `model`.
    pub fn new(index: usize, model: Model, history: Vec<f64>, tolerance: f64) -> Self {
        let current = Point {
            model: model.clone(),
            log_likelihood: f64::NEG_INFINITY,
            objective: f64::NEG_INFINITY,
            narrow: Vec::new(),
            spike_gain: 0.0,
            statistics: Vec::new(),
        };

        Self {
            index,
            current,
            history,
            stop: None,
            candidate: model,
            tolerance,
            phase: Phase::Start,
            extrapolator: Extrapolator::default(),
            widenings: 0,
            is_among_many: false,
            monitored: None,
        }
    }

    /// The same for one of many in a search, which together must not hold too much.
    pub fn among_many(self) -> Self {
        Self { extrapolator: Extrapolator::frugal(), is_among_many: true, ..self }
    }

    /// Frees what only further steps need. It can go on from its current model.
    pub fn shelve(&mut self) {
        self.extrapolator.forget();
        (self.candidate, self.phase) = (self.current.model.clone(), Phase::Start);
    }

    /// Whether the candidate may need updating, or only scoring.
    pub fn needs_statistics(&self, options: &FitOptions) -> bool {
        self.history.len() < options.max_iterations || !matches!(self.phase, Phase::Update { .. })
    }

    /// What the last two steps gained, if the run goes on.
    pub fn latest_gain(&self) -> f64 {
        match (&self.history[..], self.stop) {
            ([.., earlier, _, latest], None) => latest - earlier,
            _ => 0.0,
        }
    }

    /// Takes the candidate's expectation and chooses the next. Returns whether it was accepted.
    pub fn tell(&mut self, found: &Expectation, m_step: &MStep, options: &FitOptions) -> bool {
        let is_extrapolated = matches!(self.phase, Phase::Extrapolation { .. });
        if found.log_likelihood == Expectation::BROKEN && !is_extrapolated {
            (self.current.log_likelihood, self.current.objective) =
                (f64::NEG_INFINITY, f64::NEG_INFINITY);
            return self.end(Stop::Impossible);
        }
        let objective = m_step.objective(&self.candidate, found.log_likelihood);
        let gain = objective - self.current.objective;
        let rounding = 1e-13 * objective.abs() + 1e-11;
        let narrow = match objective.is_finite() && !found.statistics.is_empty() {
            true => m_step
                .narrow(&self.candidate, self.candidate.structure.statistics(&found.statistics)),
            false => self.current.narrow.clone(),
        };
        let is_too_narrow = narrow.iter().any(Narrow::is_below_floor);
        let widens = self.widenings < WIDENINGS && is_too_narrow;
        let was_widened = matches!(self.phase, Phase::Widened);
        let was_update = match std::mem::replace(&mut self.phase, Phase::Start) {
            Phase::Start if objective.is_finite() => false,
            Phase::Start => return self.end(Stop::Impossible),
            Phase::Widened if objective.is_finite() => {
                // The steps that rose above this were those toward the spike.
                self.history.truncate(self.history.partition_point(|&then| then <= objective));
                self.monitored.take_if(|(_, steps, _)| *steps > self.history.len());
                false
            }
            Phase::Widened => return self.end(Stop::Stalled),
            Phase::Update { .. } if objective.is_finite() && gain >= -rounding => true,
            Phase::Update { halvings, loss } => {
                return self.halve(m_step, halvings, if halvings == 0 { -gain } else { loss });
            }
            Phase::Extrapolation { .. }
                if objective.is_finite() && gain >= 0.0 && !is_too_narrow =>
            {
                false
            }
            Phase::Extrapolation { update } => return self.fall_back(m_step, update),
        };
        let accepted = Point {
            model: self.candidate.clone(),
            log_likelihood: found.log_likelihood,
            objective,
            narrow,
            spike_gain: self.candidate.structure.spike_gain(&found.statistics),
            statistics: if self.is_among_many { Vec::new() } else { found.statistics.clone() },
        };
        let previous = std::mem::replace(&mut self.current, accepted).model.values;
        self.history.push(objective);
        self.stop = match widens || was_widened {
            true => (self.history.len() > options.max_iterations).then_some(Stop::MaxIterations),
            false => self.reason_to_stop(&previous, gain, was_update, options),
        };
        if self.stop.is_none() {
            self.plan(&found.statistics, widens, m_step, options);
        }
        true
    }

    fn reason_to_stop(
        &self,
        previous: &[f64],
        gain: f64,
        was_update: bool,
        options: &FitOptions,
    ) -> Option<Stop> {
        // Slow EM gains little in a step, and one extrapolation may gain little by chance. So with
        // acceleration, the gain is that of two steps, averaged over the end of the run.
        let stretch = (self.history.len() / 10).max(2);
        let gained = |earlier: &f64| (self.current.objective - earlier) * 2.0 / stretch as f64;
        let over_stretch = self.history.iter().rev().nth(stretch).map_or(f64::INFINITY, gained);
        let gain = match (options.extrapolates(), was_update) {
            (false, _) => gain,
            (true, true) => over_stretch.min(1e3 * gain),
            (true, false) => over_stretch,
        };
        let moved = || {
            previous
                .iter()
                .zip(&*self.current.model.values)
                .fold(0.0, |most, (a, b)| f64::max(most, (a - b).abs()))
        };
        if self.tolerance > 0.0 && gain < self.tolerance {
            Some(Stop::Tolerance)
        } else if gain.is_finite()
            && options.parameter_tolerance.is_some_and(|tolerance| moved() < tolerance)
        {
            Some(Stop::ParameterTolerance)
        } else {
            (self.history.len() > options.max_iterations).then_some(Stop::MaxIterations)
        }
    }

    /// Proposes the next model, given the `statistics` of the current one.
    fn plan(
        &mut self,
        statistics: &[f64],
        widens: bool,
        m_step: &MStep,
        options: &FitOptions,
    ) -> bool {
        let Point { model, narrow, .. } = &self.current;
        let (structure, floors) =
            (&model.structure, if widens { Floors::Raised } else { Floors::Held });
        let Ok(update) = m_step.maximise(model, structure.statistics(statistics), (narrow, floors))
        else {
            return self.end(Stop::Stalled);
        };
        if widens {
            self.widenings += 1;
            self.extrapolator.forget();
            return self.propose(self.build(m_step, update), Phase::Widened);
        }
        let (means, strengths) = update.split_at(structure.len());
        let further = (options.extrapolates() && structure.spec.can_extrapolate()).then(|| {
            self.extrapolator.record(&m_step.constraints, (model, statistics), means);
            self.extrapolator.extrapolate(structure, &m_step.constraints, means)
        });
        let Some(mut values) = further.flatten() else { return self.fall_back(m_step, update) };
        let least = least_variances(narrow, floors, values.len());
        m_step.raise_spreads(structure, &least, &mut values);
        if let Some(posterior) = &m_step.variational {
            values = posterior.supported(values, strengths);
        }
        match self.build(m_step, values) {
            Ok(model) => self.propose(Ok(model), Phase::Extrapolation { update }),
            Err(_) => self.fall_back(m_step, update),
        }
    }

    fn build(&self, m_step: &MStep, values: Vec<f64>) -> Result<Model> {
        m_step.build(&self.current.model.structure, values)
    }

    fn propose(&mut self, model: Result<Model>, phase: Phase) -> bool {
        let Ok(model) = model else { return self.end(Stop::Stalled) };
        (self.candidate, self.phase) = (model, phase);
        false
    }

    /// Proposes the plain `update`, for want of an extrapolation.
    fn fall_back(&mut self, m_step: &MStep, update: Vec<f64>) -> bool {
        self.extrapolator.retreat();
        self.propose(self.build(m_step, update), Phase::Update { halvings: 0, loss: 0.0 })
    }

    /// A numerical M-step points uphill but can overshoot. Every domain is convex.
    fn halve(&mut self, m_step: &MStep, halvings: usize, loss: f64) -> bool {
        if halvings == HALVINGS {
            let is_custom = self.candidate.structure.fitted_customs().next().is_some();
            let least = if is_custom { NEGLIGIBLE_CUSTOM_LOSS } else { NEGLIGIBLE_LOSS.0 };
            let negligible = least + NEGLIGIBLE_LOSS.1 * self.current.objective.abs();
            return self.end(if loss < negligible { Stop::Tolerance } else { Stop::Stalled });
        }
        let pairs = self.candidate.flat().into_iter().zip(self.current.model.flat());
        let mut middle: Vec<f64> = pairs.map(|(new, old)| old + (new - old) / 2.0).collect();
        self.candidate.structure.restore_keys(&self.current.model.values, &mut middle);
        self.propose(self.build(m_step, middle), Phase::Update { halvings: halvings + 1, loss })
    }

    fn end(&mut self, stop: Stop) -> bool {
        self.stop = Some(stop);
        false
    }

    /// Records a monitor's value of the current model, and stops the run if patience has run out.
    pub fn monitor(&mut self, value: f64, patience: usize) {
        let value = if value.is_nan() { f64::NEG_INFINITY } else { value };
        match self.monitored {
            Some((best, steps, _)) if value <= best => {
                if self.history.len() - steps >= patience {
                    self.stop = Some(Stop::Monitor);
                }
            }
            _ => self.monitored = Some((value, self.history.len(), self.current.clone())),
        }
    }

    /// Goes back to the monitor's best step, and returns its value there.
    pub fn roll_back(&mut self) -> Option<f64> {
        let (value, steps, point) = self.monitored.take()?;
        if steps < self.history.len() {
            self.history.truncate(steps);
            (self.current, self.stop) = (point, Some(Stop::Monitor));
        }
        Some(value)
    }
}
