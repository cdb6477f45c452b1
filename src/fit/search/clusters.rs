//! Starts for a mixture of chains: a partition of some sequences, and a short fit to each part.
//!
//! EM seldom moves a long sequence from one cluster to another, and never moves a state. So the
//! variations on a good fit change its partition, or fit some of its clusters anew.

use std::ops::Range;

use ndarray::{Array2, s};
use rand::RngExt;
use rand::seq::index::sample;

use super::Search;
use super::halving::{DISTINCT, FINALISTS, Field, RIVAL};
use super::part::Part;
use super::schedule::{Schedule, USUAL_STARTS};
use crate::error::Result;
use crate::estep::Swept;
use crate::fit::constraints::soften;
use crate::fit::init::{Initializer, Portraits};
use crate::fit::problem::Problem;
use crate::model::Model;
use crate::numeric::random::{Random, choose, stream};
use crate::params::Update;

/// About so many rows are partitioned.
const SAMPLE_ROWS: usize = 8192;

/// The new starts of the fit to all those rows, and of the fit to a part.
const POOLED_STARTS: usize = 8;
const PART_STARTS: usize = 3;

/// With symbols, no probability starts below this, or below this share of an even one. EM is slow
/// to leave a zero, and zeros are what tie a rare sequence to its cluster.
const LEAST_CHANCE: (f64, f64) = (0.01, 0.1);

/// The E-steps that each of those gets, and that the best then gets again.
const STEPS: usize = 12;

/// What a fit to one part begins from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    Nothing,
    /// These values, as well as new ones.
    Values(&'a [f64]),
    /// Variations on these values.
    Around(&'a [f64]),
}

struct Partitioner<'a> {
    search: Search<'a>,
    parts: Vec<Part>,
    /// The rows of the sequences that are partitioned.
    sequences: Vec<Range<usize>>,
    /// The new starts of a fit to a part, and the least probability that is kept of it.
    part_starts: usize,
    least_chance: f64,
}

/// A good fit, from which to guess a better one.
struct Parent<'a> {
    model: &'a Model,
    /// Each sampled sequence's chance of each cluster.
    chances: Array2<f64>,
    /// The values of each cluster as a [`Part`].
    values: Vec<Vec<f64>>,
}

impl Search<'_> {
    /// The runs of a mixture. If it `screens` them, only the finalists are left in the field.
    pub(super) fn partitioned(self, screens: bool) -> Result<Field> {
        let (problem, data) = (self.problem, self.sample.data());
        let count = problem.structure.chain.clusters.len();
        let initializer = Initializer::new(problem, data, self.runtime);
        let rows = problem.structure.blocks.iter().filter(|block| block.domain.is_probability());
        let widest = rows.map(|block| block.row_len()).max().unwrap_or(1) as f64;
        // The best of several fits to the same symbols is seldom a new one.
        let (part_starts, least_chance) = match initializer.has_symbols() {
            true => (1, LEAST_CHANCE.0.min(LEAST_CHANCE.1 / widest)),
            false => (PART_STARTS, 1e-6),
        };
        let partitioner = Partitioner {
            part_starts,
            least_chance,
            search: self,
            parts: (0..count).map(|cluster| Part::new(problem, cluster)).collect::<Result<_>>()?,
            sequences: problem.heads((&data.lengths(), data.weights()), SAMPLE_ROWS),
        };
        let schedule = Schedule::for_clusters(count, initializer.has_symbols());
        let mut field = Field { runs: Vec::new(), dropped: Vec::new() };
        partitioner.lineage(&mut field, &initializer, screens.then_some(&schedule))?;
        for _ in (1..schedule.lineages).take_while(|_| screens) {
            if !self.can_keep(field.next_index() + USUAL_STARTS + schedule.variations) {
                break;
            }
            partitioner.lineage(&mut field, &initializer, Some(&schedule))?;
            field.thin(self.em(), FINALISTS, RIVAL)?;
        }
        Ok(field)
    }
}

