//! The textbook recursions, scalar and in logs: the page to read first, and the oracle of the
//! tests.
//!
//! The notation is that of Rabiner's tutorial (1989), with rows counted from zero. A model has
//! initial probabilities `π[i]`, transition probabilities `a[i][j]` and densities `b[t][j]`, and
//! `x[t]` and `q[t]` are the row and the hidden state at time `t`. Every array here holds logs
//! unless it says otherwise, so a product is written `+` and a sum is [`log_sum`].
//!
//! The engine computes the same quantities in `estep/`, and `docs/recursions.md` says how.

mod against_engine;
mod against_enumeration;
mod cases;
mod gradient;

use ndarray::{Array1, Array2};

/// A hidden Markov model, evaluated on one sequence.
#[derive(Clone)]
struct Trellis {
    /// `π[i] = P(q[0] = i)`.
    initial: Array1<f64>,
    /// `a[i][j] = P(q[t] = j | q[t-1] = i)`: one matrix, or one for each row that is moved into.
    transitions: Vec<Array2<f64>>,
    /// `b[t][j] = p(x[t] | q[t] = j)`.
    densities: Array2<f64>,
}

impl Trellis {
    /// The transitions into row `t`.
    fn a(&self, t: usize) -> &Array2<f64> {
        &self.transitions[t % self.transitions.len()]
    }

    /// `α[t][j] = p(x[0..=t], q[t] = j)`.
    fn forward(&self) -> Array2<f64> {
        let (b, (rows, states)) = (&self.densities, self.densities.dim());
        let mut alpha = Array2::zeros((rows, states));
        // α[0][j] = π[j] b[0][j]
        for j in 0..states {
            alpha[[0, j]] = self.initial[j] + b[[0, j]];
        }
        // α[t][j] = (Σ_i α[t-1][i] a[i][j]) b[t][j]
        for t in 1..rows {
            let a = self.a(t);
            for j in 0..states {
                alpha[[t, j]] =
                    log_sum((0..states).map(|i| alpha[[t - 1, i]] + a[[i, j]])) + b[[t, j]];
            }
        }
        alpha
    }

    /// `β[t][i] = p(x[t+1..] | q[t] = i)`.
    fn backward(&self) -> Array2<f64> {
        let (b, (rows, states)) = (&self.densities, self.densities.dim());
        // β[T-1][i] = 1
        let mut beta = Array2::zeros((rows, states));
        // β[t][i] = Σ_j a[i][j] b[t+1][j] β[t+1][j]
        for t in (0..rows - 1).rev() {
            let a = self.a(t + 1);
            for i in 0..states {
                beta[[t, i]] =
                    log_sum((0..states).map(|j| a[[i, j]] + b[[t + 1, j]] + beta[[t + 1, j]]));
            }
        }
        beta
    }

    /// Viterbi: the path `q` with the greatest `p(x, q)`, and that value. Ties go to the lowest
    /// state.
    fn viterbi(&self) -> (Vec<usize>, f64) {
        let (b, (rows, states)) = (&self.densities, self.densities.dim());
        // δ[t][j] is the greatest p(x[0..=t], q[0..=t]) with q[t] = j, and ψ[t][j] is its q[t-1].
        let mut delta = Array2::zeros((rows, states));
        let mut psi = Array2::zeros((rows, states));
        // δ[0][j] = π[j] b[0][j]
        for j in 0..states {
            delta[[0, j]] = self.initial[j] + b[[0, j]];
        }
        // δ[t][j] = (max_i δ[t-1][i] a[i][j]) b[t][j]
        for t in 1..rows {
            let a = self.a(t);
            for j in 0..states {
                let (source, best) = arg_max((0..states).map(|i| delta[[t - 1, i]] + a[[i, j]]));
                (psi[[t, j]], delta[[t, j]]) = (source, best + b[[t, j]]);
            }
        }
        // q[T-1] = argmax_j δ[T-1][j], and q[t-1] = ψ[t][q[t]]
        let (last, best) = arg_max(delta.row(rows - 1).iter().copied());
        let mut path = vec![last; rows];
        for t in (1..rows).rev() {
            path[t - 1] = psi[[t, path[t]]];
        }
        (path, best)
    }

    /// The expected number of transitions from `i` to `j`, `Σ_t ξ[t][i][j]`. It is not a log.
    fn transition_counts(&self, alpha: &Array2<f64>, beta: &Array2<f64>) -> Array2<f64> {
        let (b, (rows, states)) = (&self.densities, self.densities.dim());
        let likelihood = log_likelihood(alpha);
        let mut counts = Array2::zeros((states, states));
        // ξ[t][i][j] = P(q[t] = i, q[t+1] = j | x) = α[t][i] a[i][j] b[t+1][j] β[t+1][j] / p(x)
        for t in 0..rows - 1 {
            let a = self.a(t + 1);
            for ((i, j), count) in counts.indexed_iter_mut() {
                let xi = alpha[[t, i]] + a[[i, j]] + b[[t + 1, j]] + beta[[t + 1, j]] - likelihood;
                *count += xi.exp();
            }
        }
        counts
    }
}

/// `p(x) = Σ_j α[T-1][j]`.
fn log_likelihood(alpha: &Array2<f64>) -> f64 {
    log_sum(alpha.row(alpha.nrows() - 1).iter().copied())
}

/// `P(q[t] = j | x[0..=t]) = α[t][j] / Σ_i α[t][i]`. It is not a log.
fn filtered(alpha: &Array2<f64>) -> Array2<f64> {
    let mut shares = alpha.clone();
    for mut row in shares.rows_mut() {
        let total = log_sum(row.iter().copied());
        row.mapv_inplace(|log| (log - total).exp());
    }
    shares
}

/// `γ[t][j] = P(q[t] = j | x) = α[t][j] β[t][j] / p(x)`. It is not a log.
fn posteriors(alpha: &Array2<f64>, beta: &Array2<f64>) -> Array2<f64> {
    (alpha + beta - log_likelihood(alpha)).exp()
}

/// The log of a sum, from the logs of its terms.
fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let (_, peak) = arg_max(logs.clone());
    if peak == f64::NEG_INFINITY {
        return peak;
    }
    peak + logs.map(|log| (log - peak).exp()).sum::<f64>().ln()
}

/// The place of the first greatest value, and that value.
fn arg_max(values: impl Iterator<Item = f64>) -> (usize, f64) {
    let better = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.enumerate().fold((0, f64::NEG_INFINITY), better)
}
