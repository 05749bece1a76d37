//! Reads CSV, JSON and lines of text as a stream.
//!
//! A file is read twice, both times in pieces and by the workers. The `survey` learns its columns, and where
//! records start. Then `read` makes its rows. Both take `records` from a `window` on the text.

mod convert;
mod csv;
mod head;
mod read;
mod records;
mod survey;
mod window;

pub(crate) use self::head::DELIMITERS;
pub use self::read::read_text;
pub(crate) use self::read::{Cut, Cuts};
pub use self::survey::survey_piece;
pub(crate) use self::survey::{Findings, Piece};
pub use self::window::TextFile;
pub(crate) use self::window::{TAG, is_compressed};
