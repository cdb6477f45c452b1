//! Aligned memory that a thread reuses. Allocating and clearing it each time would show.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::lanes::Lanes;
use super::panel::Panel;

/// The largest panel that a thread keeps, and the most panels.
const KEPT_BYTES: usize = 1 << 20;
const KEPT_PANELS: usize = 32;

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
        // A thread that is ending has nowhere to keep it.
        _ = UNUSED.try_with(|unused| {
            let mut unused = unused.borrow_mut();
            if self.0.bytes() <= KEPT_BYTES && unused.len() < KEPT_PANELS {
                unused.push(std::mem::take(&mut self.0));
            }
        });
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

/// A slice in a [`Spare`].
pub(crate) struct Pooled<T> {
    spare: Spare,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Pod> Pooled<T> {
    /// The contents are left over from earlier use.
    #[inline]
    pub fn new(len: usize) -> Self {
        let chunks = (len * size_of::<T>()).div_ceil(size_of::<Lanes>());
        Self { spare: Spare::new(1, chunks), len, items: PhantomData }
    }

    #[inline]
    pub fn filled(value: T, len: usize) -> Self {
        let mut pooled = Self::new(len);
        pooled.fill(value);
        pooled
    }

    pub fn copy_of(items: &[T]) -> Self {
        let mut pooled = Self::new(items.len());
        pooled.copy_from_slice(items);
        pooled
    }
}

impl<T: Pod> Deref for Pooled<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(self.spare.all())[..self.len]
    }
}

impl<T: Pod> DerefMut for Pooled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(self.spare.all_mut())[..self.len]
    }
}
