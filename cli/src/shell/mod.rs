//! `weir sql`.

mod completion;
mod engine;
mod fit;
mod output;
mod prompt;
mod running;
mod script;

use std::io::IsTerminal;

use futures::StreamExt;
use weir_delta::Location;

pub(crate) use self::engine::Engine;
use crate::Result;
use crate::arguments::Sql;

pub(crate) async fn run(arguments: Sql) -> Result {
    let settings = arguments.defaults.settings()?;
    let engine = match &arguments.remote.connect {
        Some(_) if !arguments.catalogs.pairs()?.is_empty() => {
            return Err("with --connect the catalogs are the server's: give --catalog to that".into());
        }
        Some(_) => Engine::connect(&arguments.remote, &arguments.defaults.pairs()?).await?,
        None => {
            let warehouse = arguments.warehouse.as_deref().unwrap_or(".");
            let engine = Engine::embed(warehouse, &arguments.catalogs, settings, &arguments.memory)?;
            if names_nothing(warehouse).await {
                eprintln!(
                    "note: the warehouse {warehouse} does not exist, so it has no tables; a write will create it"
                );
            }
            engine
        }
    };
    for variable in &arguments.variables {
        let (name, value) = variable.split_once('=').ok_or("--var takes NAME=VALUE")?;
        engine.execute(&script::setting_variable(name, value)).await?;
    }
    let statements = match (arguments.command, &arguments.file) {
        (Some(text), _) => script::of_text(&text)?,
        (_, Some(path)) => script::of_file(path)?,
        _ if std::io::stdin().is_terminal() => return prompt::run(&engine, arguments.format).await,
        _ => script::of_text(&std::io::read_to_string(std::io::stdin())?)?,
    };
    running::run_all(&engine, &statements, arguments.format).await
}

/// Storage that cannot be asked is left to the first statement that needs it.
async fn names_nothing(warehouse: &str) -> bool {
    let Ok(location) = Location::parse(warehouse) else { return false };
    match location.local_path() {
        Some(folder) => folder.try_exists().is_ok_and(|exists| !exists),
        None => {
            let mut files = location.store().list(Some(location.root()));
            matches!(tokio::time::timeout(std::time::Duration::from_secs(2), files.next()).await, Ok(None))
        }
    }
}
