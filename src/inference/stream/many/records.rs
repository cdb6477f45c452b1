//! What filtering keeps of each of many streams, side by side in one vector.

use crate::inference::stream::StreamState;
use crate::inference::stream::batch::context_rows;
use crate::inference::stream::step::Filtering;
use crate::model::Model;
use crate::simd::lanes::*;

/// A record opens with its stream's rows, its log-likelihood and its last score. Then come
/// [`StreamState::filtered`], and room for [`StreamState::recent`], which fills from the end.
const TOTALS: usize = 3;

pub(super) struct Records {
    values: Vec<f64>,
    /// The length of a record, where its recent rows begin, and the length of one of those.
    len: usize,
    recent: usize,
    width: usize,
    /// The streams that the present call has touched, and their records as they were.
    touched: Vec<usize>,
    journal: Vec<f64>,
}

impl Records {
    pub fn new(model: &Model) -> Self {
        let (recent, width) = (TOTALS + 2 * model.chain.graph.nodes(), model.spec().width);
        let (values, touched, journal) = Default::default();
        Self { values, len: recent + context_rows(model) * width, recent, width, touched, journal }
    }

    pub fn resize(&mut self, count: usize) {
        self.values.resize(count * self.len, 0.0);
    }

    #[inline]
    fn of(&self, stream: usize) -> &[f64] {
        &self.values[stream * self.len..][..self.len]
    }

    pub fn totals(&self, stream: usize) -> (usize, f64, f64) {
        let record = self.of(stream);
        (record[0] as usize, record[1], if record[0] > 0.0 { record[2] } else { f64::NAN })
    }

    /// The rows that a stream's next one refers to.
    pub fn recent(&self, stream: usize) -> &[f64] {
        let known = self.totals(stream).0.saturating_mul(self.width).min(self.len - self.recent);
        &self.of(stream)[self.len - known..]
    }

    pub fn read(&self, stream: usize, rest: StreamState) -> StreamState {
        let (rows, log_likelihood, last_score) = self.totals(stream);
        let filtered = self.of(stream)[TOTALS..if rows > 0 { self.recent } else { TOTALS }].into();
        let recent = self.recent(stream).into();
        StreamState { rows, log_likelihood, last_score, filtered, recent, ..rest }
    }

    /// Whether a state has just the recent rows that a record would.
    pub fn fit(&self, state: &StreamState) -> bool {
        state.recent.len() == state.rows.saturating_mul(self.width).min(self.len - self.recent)
    }

    pub fn write(&mut self, stream: usize, state: &StreamState) {
        let record = &mut self.values[stream * self.len..][..self.len];
        record.fill(0.0);
        record[..TOTALS].copy_from_slice(&[
            state.rows as f64,
            state.log_likelihood,
            state.last_score,
        ]);
        record[TOTALS..][..state.filtered.len()].copy_from_slice(&state.filtered);
        record[self.len - state.recent.len()..].copy_from_slice(&state.recent);
    }

    /// Puts eight streams in the lanes. Returns a bit for each that has had no row.
    #[inline]
    pub fn gather(&self, streams: [usize; LANES], filtering: &mut Filtering) -> u8 {
        let records = per_lane(|lane| self.of(streams[lane]));
        filtering.set_lanes(|part| Lanes(per_lane(|lane| records[lane][TOTALS + part])));
        (0..LANES).map(|lane| u8::from(records[lane][0] == 0.0) << lane).sum()
    }

    /// Records a row with these `values`, given what filtering made of it.
    #[inline]
    pub fn advance(
        &mut self,
        stream: usize,
        (score, last): (f64, f64),
        parts: impl Iterator<Item = (f64, f64)>,
        values: &[f64],
    ) {
        let record = &mut self.values[stream * self.len..][..self.len];
        let (own, recent) = record.split_at_mut(self.recent);
        (own[0], own[1], own[2]) = (own[0] + 1.0, own[1] + score, last);
        for (to, parts) in own[TOTALS..].as_chunks_mut().0.iter_mut().zip(parts) {
            *to = <[f64; 2]>::from(parts);
        }
        let kept = recent.len() - values.len();
        if kept > 0 {
            recent.copy_within(values.len().., 0);
        }
        match values {
            &[value] => recent[kept] = value,
            _ => recent[kept..].copy_from_slice(values),
        }
    }

    /// Opens a call that may have to be rolled back.
    pub fn begin(&mut self) {
        self.touched.clear();
        self.journal.clear();
    }

    /// Keeps the records of some streams as they are before the call first changes them.
    pub fn remember(&mut self, streams: impl Iterator<Item = usize>) {
        let known = self.touched.len();
        self.touched.extend(streams);
        for run in self.touched[known..].chunk_by(|a, b| a + 1 == *b) {
            self.journal
                .extend_from_slice(&self.values[run[0] * self.len..][..run.len() * self.len]);
        }
    }

    pub fn roll_back(&mut self) {
        for (stream, record) in self.touched.iter().zip(self.journal.chunks_exact(self.len)) {
            self.values[stream * self.len..][..self.len].copy_from_slice(record);
        }
    }
}
