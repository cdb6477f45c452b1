//! A checked [`Spec`], laid out: where each part's inputs, values and statistics are.

use std::ops::Range;

use super::Spec;
use crate::chain::{Form, Transitions};
use crate::data::input::Inputs;
use crate::data::lacking::Regressed;
use crate::data::profile::Extent;
use crate::data::rows::Loaded;
use crate::data::terms::{Learned, Terms};
use crate::emission::{Family, Setting};
use crate::error::{Result, ensure, invalid};
use crate::limits::{MAX_FEATURES, MAX_STATES, MAX_VALUES};
use crate::math::lanes::*;
use crate::parameter::{Parameters, Slot};

pub(crate) struct Placed {
    pub family: Box<dyn Family>,
    /// How many of its inputs it emits.
    pub outputs: usize,
    pub inputs: Range<usize>,
    pub slots: Range<usize>,
    pub values: Range<usize>,
    pub statistics: Range<usize>,
}

/// Values and slots are the chain's and then each part's. Inputs and statistics are each part's and
/// then the chain's.
pub(crate) struct Structure {
    pub spec: Spec,
    pub form: Form,
    pub parts: Vec<Placed>,
    pub slots: Vec<Slot>,
    pub inputs: Inputs,
    pub chain_values: Range<usize>,
    pub chain_inputs: Range<usize>,
    pub emission_statistics: usize,
}

impl Spec {
    /// The terms of the emission at this place if it is a regression, or with `None` of the moves.
    pub(crate) fn terms(&self, part: Option<usize>) -> Option<Terms> {
        match (part, &self.transitions) {
            (Some(part), _) => {
                self.emissions.get(part).and_then(|part| part.family.terms(&part.columns))
            }
            (None, Transitions::Logistic { covariates, .. }) => Some(Terms {
                emitted: Vec::new(),
                lags: 0,
                covariates: covariates.clone(),
                intercept: true,
            }),
            (None, _) => None,
        }
    }

    fn learned(&self, part: Option<usize>) -> Option<&Learned> {
        self.learned.iter().find(|learned| learned.part == part)
    }
}

