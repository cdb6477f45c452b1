//! One step of the filter, for a single stream in every lane or for eight side by side.
//!
//! Both take the same operations in the same order, so a stream has the same bits among others.

use super::batch::Block;
use crate::chain::kernel::{ChainLanes, Choice, Kernel, with_kernel};
use crate::chain::{Chain, Weights};
use crate::estep::sweep::{rescale, weigh};
use crate::simd::elementary::exp;
use crate::simd::lanes::*;
use crate::simd::semiring::{Extended, Scaled, Semiring};

pub(super) struct Filtering {
    chain_lanes: ChainLanes<Extended>,
    /// By node: its probability given the rows so far.
    filtered: Vec<Extended>,
    /// The same by state of the model, as ordinary numbers.
    states: Vec<Lanes>,
    /// The logs of the next row's densities, and of any edges into it that vary.
    logs: [Vec<Lanes>; 2],
    /// The predicted substates, and that row's densities and transitions.
    extended: [Vec<Extended>; 3],
    plain: Plain,
}

/// A prediction in ordinary numbers, which is quicker.
struct Plain {
    /// The number of lanes that differ: one, or all.
    streams: usize,
    /// The filtered states, the predicted ones and a row's transitions.
    lanes: [Vec<Lanes>; 3],
    /// The same for a single stream, whose states then fill the vectors.
    single: [Vec<f64>; 3],
}

impl Plain {
    /// Predicts the states, if they have no substates. Returns a bit for each lane in which all kept
    /// enough mass that whatever underflowed is below rounding.
    #[inline(always)]
    fn predict<S: Simd>(
        &mut self,
        simd: S,
        chain: &Chain,
        from: &[Extended],
        logs: &[Lanes],
    ) -> u8 {
        let [filtered, predicted, transitions] = &mut self.lanes;
        if from.len() > filtered.len() {
            return 0;
        }
        for (plain, state) in filtered.iter_mut().zip(from) {
            *plain = state.plain(simd).into();
        }
        for (weight, log) in transitions.iter_mut().zip(logs) {
            *weight = exp(log.load(simd)).into();
        }
        let constant = match &chain.weights {
            Weights::Constant(weights) => Some(&weights[..]),
            Weights::Varying { .. } => None,
        };
        if self.streams == 1 {
            let [from, to, varying] = &mut self.single;
            from.iter_mut().zip(filtered).for_each(|(one, lanes)| *one = lanes.0[0]);
            varying.iter_mut().zip(transitions).for_each(|(one, lanes)| *one = lanes.0[0]);
            chain.step(constant.unwrap_or(varying), from, to);
            predicted.iter_mut().zip(&*to).for_each(|(lanes, &one)| *lanes = Lanes::splat(one));
        } else {
            for (to, links) in predicted.iter_mut().zip(chain.graph.links().incoming.view().each())
            {
                let mut sum = splat(simd, 0.0);
                for link in links {
                    let weight = match constant {
                        Some(weights) => splat(simd, weights[link.edge as usize]),
                        None => transitions[link.edge as usize].load(simd),
                    };
                    sum += filtered[link.node as usize].load(simd) * weight;
                }
                *to = sum.into();
            }
        }
        let mut enough = Mask::splat(simd, true);
        for chance in predicted {
            enough &= chance.load(simd).simd_ge(Scaled::SAFE);
        }
        enough.to_bitmask() as u8
    }
}

impl Filtering {
    /// For one stream, or for a stream in each lane.
    pub fn new(chain: &Chain, streams: usize) -> Self {
        let (graph, choice) = (&chain.graph, Choice::new::<Extended>(chain, true, streams));
        let (states, edges) = (graph.states, chain.varying_edges());
        let lanes = |len| vec![Lanes::ZERO; len];
        Self {
            chain_lanes: ChainLanes::new(Level::new(), [chain; LANES], &choice),
            filtered: vec![Extended::ZERO; graph.nodes()],
            states: lanes(graph.model_states()),
            logs: [states, edges].map(lanes),
            extended: [graph.substates(), states, edges].map(|len| vec![Extended::ZERO; len]),
            plain: Plain {
                streams,
                lanes: [states, states, edges].map(lanes),
                single: [states, states, edges].map(|len| vec![0.0; len]),
            },
        }
    }

