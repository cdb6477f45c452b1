//! The memory of a sweep, which a thread keeps for its next one.

use std::cell::Cell;

use super::block::{Block, Scratch};

/// A thread keeps no more than this.
const KEPT_BYTES: usize = 48 << 20;

/// The blocks that are kept beyond twice what the last sweep used.
const SPARE_BLOCKS: usize = 256;

thread_local! {
    static KEPT: Cell<(Vec<Block>, Vec<Scratch>)> = const { Cell::new((Vec::new(), Vec::new())) };
}

pub(super) struct Workspace {
    blocks: Vec<Block>,
    scratches: Vec<Scratch>,
    /// Whether each block keeps its own scratch. Otherwise they share one, which stays in the
    /// cache.
    holds_scratch: bool,
    /// The blocks that this sweep has used.
    used: usize,
}

impl Workspace {
    pub fn take(holds_scratch: bool) -> Self {
        let (blocks, scratches) = KEPT.take();
        Self { blocks, scratches, holds_scratch, used: 0 }
    }

    #[inline]
    pub fn block(&mut self, block: usize) -> (&mut Block, &mut Scratch) {
        let scratch = if self.holds_scratch { block } else { 0 };
        self.used = self.used.max(block + 1);
        if self.blocks.len() <= block {
            self.blocks.resize_with(block + 1, Default::default);
        }
        if self.scratches.len() <= scratch {
            self.scratches.resize_with(scratch + 1, Default::default);
        }
        (&mut self.blocks[block], &mut self.scratches[scratch])
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Dropping what is far from needed keeps a short sweep from counting up a long one's
        // blocks.
        self.blocks.truncate(SPARE_BLOCKS + 2 * self.used);
        self.scratches.truncate(SPARE_BLOCKS + 2 * self.used);
        let blocks = self.blocks.iter().map(Block::bytes);
        if blocks.chain(self.scratches.iter().map(Scratch::bytes)).sum::<usize>() <= KEPT_BYTES {
            KEPT.set((std::mem::take(&mut self.blocks), std::mem::take(&mut self.scratches)));
        }
    }
}
