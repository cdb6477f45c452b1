//! What a fit learns of the data before its first E-step, and the subsample that it screens on.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::FitOptions;
use super::designs::{SCANNED, check_trials, fitted_together, kind_of, scores_a_row, terms_of};
use super::regressors::Regressors;
use crate::data::Data;
use crate::data::input::{Input, Inputs, column_name};
use crate::data::profile::{Extent, Profile};
use crate::data::rows::Loaded;
use crate::data::support::Support;
use crate::data::terms::{Learned, Terms};
use crate::error::{Result, ensure, invalid};
use crate::model::{Spec, Structure};
use crate::numeric::random::scattered;
use crate::runtime::Runtime;

/// The length of a window cut from a long sequence.
const WINDOW: usize = 512;
const LONGEST_WHOLE: usize = 4 * WINDOW;

/// The lengths of the sequences and a summary of each column. It holds no rows, except a bounded
/// sample of the regressors of a `Regression`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub(super) profiles: Vec<Profile>,
    pub(super) lengths: Vec<usize>,
    /// By sequence.
    pub(super) weights: Vec<f64>,
    /// Whether any row that is scored has an earlier value to depend on.
    pub(super) has_usable_row: bool,
    /// By part: whether it has links, and a row for them to act on.
    has_linked_row: Vec<bool>,
    designs: Vec<Regressors>,
}

/// What one column holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnSummary {
    /// The number of values that are not missing.
    pub count: usize,
    /// The least and the greatest of them, unless they are symbols.
    pub range: (f64, f64),
    /// The least variance that means anything, given how finely the values are recorded.
    pub floor: f64,
    /// A few values that lie far from all others, and so may stand for a missing one.
    pub codes: Vec<f64>,
    /// In an autoregression, the share of its rows that follow a gap too long to bridge.
    pub stranded: f64,
}

/// Whether a regression bridges gaps, and has one of its lags in a row that lacks a regressor.
fn has_a_lag(structure: &Structure, part: usize, loaded: &Loaded, runtime: &Runtime) -> bool {
    let rows = loaded.rows(runtime.level(), structure.parts[part].inputs.clone());
    structure.spec.terms(Some(part)).zip(rows.lacking()).is_some_and(|(terms, lacking)| {
        let lags = terms.emitted.len()..(1 + terms.lags) * terms.emitted.len();
        let mut values = (0..lacking.places.len()).flat_map(|at| &lacking.row(at)[lags.clone()]);
        terms.further() > 0 && (terms.lags == 0 || values.any(|value| !value.is_nan()))
    })
}

impl Survey {
    /// Also checks every value that the model reads.
    pub(super) fn of(structure: &Structure, data: &Data, runtime: &Runtime) -> Result<Self> {
        let mut list: Vec<Input> = (0..structure.inputs.width)
            .map(|column| Input::new(column, Support::ANYTHING))
            .collect();
        for input in structure.inputs.list.iter().rev().filter(|input| input.lag <= 0) {
            list[input.column].support = if input.lag == 0 && !input.opens() && !input.is_initial()
            {
                input.support
            } else {
                Support::REAL
            };
        }
        let inputs = Inputs {
            list,
            regressions: Vec::new(),
            clamps: Vec::new(),
            ..structure.inputs.clone()
        };
        let profiles = Profile::of(&inputs, data, runtime)?;
        let mut has_usable_row = structure.inputs.longest_lag() == 0;
        // A column may be read twice with other rules, and a fault must be placed in the data, not
        // in a subsample.
        let is_checked = |input: &Input| input.support == inputs.list[input.column].support;
        let are_checked = structure.inputs.list.iter().all(is_checked);
        for first in (0..data.rows()).step_by(SCANNED) {
            if has_usable_row && are_checked {
                break;
            }
            let rows = first..data.rows().min(first + SCANNED);
            structure.inputs.for_each_block(data, rows, runtime, |_, loaded| {
                let bridges = |part| has_a_lag(structure, part, loaded, runtime);
                let observed =
                    |chunk| structure.observed(runtime.level(), (loaded, chunk), bridges) != 0;
                has_usable_row = has_usable_row || (0..loaded.chunks()).any(observed);
            })?;
        }
        check_trials(&structure.spec, data, runtime)?;
        let weights = data.weights().map_or_else(|| vec![1.0; data.sequences()], <[f64]>::to_vec);
        let parts = (0..structure.parts.len()).map(Some).chain([None]);
        let designs = parts
            .filter_map(|part| Some((part, terms_of(&structure.spec, part)?)))
            .filter(|(_, terms)| terms.len() > 0)
            .map(|(part, terms)| {
                Regressors::of((part, &terms, kind_of(structure, part)), &profiles, data, runtime)
            })
            .collect::<Result<_>>()?;
        let has_linked_row = scores_a_row(structure, data, runtime)?;
        Ok(Self {
            profiles,
            lengths: data.lengths(),
            weights,
            has_usable_row,
            has_linked_row,
            designs,
        })
    }

