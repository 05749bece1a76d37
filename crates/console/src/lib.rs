//! The web console. Its pages are made on the server, and templates escape all text. They work without
//! `console.js`, which keeps the editor in place while it fetches the same pages and takes their changed parts.
//!
//! The `editor` starts a `run` in the browser's `workbench`. `resume` keeps a corrected script from writing twice.
//! A `result` is kept as a `grid` to show, and as a `download`.

mod charts;
mod download;
mod editor;
mod grid;
mod outline;
mod output;
mod page;
mod result;
mod resume;
mod router;
mod run;
mod statements;
mod tables;
mod visitor;
mod workbench;
mod workers;

pub use router::console;
