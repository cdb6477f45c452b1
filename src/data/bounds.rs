//! Where the sequences of a concatenation start, with an index that finds any row among them at
//! once.

#[derive(Clone, Debug)]
pub(super) struct Bounds {
    /// The first row of each sequence, then the number of rows.
    pub rows: Vec<usize>,
    /// How many bounds lie before each stretch of `1 << shift` rows. There are about as many
    /// stretches as sequences.
    before: Vec<usize>,
    shift: u32,
}

impl Bounds {
    /// `rows` rises from zero, and has at least one sequence.
    pub fn new(rows: Vec<usize>) -> Self {
        let (sequences, total) = (rows.len() - 1, rows[rows.len() - 1]);
        let (shift, mut count) = ((total / sequences).ilog2(), 0);
        let before = (0..=(total >> shift) + 1).map(|stretch| {
            count += rows[count..].iter().take_while(|&&row| row >> shift < stretch).count();
            count
        });
        Self { before: before.collect(), rows, shift }
    }

    /// The number of bounds before a row, which may be past the end of the concatenation.
    #[inline]
    pub fn count_before(&self, row: usize) -> usize {
        match self.before.get(row >> self.shift..) {
            Some(&[first, end, ..]) => first + self.rows[first..end].partition_point(|&b| b < row),
            _ => self.rows.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_counting() {
        for rows in [vec![0, 1], vec![0, 64], vec![0, 1, 2, 3, 90], vec![0, 70, 71, 72, 128]] {
            let bounds = Bounds::new(rows.clone());
            for row in 0..300 {
                assert_eq!(bounds.count_before(row), rows.iter().filter(|&&b| b < row).count());
            }
        }
    }
}
