//! Decides where temporaries live, and when they are freed.

pub(crate) mod deallocate;
pub(crate) mod stack;
pub(crate) mod sweep;