impl Structure {
    /// The zeros of a `transmat` among `given` are ruled out for good, like those of the topology.
    pub fn new(spec: Spec, given: &Parameters, known: &Extent) -> Result<Self> {
        let Spec { states, width, .. } = spec;
        ensure!((1..=MAX_STATES).contains(&states), "n_states is {states}: use 1 to {MAX_STATES}");
        ensure!(!spec.emissions.is_empty(), "the model has no emissions: give it a family");
        ensure!(
            width <= MAX_FEATURES,
            "X has {width} columns but the limit is {MAX_FEATURES}: rows must be time"
        );
        let of_moves = spec.learned(None).zip(spec.terms(None));
        of_moves.as_ref().map(|(learned, terms)| learned.check(terms)).transpose()?;
        let form = Form::new(
            states,
            &spec.transitions,
            spec.stationary,
            allowed_moves(&spec, given)?,
            known,
            of_moves.and_then(|(learned, _)| learned.basis.as_ref()),
        )?;
        let (mut slots, mut inputs, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        let chain_values = place(&mut slots, "", form.slots())?;
        let (mut statistics, mut regressions) = (0, Vec::new());
        for (at, part) in spec.emissions.iter().enumerate() {
            ensure!(part.columns.len() <= width, "an emission reads more columns than X has");
            let setting =
                Setting { states, components: None, columns: &part.columns, scales: &known.scales };
            let family = part.family.build_with(&setting, spec.learned(Some(at)))?;
            let (first_input, first_slot, first_statistic) =
                (inputs.len(), slots.len(), statistics);
            let values = place(&mut slots, &part.name, family.slots())?;
            inputs.extend(family.inputs());
            statistics += family.statistics_len();
            ensure!(
                inputs.len() <= MAX_FEATURES && statistics <= 2 * MAX_VALUES,
                "the model reads too many columns for its states: use fewer columns or lags"
            );
            let terms = spec.terms(Some(at));
            regressions.extend(terms.map(|terms| Regressed::new(terms, first_input..inputs.len())));
            parts.push(Placed {
                family,
                outputs: part.columns.len(),
                inputs: first_input..inputs.len(),
                slots: first_slot..slots.len(),
                values,
                statistics: first_statistic..statistics,
            });
        }
        let chain_inputs = inputs.len()..inputs.len() + form.inputs().len();
        inputs.extend(form.inputs());
        if let Some(input) = inputs.iter().find(|input| input.column >= width) {
            return Err(invalid!(
                "the model reads column {} but X has {width} columns",
                input.column
            ));
        }
        let inputs = Inputs { list: inputs, width, names: spec.column_names.clone(), regressions };
        let emitted = || spec.emissions.iter().flat_map(|part| &part.columns);
        let drivers = inputs.list[chain_inputs.clone()]
            .iter()
            .filter(|input| emitted().any(|&column| column == input.column));
        let regressors = parts.iter().zip(&spec.emissions).flat_map(|(placed, part)| {
            let own = inputs.list[placed.inputs.clone()][placed.outputs..].iter();
            own.filter(|input| input.lag == 0 && part.columns.contains(&input.column))
        });
        if let Some(input) = drivers.chain(regressors).next() {
            return Err(invalid!(
                "column {} is a covariate of its own row: use lags=, or a copy of it shifted down one row",
                inputs.name(input.column)
            ));
        }
        Ok(Self {
            spec,
            form,
            parts,
            slots,
            inputs,
            chain_values,
            chain_inputs,
            emission_statistics: statistics,
        })
    }

    pub fn slot(&self, name: &str) -> Result<&Slot> {
        self.slots.iter().find(|slot| slot.name == name).ok_or_else(|| {
            let names: Vec<_> = self.slots.iter().map(|slot| &slot.name).collect();
            invalid!("the model has no parameter {name:?}: its parameters are {names:?}")
        })
    }

    /// The coefficients of the emission at this place, or with `None` of the moves.
    fn coefficients(&self, part: Option<usize>) -> &Slot {
        part.map_or(self.moves(), |part| &self.slots[self.parts[part].slots.start])
    }

    /// The values that are coefficients of terms which the training data could not tell from
    /// earlier ones. They are not free.
    pub fn aliased(&self) -> impl Iterator<Item = usize> {
        let parts = (0..self.parts.len()).map(Some).chain([None]);
        let found =
            parts.filter_map(|part| Some((self.spec.learned(part)?, self.spec.terms(part)?)));
        found.flat_map(|(learned, terms)| {
            let slot = self.coefficients(learned.part);
            let rows = slot.range().skip(usize::from(terms.intercept)).step_by(slot.row_len());
            rows.flat_map(|first| learned.aliased.iter().map(move |term| first + term))
        })
    }

    /// A bit for each row of a chunk in which something is observed. `bridges` says whether the
    /// part at a place scores rows that lack a regressor.
    pub fn observed(
        &self,
        level: Level,
        (loaded, chunk): (&Loaded, usize),
        bridges: impl Fn(usize) -> bool,
    ) -> u8 {
        self.parts.iter().enumerate().fold(0, |observed, (at, part)| {
            let rows = loaded.rows(level, part.inputs.clone());
            let scored = (part.outputs, rows.lacking().is_some() && bridges(at));
            observed
                | dispatch!(level, |simd| rows.observed(simd, scored, chunk).to_bitmask()) as u8
        })
    }

    /// Rough nanoseconds of a forward pass over one row, given those of its `moves`.
    pub fn cost(&self, moves: f64) -> f64 {
        let emissions: f64 = self.parts.iter().map(|part| part.family.cost()).sum();
        1.0 + 0.3 * self.inputs.list.len() as f64 + emissions * self.spec.states as f64 + moves
    }

    /// The slot of the moves between states.
    pub fn moves(&self) -> &Slot {
        &self.slots[1]
    }

    /// The slots after the start and the moves: those of any durations, and of the emissions.
    pub fn state_slots(&self) -> &[Slot] {
        &self.slots[2..]
    }

    /// Valid values that treat all states alike, overwritten by those that are given.
    pub fn values_from(&self, given: &Parameters) -> Result<Vec<f64>> {
        let mut values = self.form.neutral();
        self.parts.iter().for_each(|part| values.extend(part.family.neutral()));
        for (name, array) in given {
            self.slot(name)?.assign(array, &mut values)?;
        }
        let moves = values[self.moves().range()].iter().zip(self.form.open_moves());
        if let Some((at, (value, _))) =
            moves.enumerate().find(|(_, (value, open))| **value != 0.0 && !open)
        {
            return Err(invalid!(
                "{} is {value} but must be 0: the topology or moves rule it out, or it is the \
                 diagonal of coef or of a state with a duration family",
                self.moves().place(at, 0)
            ));
        }
        Ok(values)
    }

    /// The parameters that a model needs and that are not among `given`.
    pub fn missing<'a>(&'a self, given: &Parameters) -> Vec<&'a str> {
        let needed = self.slots.iter().skip(usize::from(self.form.stationary));
        needed.map(|slot| slot.name.as_str()).filter(|name| !given.contains_key(*name)).collect()
    }

    pub fn parameters(&self, values: &[f64]) -> Parameters {
        self.slots.iter().map(|slot| (slot.name.clone(), slot.array(values))).collect()
    }
}

/// Appends slots, and returns the values that they cover.
fn place(slots: &mut Vec<Slot>, prefix: &str, new: Vec<Slot>) -> Result<Range<usize>> {
    let start = slots.last().map_or(0, |last| last.range().end);
    let mut end = start;
    for slot in new {
        let name =
            if prefix.is_empty() { slot.name.clone() } else { format!("{prefix}.{}", slot.name) };
        ensure!(
            slots.iter().all(|other| other.name != name),
            "two parameters are named {name:?}: name the parts"
        );
        ensure!(
            end.saturating_add(slot.len()) <= MAX_VALUES,
            "{name} of shape {:?} takes the model past {MAX_VALUES} values: make it smaller",
            slot.shape
        );
        let offset = end;
        end += slot.len();
        slots.push(Slot { name, offset, ..slot });
    }
    Ok(start..end)
}

fn allowed_moves(spec: &Spec, given: &Parameters) -> Result<Vec<bool>> {
    let states = spec.states;
    let mut allowed = vec![spec.topology.is_none(); states * states];
    for &(from, to) in spec.topology.iter().flatten() {
        ensure!(
            from.max(to) < states,
            "topology has the move ({from}, {to}) but there are {states} states"
        );
        allowed[from * states + to] = true;
    }
    // A row that would be left with nothing is wrong in a way that its own check explains better.
    if let Some(transmat) =
        given.get("transmat").filter(|transmat| transmat.shape() == [states, states])
    {
        for (allowed, row) in allowed.chunks_exact_mut(states).zip(transmat.rows()) {
            if allowed.iter().zip(row).any(|(&allowed, &chance)| allowed && chance != 0.0) {
                allowed
                    .iter_mut()
                    .zip(row)
                    .for_each(|(allowed, &chance)| *allowed &= chance != 0.0);
            }
        }
    }
    Ok(allowed)
}
