//! What may be said of an error to anyone but the client of its statement.

use std::sync::LazyLock;

use datafusion_common::DataFusionError;
use regex::Regex;

use crate::{Error, ErrorClass};

/// The folder of a partition is named after a value of its rows.
static PARTITIONS: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(=|%3D|%253D)[^/]*/"));

impl Error {
    /// For logs, and for lists of other users' statements. It has no value of a row and no piece of a statement.
    pub fn public_text(&self) -> String {
        use ErrorClass::*;
        let message = self.to_string();
        let kept = match self.class() {
            Invalid => "the statement or its data is invalid; only its client is told how",
            Unsupported => "the statement needs what Weir does not support; only its client is told what",
            Internal => "a fault in Weir; only the statement's client is told more",
            // The first part names the file, and the rest may quote it.
            Damaged => message.split(": ").next().unwrap_or_default(),
            PermissionDenied | NotFound | Conflict | WorkerLost | Unavailable | Exhausted | Cancelled
            | TimedOut => &message,
        };
        PARTITIONS.as_ref().map_or(String::new(), |it| it.replace_all(kept, "$1***/").into())
    }
}

/// [`Error::public_text`] of an error that is still DataFusion's.
pub fn public_text(error: &DataFusionError) -> String {
    Error::from(error).public_text()
}

/// For the reader of a view, an error that may quote what the view hides.
pub fn withheld(error: DataFusionError) -> DataFusionError {
    use ErrorClass::*;
    let kind = match ErrorClass::of(&error) {
        Invalid | Unsupported => "a value or an expression is invalid",
        NotFound | Damaged => "a file is missing or damaged",
        _ => return error,
    };
    let advice = "the details could tell what a view hides, so only a user who is not restricted gets them";
    ErrorClass::of(&error).error(format!("{kind}; {advice}"))
}
