//! Plain Parquet, CSV, JSON and text files, in and out.
//!
//! Files become a table without a log, which the workers scan as they do any other. From the bottom up:
//!
//! 1. Options and types: `options`, `locale`, `format`, `names`, `numbers`, `shape`, `values`.
//! 2. On a worker: `text` surveys and reads pieces of files, and `output` writes them.
//! 3. On the coordinator: `committed`, `listing` and `folders` find the files, `pieces` and `parquet` learn what
//!    they hold, and `reader` makes a `source` of them, which becomes the table.

mod committed;
mod folders;
mod format;
mod listing;
mod locale;
mod names;
mod numbers;
mod options;
mod output;
mod parquet;
mod pieces;
mod reader;
mod shape;
mod source;
mod text;
mod values;

pub use format::{Reading, TextFormat};
pub use listing::{Listing, Selection, list, split_at_wildcard, url_of};
pub use options::Options;
pub use output::{CsvOutput, TIME_PATTERNS, TextOutput, TextWriter};
pub use pieces::Surveyor;
pub use reader::{Declared, Reader};
pub use shape::{ExtraFields, Growth};
pub use source::{FileTable, Found, Origin, Source};
pub use text::{TextFile, read_text, survey_piece};
