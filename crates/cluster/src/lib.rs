//! How Weir's processes find and reach each other.

mod channels;
mod membership;
mod secret;

pub use channels::Channels;
pub use membership::{Capacity, Etcd, Membership, hold_lease};
pub use secret::Secret;