impl Partitioner<'_> {
    /// Adds new starts to the field. With a `schedule`, they evolve apart from the runs that it has.
    fn lineage(
        &self,
        field: &mut Field,
        initializer: &Initializer,
        schedule: Option<&Schedule>,
    ) -> Result<()> {
        let (search, first) = (self.search, field.next_index());
        let (problem, count) = (search.problem, self.parts.len());
        let all: Vec<usize> = (0..self.sequences.len()).collect();
        let pooled = self.fit(0, &all, Origin::Nothing, first..first + POOLED_STARTS)?;
        let portraits =
            Portraits::new(&pooled, (search.sample.data(), &self.sequences), search.runtime)?;
        let fresh = |index: usize| {
            if index == 0 && problem.is_numbered_by_values() && !problem.are_alike(0, 1) {
                return initializer.fresh(0);
            }
            let mut random = stream(problem.options.seed, index);
            let members = portraits.split(&all, count, index, &mut random);
            let origin = |cluster| match cluster == 0 || problem.are_alike(0, cluster) {
                true => Origin::Values(&pooled.values),
                false => Origin::Nothing,
            };
            let refits = (0..count).map(|at| (at, &members[at][..], origin(at)));
            self.start(None, refits, &mut random)
        };
        let starts = first..first + problem.options.starts.unwrap_or(USUAL_STARTS);
        let earlier = std::mem::replace(&mut field.runs, search.launch_all(starts, fresh)?);
        if let Some(schedule) = schedule
            && search.halve(schedule, field)?.is_finite()
        {
            search.evolve(schedule, field, |[best, _], indices, failures| {
                if (failures + 1) % schedule.fresh_every == 0 {
                    return search.launch_all(indices, fresh);
                }
                let parent = self.parent(best)?;
                search.launch_all(indices, |index| self.variation(&parent, &portraits, index))
            })?;
        }
        field.runs.splice(..0, earlier);
        Ok(())
    }

    /// The best of some short runs of one cluster on its `members`. New starts have these `indices`.
    fn fit(
        &self,
        cluster: usize,
        members: &[usize],
        origin: Origin,
        indices: Range<usize>,
    ) -> Result<Model> {
        let (problem, runtime) = (&self.parts[cluster].problem, self.search.runtime);
        let windows: Vec<_> = members.iter().map(|&at| self.sequences[at].clone()).collect();
        let excerpt = self.search.sample.data().excerpt(&windows)?;
        let data = excerpt.data(false)?;
        let search = Search { problem, sample: &Swept(&data), runtime };
        let initializer = Initializer::new(problem, &data, runtime);
        let mut runs = match origin {
            _ if !problem.needs_starts() => vec![search.launch(0, problem.base.clone())?],
            Origin::Around(values) if initializer.can_vary() => {
                let model = problem.start_from(values.to_vec())?;
                let parent = initializer.parent([&model; 2], &data, runtime)?;
                // The likeliest changes are tried first, but none is known to have failed.
                let tried = |index: usize| index % (4 * problem.spec.states);
                search.launch_all(indices, |at| initializer.variation(&parent, at, tried(at)))?
            }
            _ => search.launch_all(indices, |index| initializer.fresh(index))?,
        };
        if let Origin::Values(values) = origin {
            runs.push(search.launch(0, values.to_vec())?);
        }
        let mut field = Field { runs, dropped: Vec::new() };
        for _ in 0..2 {
            search.em().advance(&mut field.runs, STEPS, None)?;
            field.thin(search.em(), 1, DISTINCT)?;
        }
        Ok(field.runs.swap_remove(0).current.model)
    }

    /// Values in which each of the `refits` is a cluster that is fitted to some members. The other
    /// clusters are as in the `parent`. All are equally likely, so that none is lost at once.
    fn start<'a>(
        &self,
        parent: Option<&Model>,
        refits: impl IntoIterator<Item = (usize, &'a [usize], Origin<'a>)>,
        random: &mut Random,
    ) -> Result<Vec<f64>> {
        let Problem { structure, base, open, m_step, .. } = self.search.problem;
        let (chain, mut fits) = (&structure.chain, Vec::new());
        let mut counts = Array2::from_elem((chain.states, chain.states), 1e-6);
        for (cluster, members, origin) in refits {
            let (part, first) = (&self.parts[cluster], random.random_range(0..1 << 20));
            let fitted = self.fit(cluster, members, origin, first..first + self.part_starts)?;
            let mut own = counts.slice_mut(s![part.states.clone(), part.states.clone()]);
            own.iter_mut().zip(fitted.transition_values()).for_each(|(to, chance)| *to += chance);
            fits.push((part, fitted));
        }
        let mut values = base.clone();
        let mut update = m_step.constraints.update(&mut values);
        let mut opened = Update { free: open, ..update.part(0..base.len()) };
        let counts = counts.as_slice().unwrap_or_default();
        chain.transitions.start(counts, &mut opened.part(chain.transition_values.clone()))?;
        let is_kept = |state: &usize| fits.iter().all(|(part, _)| !part.states.contains(state));
        if let Some(parent) = parent {
            let kept = (0..chain.states).filter(is_kept);
            let places = kept.flat_map(|state| structure.own_values(state).chain([state]));
            places.for_each(|at| update.set(at, parent.values[at]));
        }
        let found = fits.iter().flat_map(|(part, fitted)| part.shared_values(fitted));
        found.for_each(|(at, value)| update.set(at, value));
        soften(&m_step.constraints.map.free, structure, &mut values, self.least_chance);
        Ok(values)
    }

    fn parent<'a>(&self, model: &'a Model) -> Result<Parent<'a>> {
        let (runtime, excerpt) =
            (self.search.runtime, self.search.sample.data().excerpt(&self.sequences)?);
        let data = excerpt.data(false)?;
        let posteriors = model.weighted_posteriors(&data, runtime)?;
        let chances =
            Array2::from_shape_fn((data.sequences(), self.parts.len()), |(at, cluster)| {
                posteriors.slice(s![data.bounds()[at], self.parts[cluster].states.clone()]).sum()
            });
        let transitions = model.row_transitions(&data, runtime)?;
        let values = self.parts.iter().map(|part| part.within(model, &transitions));
        Ok(Parent { model, chances, values: values.collect::<Result<_>>()? })
    }

    /// The start of this `index`. Each kind of variation has its turn.
    fn variation(&self, parent: &Parent, portraits: &Portraits, index: usize) -> Result<Vec<f64>> {
        let (problem, count) = (self.search.problem, self.parts.len());
        let random = &mut stream(problem.options.seed, index);
        let mut members = vec![Vec::new(); count];
        for (at, chances) in parent.chances.rows().into_iter().enumerate() {
            members[choose(chances.iter().map(|chance| chance + 1e-12), random)].push(at);
        }
        for own in members.iter_mut().filter(|own| own.is_empty()) {
            own.push(random.random_range(0..self.sequences.len()));
        }
        let pair = sample(random, count, 2);
        let (a, b, halves) = (pair.index(0), pair.index(1), &mut Vec::new());
        let are_alike = problem.are_alike(a, b);
        let refits = match index % 6 {
            0 | 3 => vec![(a, &members[a][..], Origin::Around(&parent.values[a]))],
            // Two clusters that differ in kind trade their members.
            1 if !are_alike && random.random() => {
                vec![(a, &members[b][..], Origin::Nothing), (b, &members[a], Origin::Nothing)]
            }
            1 => vec![(a, &members[a][..], Origin::Nothing)],
            // Two clusters share out the members of one, or of both.
            turn => {
                let shared = [&members[b][..], if turn == 2 { &members[a] } else { &[] }].concat();
                *halves = portraits.split(&shared, 2, random.random_range(0..12), random);
                let known = |cluster: usize| Origin::Values(&parent.values[cluster]);
                let source = if are_alike && turn != 2 { b } else { a };
                vec![(a, &halves[0][..], known(source)), (b, &halves[1], known(b))]
            }
        };
        self.start(Some(parent.model), refits, random)
    }
}
