//! Runs the statements of a script, and shows how each goes.

use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar};
use tokio::signal::ctrl_c;
use weir_coordinator::Reach;
use weir_error::{Error, ErrorClass, Place};

use super::engine::Engine;
use super::{fit, output};
use crate::Result;
use crate::arguments::Format;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// A request to cancel may overtake its statement, so it is repeated this often.
const CANCEL_INTERVAL: Duration = Duration::from_millis(100);

/// Runs nothing unless all can be parsed, and stops at the first error or at Ctrl-C.
pub(super) async fn run_all(engine: &Engine, statements: &[(Place, String)], format: Format) -> Result {
    let is_script = statements.len() > 1;
    let placed = |error: Error, place: &Place| {
        if is_script || place.file.is_some() { error.at(place) } else { error.counted_from(place.line) }
    };
    let reaches = engine.check(&statements.iter().map(|it| &*it.1).collect::<Vec<_>>()).await?;
    let reaches = reaches.map_err(|(at, error)| match statements.get(at) {
        Some((place, _)) if is_script => placed(error, place).before_any(),
        Some((place, _)) => placed(error, place),
        None => error,
    })?;
    let (mut interrupt, mut committed, mut is_cancelled) = (pin!(ctrl_c()), Vec::new(), false);
    for (at, ((place, sql), &reach)) in statements.iter().zip(&reaches).enumerate() {
        let mut work = pin!(run_statement(engine, sql, reach, format));
        let mut has_begun = false;
        let result = tokio::select! {
            biased;
            _ = async { if is_cancelled { Ok(()) } else { interrupt.as_mut().await } } => None,
            result = async { has_begun = true; work.as_mut().await } => Some(result),
        };
        is_cancelled |= result.is_none();
        let result = match result {
            Some(result) => result,
            None if has_begun && reach == Reach::Storage => wait_for_end(engine, work).await,
            None => Err(Error::new(ErrorClass::Cancelled, "cancelled").into()),
        };
        if let Err(error) = result {
            let error = match error.downcast::<Error>() {
                Ok(error) => placed(*error, place),
                // A closed pipe is no failure, unless it costs a write.
                Err(other) if !reaches[at + 1..].contains(&Reach::Storage) => return Err(other),
                Err(other) => {
                    committed.extend((reach == Reach::Storage).then(|| place.clone()));
                    placed(
                        Error::new(ErrorClass::Unavailable, format!("its result cannot be printed: {other}")),
                        place,
                    )
                }
            };
            return Err(if is_script && reaches.contains(&Reach::Storage) {
                error.after(&committed)
            } else {
                error
            }
            .into());
        }
        if is_script && reach == Reach::Storage {
            committed.push(place.clone());
            // `KILL QUERY` may have come too late for this statement, but not for the next.
            is_cancelled |= engine.progress().await.is_ok_and(|it| it.is_cancelled);
        }
    }
    Ok(())
}

/// Cancels a write. Only its answer tells whether it had committed.
async fn wait_for_end(engine: &Engine, work: impl Future<Output = Result>) -> Result {
    let insist = async {
        loop {
            engine.cancel().await;
            tokio::time::sleep(CANCEL_INTERVAL).await;
        }
    };
    tokio::select! {
        result = work => result,
        _ = async { tokio::select! { _ = ctrl_c() => {}, () = insist => {} } } => {
            Err(Error::new(ErrorClass::Cancelled, "cancelled without waiting, so it may have committed").into())
        }
    }
}

async fn run_statement(engine: &Engine, sql: &str, reach: Reach, format: Format) -> Result {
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
            Format::Csv if is_count && reach == Reach::Storage => &mut std::io::stderr(),
            _ => &mut std::io::stdout(),
        };
        output::print(answer, format, fit::terminal_width(), out, || spinner.finish_and_clear()).await
    };
    let rows = tokio::select! { rows = work => rows?, () = watch => 0 };
    if is_watched {
        let done = engine.progress().await.unwrap_or_default();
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