    /// The survey of partitions placed end to end.
    pub fn joined(mut parts: Vec<Self>) -> Self {
        let mut each = parts.iter_mut().map(|part| std::mem::take(&mut part.designs));
        let mut designs = each.next().unwrap_or_default();
        for part in each {
            designs.iter_mut().zip(part).for_each(|(design, part)| design.absorb(part));
        }
        designs.iter_mut().for_each(Regressors::thin);
        let weights = parts.iter().flat_map(|part| &part.weights).copied().collect();
        let has_usable_row = parts.iter().any(|part| part.has_usable_row);
        let linked = parts.iter().map(|part| part.has_linked_row.clone());
        let either = |a: Vec<bool>, b: Vec<bool>| a.iter().zip(b).map(|(a, b)| a | b).collect();
        let has_linked_row = linked.reduce(either).unwrap_or_default();
        let (profiles, lengths): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.profiles, part.lengths)).unzip();
        Self {
            profiles: Profile::merged(profiles),
            lengths: lengths.concat(),
            weights,
            has_usable_row,
            has_linked_row,
            designs,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.lengths.iter().sum()
    }

    /// The number of values in each column that are not missing.
    pub fn counts(&self) -> Vec<usize> {
        self.profiles.iter().map(|profile| profile.count as usize).collect()
    }

    /// What each column holds, for the model that it was surveyed for.
    pub fn columns(&self, spec: &Spec) -> Vec<ColumnSummary> {
        let summary = |own: &Profile| ColumnSummary {
            count: own.count as usize,
            range: (own.min, own.max),
            floor: own.scale().floor,
            codes: own.codes(),
            stranded: 0.0,
        };
        let mut found: Vec<_> = self.profiles.iter().map(summary).collect();
        for design in &self.designs {
            let Some(terms) = terms_of(spec, design.part) else { continue };
            let stranded = design.stranded(&terms);
            terms.emitted.iter().for_each(|&column| found[column].stranded = stranded);
        }
        found
    }

    /// The least variance that means anything in each column.
    pub fn floors(&self) -> Vec<f64> {
        self.profiles.iter().map(|profile| profile.scale().floor).collect()
    }

    /// The mean of each column that does not hold symbols.
    pub fn means(&self) -> Vec<f64> {
        self.profiles.iter().map(|profile| profile.mean).collect()
    }

    /// The spec with what a model keeps of its training data.
    pub(super) fn informed(&self, spec: Spec, options: &FitOptions) -> Result<Spec> {
        // Terms that this data cannot tell apart may differ in the rest.
        let holds_aliased = options.floors.is_some() || options.resume.is_some();
        let mut learned = Vec::new();
        for design in &self.designs {
            let Some(terms) = terms_of(&spec, design.part) else { continue };
            let owner =
                design.part.and_then(|at| spec.part(at)).map_or("transitions", |part| &part.name);
            let coef = if owner.is_empty() { "coef".into() } else { format!("{owner}.coef") };
            let mut found = design.learned(&terms, &self.profiles, spec.states);
            if design.kind.is_linked && !found.aliased.is_empty() {
                let sets = fitted_together((&spec, design.part), options, &self.extent())?;
                let is_seen = |&column: &usize| self.profiles[column].count > 0.0;
                let is_determined = |own: &Vec<usize>| design.determines(&terms, own);
                if terms.covariates.iter().all(is_seen)
                    && !sets.is_empty()
                    && sets.iter().all(is_determined)
                {
                    found.aliased.clear();
                }
            }
            if !holds_aliased
                && !options.fixed.iter().any(|name| [&coef, "coef", owner].contains(&name.as_str()))
            {
                self.refuse_aliased(design, &terms, &found, &spec)?;
            }
            let known =
                options.resume.iter().chain([&options.given]).find_map(|all| all.get(&coef));
            let len = usize::from(terms.intercept) + terms.len();
            for (term, input) in (len - terms.len()..).zip(terms.regressors()) {
                let slopes = || known.into_iter().flatten().skip(term).step_by(len);
                ensure!(
                    self.profiles[input.column].count > 0.0 || slopes().all(|&slope| slope == 0.0),
                    "column {} has no values, but {coef} depends on it: pass rows that have some",
                    column_name(&spec.column_names, input.column)
                );
            }
            learned.push(found);
        }
        let linked = spec.emissions.iter().zip(&self.has_linked_row);
        for (part, _) in linked.filter(|(part, found)| part.family.links().is_some() && !**found) {
            let seen = part.columns.iter().find(|&&column| self.profiles[column].count > 0.0);
            if let Some(&column) = seen.filter(|_| !holds_aliased) {
                return Err(invalid!(
                    "every row with a value in column {} lacks a covariate, an offset or its trials, so \
                     none can be scored: fill those in",
                    column_name(&spec.column_names, column)
                ));
            }
        }
        Ok(Spec { learned, constants: Vec::new(), ..spec })
    }

    /// An aliased lag cannot be dropped by itself, so it is held and only a covariate is refused.
    fn refuse_aliased(
        &self,
        design: &Regressors,
        terms: &Terms,
        learned: &Learned,
        spec: &Spec,
    ) -> Result<()> {
        let first = terms.len() - terms.covariates.len();
        let Some(&at) = learned.aliased.iter().find(|&&at| at >= first) else { return Ok(()) };
        let column = terms.covariates[at - first];
        let fault = match &self.profiles[column] {
            profile if profile.count == 0.0 => "has no values",
            profile if design.is_constant(terms, at, profile) => "is constant",
            _ if terms.intercept => "is a linear combination of the intercept and the other terms",
            _ => "is a linear combination of the other terms",
        };
        Err(invalid!(
            "covariate {} {fault} in the rows that are fitted, so its effect cannot be estimated: drop it{}",
            column_name(&spec.column_names, column),
            if design.kind.is_linked && self.profiles[column].count > 0.0 {
                ", or pass ridge=1"
            } else {
                ""
            }
        ))
    }

    pub(super) fn extent(&self) -> Extent {
        let longest = self.lengths.iter().copied().max().unwrap_or(1);
        Extent { scales: self.profiles.iter().map(Profile::scale).collect(), longest }
    }

    /// Whether [`Self::windows`] would take only part of some sequence.
    pub(super) fn cuts_sequences(&self) -> bool {
        self.lengths.iter().any(|&length| length > LONGEST_WHOLE)
    }

    /// About `wanted` rows spread over the concatenation by weight: whole sequences, or windows of
    /// long ones.
    pub(super) fn windows(&self, wanted: usize) -> Vec<Range<usize>> {
        let sequences = || self.lengths.iter().zip(&self.weights);
        let mass: f64 = sequences().map(|(&length, weight)| length as f64 * weight).sum();
        let (mut windows, mut start, mut due) = (Vec::new(), 0, 0.0);
        for (&length, weight) in sequences() {
            let step = if length > LONGEST_WHOLE { WINDOW } else { length };
            for first in (start..start + length).step_by(step) {
                // One is taken for each whole one that falls due, at a varying place in its turn.
                due += (wanted.max(8 * WINDOW) as f64 * weight / mass).min(1.0);
                if due > windows.len() as f64 + scattered(windows.len()) {
                    windows.push(first..(first + step).min(start + length));
                }
            }
            start += length;
        }
        windows
    }
}
