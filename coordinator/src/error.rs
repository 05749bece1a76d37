//! Errors as callers see them: classed by what to do next.

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use tonic::{Code, Status};
use weir_delta::Conflict;

/// gRPC sends a message in a header, and clients drop a connection whose headers are too long.
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
}

/// A worker was lost after rows had left a plan. A statement that has shown no row can start again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Interrupted(pub(crate) String);

/// An error that knows its class.
pub(crate) fn status(status: Status) -> DataFusionError {
    external(Error::from(status))
}

pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Whether `error` is, or wraps, a `T`.
pub(crate) fn is<T: std::error::Error + 'static>(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::External(inner) if inner.is::<T>())
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError::*;
        if let External(inner) = &error
            && let Some(own) = inner.downcast_ref::<Self>()
        {
            return own.clone();
        }
        let code = match error.find_root() {
            _ if is::<Conflict>(&error) => Code::Aborted,
            _ if is::<Interrupted>(&error) => Code::Unavailable,
            NotImplemented(_) => Code::Unimplemented,
            ResourcesExhausted(_) => Code::ResourceExhausted,
            ObjectStore(_) | IoError(_) => Code::Unavailable,
            Internal(_) | ExecutionJoin(_) => Code::Internal,
            _ => Code::InvalidArgument,
        };
        let mut message = describe(&error).replace(crate::sql::SERIAL_MARK, "#");
        if code == Code::ResourceExhausted {
            message = format!("the statement needs more memory than --memory allows: {message}");
        }
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., " ...");
        }
        Self { code, message }
    }
}

impl Error {
    pub(crate) fn code(&self) -> Code {
        self.code
    }

    /// This error, as that of the statement at `line` of a script.
    pub fn at_line(self, line: u64) -> Self {
        Self { message: format!("in the statement at line {line}: {}", self.message), ..self }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { code: status.code(), message: status.message().into() }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.code, error.message)
    }
}

/// The message without the names of the layers that it came through.
fn describe(error: &DataFusionError) -> String {
    use DataFusionError::*;
    match error {
        Context(context, inner) if context == "type_coercion" || context.starts_with("Optimizer rule") => {
            describe(inner)
        }
        Context(context, inner) => format!("{context}: {}", describe(inner)),
        Diagnostic(_, inner) => describe(inner),
        Shared(inner) => describe(inner),
        Collection(all) => all.first().map(describe).unwrap_or_default(),
        SQL(inner, _) => inner.to_string(),
        NotImplemented(message) => format!("not supported: {message}"),
        ArrowError(inner, _) => match &**inner {
            self::ArrowError::ExternalError(source) => {
                source.downcast_ref().map_or_else(|| source.to_string(), describe)
            }
            other => other.to_string(),
        },
        other => other.message().into(),
    }
}
