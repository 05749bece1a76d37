//! Asks the catalogs that a metadata command means.

use futures::future::join_all;
use tonic::Status;
use weir_coordinator::Session;
use weir_error::Error;

/// What `ask` gives for the catalog `wanted`, or without one for every catalog, each item after its catalog's name.
/// A catalog that fails is left out, unless it is the session's or the wanted one: a browser must still show the others.
pub(crate) async fn ask_each<T, F: Future<Output = Result<Vec<T>, Error>>>(
    session: &Session,
    wanted: Option<&str>,
    ask: impl Fn(String) -> F,
) -> Result<Vec<(String, T)>, Status> {
    let wanted = wanted.filter(|it| !it.is_empty()).map(str::to_lowercase);
    let mut names = session.catalogs().await?;
    names.retain(|name| wanted.as_ref().is_none_or(|it| it == name));
    let mut all = Vec::new();
    for (name, answer) in names.iter().zip(join_all(names.iter().cloned().map(ask).collect::<Vec<_>>()).await)
    {
        match answer {
            Ok(items) => all.extend(items.into_iter().map(|item| (name.clone(), item))),
            Err(error) if wanted.is_some() || *name == session.catalog() => return Err(error.into()),
            Err(error) => tracing::warn!(catalog = name, %error, "left out of a listing"),
        }
    }
    Ok(all)
}
