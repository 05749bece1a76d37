//! The coordinator: sessions, statements, planning, and the Flight SQL service.
//!
//! A [`Session`] parses a statement ([`sql`]), finds its tables ([`catalog`]), plans it ([`plan`])
//! and runs it ([`exchange`]), here or on the workers. [`statements`] has what each kind of
//! statement does, and [`write`] what they share when they write files.

mod activity;
mod advice;
mod answer;
mod catalog;
mod console;
mod context;
mod coordinator;
mod error;
mod exchange;
mod flight;
mod load;
mod plan;
mod session;
mod settings;
mod sql;
mod statements;
mod users;
mod write;

pub use activity::Progress;
pub use answer::Answer;
pub use console::console;
pub use coordinator::{Config, Coordinator};
pub use error::Error;
pub use flight::{PROGRESS_ACTION, serve_flight};
pub use session::Session;
pub use settings::Settings;
pub use sql::{is_complete, split_script};
pub use users::Users;
