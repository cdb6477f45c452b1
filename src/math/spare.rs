//! Panels for work within one block. Allocating and clearing them each time would show.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::panel::Panel;

/// The largest panel that a thread keeps.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static UNUSED: RefCell<Vec<Panel>> = const { RefCell::new(Vec::new()) };
}

/// A panel that goes back to its thread when dropped.
pub(crate) struct Spare(Panel);

impl Spare {
    /// The contents are left over from earlier use.
    #[inline]
    pub fn new(columns: usize, chunks: usize) -> Self {
        let mut panel = UNUSED.with_borrow_mut(Vec::pop).unwrap_or_default();
        panel.reshape(columns, chunks);
        Self(panel)
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        if self.0.bytes() <= KEPT_BYTES {
            UNUSED.with_borrow_mut(|unused| unused.push(std::mem::take(&mut self.0)));
        }
    }
}

impl Deref for Spare {
    type Target = Panel;

    #[inline]
    fn deref(&self) -> &Panel {
        &self.0
    }
}

impl DerefMut for Spare {
    #[inline]
    fn deref_mut(&mut self) -> &mut Panel {
        &mut self.0
    }
}
