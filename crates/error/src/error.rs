//! An error with its class, and with a message that is fit to show.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use tonic::Status;

use crate::class::ErrorClass;
use crate::datafusion_text;
use crate::secrets::without_secrets;

/// Separates a generated column name from the number that makes it unique. Plans show `#` in its place,
/// and messages leave out both.
pub const SERIAL_MARK: char = '\u{1}';
/// gRPC sends a message in a header, and clients drop a connection whose headers are too long.
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: ErrorClass,
    message: String,
}

impl Error {
    pub fn new(class: ErrorClass, message: impl Display) -> Self {
        let message = message.to_string();
        let message = without_secrets(&message);
        let mut parts = message.split(SERIAL_MARK);
        let first = parts.next().unwrap_or_default().to_owned();
        let mut message =
            parts.fold(first, |all, it| all + it.trim_start_matches(|c: char| c.is_ascii_alphanumeric()));
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., " ...");
        }
        Self { class, message }
    }

    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// With another message, which may be a little longer than the limit.
    pub(crate) fn reworded(self, message: String) -> Self {
        Self { message, ..self }
    }
}

impl ErrorClass {
    pub fn error(self, message: impl Display) -> DataFusionError {
        Error::new(self, message).into()
    }

    /// `cause` under `context`. It takes this class, unless it has one already.
    pub fn wrap(self, context: impl Display, cause: impl Into<DataFusionError>) -> DataFusionError {
        let cause = cause.into();
        known_class(&cause).unwrap_or(self).error(format!("{context}: {}", describe(&cause)))
    }

    /// An error of no known class is one of DataFusion's from planning or evaluation, and so the
    /// statement's fault.
    pub fn of(error: &DataFusionError) -> Self {
        let of_system = || Self::implied_by(&datafusion_text::os_error_in(&error.message())?);
        known_class(error).or_else(of_system).unwrap_or(Self::Invalid)
    }
}

/// The class of the outermost [`Error`] among the causes, or else the one that the deepest cause implies.
fn known_class(error: &DataFusionError) -> Option<ErrorClass> {
    let (mut implied, mut next) = (None, Some(error as &(dyn std::error::Error + 'static)));
    while let Some(cause) = next {
        if let Some(own) = cause.downcast_ref::<Error>() {
            return Some(own.class);
        }
        implied = ErrorClass::implied_by(cause).or(implied);
        // An I/O error's `source` passes over the error that it wraps.
        let wrapped = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        next = wrapped.map_or_else(|| cause.source(), |inner| Some(inner));
    }
    implied
}

/// The message without the names of the layers that it came through.
fn describe(error: &DataFusionError) -> String {
    use DataFusionError::*;
    match error {
        Context(context, inner) if datafusion_text::names_a_rule(context) => describe(inner),
        Context(context, inner) => format!("{context}: {}", describe(inner)),
        Diagnostic(_, inner) => describe(inner),
        Shared(inner) => describe(inner),
        Collection(all) => all.first().map(describe).unwrap_or_default(),
        SQL(inner, _) => inner.to_string(),
        NotImplemented(message) => format!("not supported: {}", datafusion_text::plain(message)),
        ArrowError(inner, _) => match &**inner {
            self::ArrowError::ExternalError(source) => {
                source.downcast_ref().map_or_else(|| source.to_string(), describe)
            }
            other => datafusion_text::plain(&other.to_string()),
        },
        other => datafusion_text::plain(&other.message()),
    }
}

impl From<&DataFusionError> for Error {
    fn from(error: &DataFusionError) -> Self {
        let message = match (error.find_root(), describe(error)) {
            (DataFusionError::ResourcesExhausted(_), message) => {
                format!("the statement needs more memory than --memory allows: {message}")
            }
            (_, message) => message,
        };
        Self::new(ErrorClass::of(error), message)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::from(&error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { class: ErrorClass::of_code(status.code()), message: status.message().into() }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.class.code(), error.message)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion_common::{exec_datafusion_err, plan_datafusion_err};
    use parquet::errors::ParquetError;

    use super::*;

    fn in_store(source: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
        object_store::Error::Generic { store: "test", source: Box::new(source) }
    }

    #[test]
    fn the_cause_decides_the_class() {
        use ErrorClass::*;
        let full = || io::Error::from(io::ErrorKind::StorageFull);
        let timeout = || in_store(io::Error::from(io::ErrorKind::TimedOut));
        let cases: [(DataFusionError, _); 12] = [
            (plan_datafusion_err!("no column"), Invalid),
            (ArrowError::DivideByZero.into(), Invalid),
            (full().into(), Exhausted),
            (in_store(full()).into(), Exhausted),
            (io::Error::other(in_store(full())).into(), Exhausted),
            (ArrowError::from(full()).into(), Exhausted),
            (exec_datafusion_err!("{}", io::Error::from_raw_os_error(28)), Exhausted),
            (timeout().into(), Unavailable),
            (ParquetError::from(timeout()).into(), Unavailable),
            (ParquetError::EOF("cut short".into()).into(), Damaged),
            (ParquetError::from(io::Error::other("bad frame")).into(), Damaged),
            (DataFusionError::Shared(Arc::new(Conflict.error("lost").context("commit"))), Conflict),
        ];
        for (error, class) in cases {
            assert_eq!(ErrorClass::of(&error), class, "{error}");
        }
    }

    #[test]
    fn wrapping_keeps_a_class_that_is_known() {
        let wrapped = |cause| Error::from(ErrorClass::Damaged.wrap("cannot read f", cause));
        let undecodable = wrapped(exec_datafusion_err!("no such type"));
        assert_eq!(
            (undecodable.class, &*undecodable.message),
            (ErrorClass::Damaged, "cannot read f: no such type")
        );
        assert_eq!(wrapped(ErrorClass::Invalid.error("division by zero")).class, ErrorClass::Invalid);
        assert_eq!(wrapped(io::Error::from(io::ErrorKind::NotFound).into()).class, ErrorClass::NotFound);
    }
}
