//! `SET`, `RESET`, `USE` and `KILL QUERY`.

use datafusion::common::Result;
use serde_json::json;

use crate::answer::Reply;
use crate::context::Context;

pub(super) fn set(context: &Context, name: Option<&str>, value: Option<&str>) -> Result<Reply> {
    let settings = &mut context.session.own.lock().settings;
    let Some(name) = name else {
        return Reply::texts(&["key", "value", "meaning"], settings.list().map(|row| json!(row)));
    };
    if let Some(value) = value {
        settings.set(name, value)?;
    }
    Reply::texts(&["key", "value"], [json!([name, settings.show(name)?.unwrap_or("<undefined>")])])
}

pub(super) fn reset(context: &Context, name: Option<&str>) -> Result<Reply> {
    let (settings, defaults) = (&mut context.session.own.lock().settings, &context.coordinator.defaults);
    match name {
        Some(name) => settings.reset(name, defaults)?,
        None => *settings = defaults.clone(),
    }
    Ok(Reply::none())
}

pub(super) async fn use_schema(context: &Context, schema: &str) -> Result<Reply> {
    context.coordinator.catalog.home(schema).await?;
    context.session.own.lock().schema = schema.into();
    Ok(Reply::none())
}

pub(super) fn kill(context: &Context, id: &str) -> Result<Reply> {
    match context.coordinator.activities.kill(id, &context.session.user) {
        true => Ok(Reply::none()),
        false => datafusion::common::plan_err!("you have no running statement {id}; see system.queries"),
    }
}
