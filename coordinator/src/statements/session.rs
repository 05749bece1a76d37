//! `SET`, `RESET`, `USE` and `KILL QUERY`.

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use serde_json::json;
use weir_catalog::{Catalogs, DEFAULT_SCHEMA};
use weir_spark_sql::SchemaName;

use crate::activity::Monitor;
use crate::answer::Reply;
use crate::session_state::SessionState;

pub(super) fn set(session: &Mutex<SessionState>, name: Option<&str>, value: Option<&str>) -> Result<Reply> {
    let settings = &mut session.lock().settings;
    let Some(name) = name else {
        return Reply::texts(&["key", "value", "meaning"], settings.list().map(|row| json!(row)));
    };
    if let Some(value) = value {
        settings.set(name, value)?;
    }
    Reply::texts(&["key", "value"], [json!([name, settings.show(name)?.unwrap_or("<undefined>")])])
}

pub(super) fn reset(session: &Mutex<SessionState>, name: Option<&str>) -> Result<Reply> {
    session.lock().reset_settings(name).map(|()| Reply::none())
}

/// Its schema `default` need not exist.
pub(crate) fn use_catalog(catalogs: &Catalogs, session: &Mutex<SessionState>, name: &str) -> Result<Reply> {
    let (catalog, mut state) = (catalogs.get(name)?, session.lock());
    (state.catalog, state.schema) = (catalog.name().into(), DEFAULT_SCHEMA.into());
    Ok(Reply::none())
}

/// A lone name that no schema has may be a catalog's.
pub(crate) async fn use_schema(
    catalogs: &Catalogs,
    session: &Mutex<SessionState>,
    schema: &SchemaName,
) -> Result<Reply> {
    let catalog = catalogs.get(&schema.catalog.clone().unwrap_or_else(|| session.lock().catalog.clone()))?;
    if let Err(error) = catalog.check_schema(&schema.name).await {
        let is_catalog = schema.catalog.is_none() && catalogs.get(&schema.name).is_ok();
        return if is_catalog { use_catalog(catalogs, session, &schema.name) } else { Err(error) };
    }
    let mut state = session.lock();
    (state.catalog, state.schema) = (catalog.name().into(), schema.name.clone());
    Ok(Reply::none())
}

pub(super) fn kill(monitor: &Monitor, id: &str) -> Result<Reply> {
    if monitor.kill(id) {
        Ok(Reply::none())
    } else {
        plan_err!("you have no running statement {id}; see system.queries")
    }
}
