//! `weir sql`.

mod engine;
mod output;
mod prompt;

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar};
use weir_error::Error;
use weir_spark_sql::{DoubleQuotes, Statement, parse, quoted, split_script, string_literal};

pub(crate) use self::engine::Engine;
use crate::Result;
use crate::arguments::{Format, Sql};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn run(arguments: Sql) -> Result {
    let settings = arguments.defaults.settings()?;
    let engine = match &arguments.remote.connect {
        Some(_) => Engine::connect(&arguments.remote, &arguments.defaults.pairs()?).await?,
        None => Engine::embed(arguments.warehouse.as_deref().unwrap_or("."), settings, &arguments.memory)?,
    };
    for variable in &arguments.variables {
        let (name, value) = variable.split_once('=').ok_or("--var takes NAME=VALUE")?;
        // A `${` within the value is to stay as it is.
        let value = string_literal(value).replace('$', "\\$");
        engine.execute(&format!("SET weir.var.{} = {value}", quoted(name))).await?;
    }
    let script = match (arguments.command, &arguments.file) {
        (Some(script), _) => script,
        (_, Some(path)) => weir_client::read_file(path)?,
        _ if std::io::stdin().is_terminal() => return prompt::run(&engine, arguments.format).await,
        _ => std::io::read_to_string(std::io::stdin())?,
    };
    run_script(&engine, &script, arguments.format).await
}

/// Stops at the first error, or at Ctrl-C.
async fn run_script(engine: &Engine, script: &str, format: Format) -> Result {
    let statements = split_script(script).map_err(Error::from)?;
    for &(line, sql) in &statements {
        let result = tokio::select! {
            result = run_statement(engine, sql, format) => result,
            _ = tokio::signal::ctrl_c() => Err("cancelled".into()),
        };
        result.map_err(|error| match error.downcast_ref::<Error>() {
            Some(error) if statements.len() > 1 => error.clone().at_line(line).into(),
            _ => error,
        })?;
    }
    Ok(())
}

async fn run_statement(engine: &Engine, sql: &str, format: Format) -> Result {
    let is_watched = std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
    let (started, spinner) =
        (Instant::now(), if is_watched { ProgressBar::new_spinner() } else { ProgressBar::hidden() });
    let watch = async {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            if is_watched && !spinner.is_finished() {
                spinner.set_message(format!(
                    "{} s  {}",
                    started.elapsed().as_secs(),
                    engine.progress().await.unwrap_or_default().step
                ));
                spinner.tick();
            }
        }
    };
    // A setting that a script changes is no result of it.
    let is_silent =
        !is_watched && sql.get(..3).is_some_and(|verb| verb.eq_ignore_ascii_case("set")) && sql.contains('=');
    let work = async {
        let answer = engine.execute(sql).await?;
        // Nor are the rows that it changes, to a program that reads CSV.
        let is_count = answer.schema.fields().first().is_some_and(|it| it.name() == "num_affected_rows");
        let out: &mut (dyn Write + Send) = match format {
            _ if is_silent => return Ok(0),
            Format::Csv if is_count && !is_query(sql) => &mut std::io::stderr(),
            _ => &mut std::io::stdout(),
        };
        output::print(answer, format, out, || spinner.finish_and_clear()).await
    };
    let rows = tokio::select! { rows = work => rows?, () = watch => 0 };
    if is_watched {
        let done = engine.progress().await?;
        let files = match done.files_read + done.files_skipped {
            0 => String::new(),
            _ => format!(
                "; {} files read ({}), {} skipped",
                done.files_read,
                HumanBytes(done.bytes_read),
                done.files_skipped
            ),
        };
        eprintln!(
            "{rows} row{} in {:.3} s{files}",
            if rows == 1 { "" } else { "s" },
            started.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

fn is_query(sql: &str) -> bool {
    parse(sql, DoubleQuotes::LikelyStrings).is_ok_and(|it| matches!(it.tree, Statement::Query(_)))
}
