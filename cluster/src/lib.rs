//! How Weir's processes find and reach each other.

mod channels;
mod membership;

pub use channels::Channels;
pub use membership::{Membership, hold_lease};