    /// The [`Semiring::parts`] of each node's filtered probability.
    #[inline]
    pub fn parts(&self, lane: usize) -> impl Iterator<Item = (f64, f64)> {
        self.filtered.iter().map(move |node| node.parts(lane))
    }

    /// Sets them in every lane.
    pub fn set_parts(&mut self, level: Level, parts: impl Iterator<Item = (f64, f64)>) {
        dispatch!(level, |simd| {
            for (node, (mantissa, exponent)) in self.filtered.iter_mut().zip(parts) {
                let power = Extended::from_parts((1.0, exponent));
                *node = Extended::from_weight(splat(simd, mantissa)).mul(simd, power).tidy(simd);
            }
        });
    }

    /// Sets each lane's own, which count through the nodes with two to each.
    #[inline]
    pub fn set_lanes(&mut self, part: impl Fn(usize) -> Lanes) {
        let parts: &mut [Lanes] = bytemuck::cast_slice_mut(&mut self.filtered);
        parts.iter_mut().enumerate().for_each(|(at, lanes)| *lanes = part(at));
    }

    /// Takes each lane's next row from its place in a block.
    #[inline]
    pub fn read(&mut self, chain: &Chain, block: &Block, places: [usize; LANES]) {
        let [densities, transitions] = &mut self.logs;
        for (to, logs) in densities.iter_mut().zip(block.log_densities()) {
            *to = Lanes(per_lane(|lane| logs[places[lane]]));
        }
        for (to, logs) in transitions.iter_mut().zip(block.log_transitions(chain, false)) {
            *to = Lanes(per_lane(|lane| logs[places[lane] - 1]));
        }
    }

    /// Writes one lane's probabilities of the states.
    #[inline]
    pub fn write(&self, lane: usize, out: &mut [f64]) {
        out.iter_mut().zip(&self.states).for_each(|(to, state)| *to = state.0[lane]);
    }

    /// Whether ordinary numbers are enough for the step into the row that was read.
    pub fn can_predict_plainly(&mut self, level: Level, chain: &Chain) -> bool {
        let Self { plain, filtered, logs, .. } = self;
        dispatch!(level, |simd| plain.predict(simd, chain, filtered, &logs[1])) == u8::MAX
    }

    /// Moves into the rows that were read, and returns their scores. `starting` has a bit for each
    /// lane in which that row is the first.
    pub fn step(&mut self, level: Level, chain: &Chain, starting: u8) -> Lanes {
        let Self { chain_lanes, filtered, states, plain, .. } = self;
        let ([logs, log_transitions], [predicted, densities, transitions]) =
            (&self.logs, &mut self.extended);
        let choice = Choice::new::<Extended>(chain, true, plain.streams);
        with_kernel!(level, &choice, Extended, |simd, kernel| {
            let enough = plain.predict(simd, chain, filtered, log_transitions);
            if enough | starting != u8::MAX {
                for (weight, log) in transitions.iter_mut().zip(log_transitions) {
                    *weight = Extended::from_log(log.load(simd));
                }
                let weights: &[_] =
                    if chain.is_varying() { transitions } else { &chain_lanes.weights };
                kernel.forward(simd, weights, filtered, predicted, [&[]; 2]);
            }
            if enough != 0 {
                let enough = Mask::from_bitmask(simd, enough.into());
                for (state, chance) in predicted.iter_mut().zip(&plain.lanes[1]) {
                    *state =
                        Extended::select(enough, Extended::from_weight(chance.load(simd)), *state);
                }
            }
            if starting != 0 {
                let starting = Mask::from_bitmask(simd, starting.into());
                for (substate, &start) in predicted.iter_mut().zip(chain_lanes.start.iter()) {
                    *substate = Extended::select(starting, start, *substate);
                }
            }
            let mut peak = splat(simd, f64::MIN);
            for log in logs {
                peak = peak.max(log.load(simd));
            }
            for (density, log) in densities.iter_mut().zip(logs) {
                *density = Extended::from_log(log.load(simd) - peak);
            }
            weigh(simd, kernel, predicted, |state| densities[state], filtered);
            let total = Extended::sum(simd, &filtered[..kernel.substates()]);
            rescale(simd, &mut filtered[..kernel.substates()], total.recip(simd));
            states.fill(Lanes::ZERO);
            for substate in 0..kernel.substates() {
                states[chain.graph.current(substate)].add(filtered[substate].plain(simd));
            }
            (total.ln(simd) + peak).into()
        })
    }
}
