//! Scripts: all their statements are parsed before one runs, and they stop as a whole.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, plan_err};
use futures::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use weir_catalog::View;
use weir_error::{Error, Place};
use weir_spark_sql::{Statement, VariableChange, statements_of};

use super::Session;
use crate::activity::Script;
use crate::answer::Answer;
use crate::panics::catch_panics;
use crate::session_state::SessionState;
use crate::statements::in_order;

/// What a statement may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reach {
    Nothing,
    Session,
    Storage,
}

/// What parsing tells of a statement.
pub(super) struct Outline {
    reach: Reach,
    pub(super) has_rows: bool,
    pub(super) parameters: usize,
}

impl Session {
    /// Runs the statements of `script` in turn, and returns the answer of the last.
    pub async fn execute(&self, script: &str) -> Result<Answer, Error> {
        self.execute_with(script, &[]).await
    }

    /// With several rows of `parameters`, a change runs for each and commits once. In a script, each statement that
    /// has parameters takes all of them.
    pub async fn execute_with(&self, text: &str, parameters: &[RecordBatch]) -> Result<Answer, Error> {
        let (statements, script) = (statements_of(text)?, Script::new());
        if let [(line, sql)] = &statements[..] {
            if parameters.is_empty()
                && let Some(answer) = self.execute_described(sql).boxed().await
            {
                return answer;
            }
            return self
                .execute_one(sql, parameters, &script)
                .await
                .map_err(|error| error.counted_from(*line));
        }
        let outlines = self.outline(statements.iter().map(|it| &*it.1), Some(parameters)).await;
        let outlines = outlines.map_err(|(at, error)| error.at(&statements[at].0.into()).before_any())?;
        if !parameters.is_empty() && outlines.iter().all(|it| it.parameters == 0) {
            in_order(parameters, &[])?;
        }
        let (writes, mut committed) =
            (outlines.iter().any(|it| it.reach == Reach::Storage), Vec::<Place>::new());
        for (at, ((line, sql), outline)) in statements.iter().zip(&outlines).enumerate() {
            let (line, before) = (*line, committed.len());
            let placed = move |error: Error, committed: &[Place]| {
                let error = error.at(&line.into());
                if writes { error.after(&committed[..before]) } else { error }
            };
            let answer =
                self.execute_one(sql, if outline.parameters > 0 { parameters } else { &[] }, &script).await;
            let Answer { schema, batches, affected } = answer.map_err(|error| placed(error, &committed))?;
            if at + 1 == statements.len() {
                let batches = Box::pin(batches.map_err(move |error| placed(error, &committed)));
                return Ok(Answer { schema, batches, affected });
            }
            batches.try_for_each(|_| async { Ok(()) }).await.map_err(|error| placed(error, &committed))?;
            committed.extend((outline.reach == Reach::Storage).then_some(line.into()));
        }
        Ok(plan_err!("there is no statement to run")?)
    }

    /// For a client that runs the statements of a script one by one: what each may change, or the position of the
    /// first that cannot be parsed.
    pub async fn check(&self, statements: &[&str]) -> Result<Vec<Reach>, (usize, Error)> {
        Ok(self.outline(statements.iter().copied(), Some(&[])).await?.iter().map(|it| it.reach).collect())
    }

    /// Runs one statement of `script`, unless that has been cancelled.
    pub async fn execute_in(&self, sql: &str, script: &Arc<Script>) -> Result<Answer, Error> {
        self.execute_one(sql, &[], script).await
    }

    async fn execute_one(
        &self,
        sql: &str,
        parameters: &[RecordBatch],
        script: &Arc<Script>,
    ) -> Result<Answer, Error> {
        self.track(sql, script, |activity| self.run(activity, sql, parameters).boxed()).await
    }

    /// Parses each statement as it will be parsed after those before it. `parameters` must fit, if they are known.
    pub(super) async fn outline(
        &self,
        statements: impl Iterator<Item = &str>,
        parameters: Option<&[RecordBatch]>,
    ) -> Result<Vec<Outline>, (usize, Error)> {
        let (mut state, mut outlines) = (self.state.lock().clone(), Vec::new());
        for (at, sql) in statements.enumerate() {
            let outline = catch_panics(async { rehearse(&mut state, sql, parameters) }).await;
            outlines.push(outline.map_err(|error| (at, error.into()))?);
            tokio::task::coop::consume_budget().await;
        }
        Ok(outlines)
    }
}

/// Gives `state` those of the statement's effects that bear on how later ones are parsed.
fn rehearse(state: &mut SessionState, sql: &str, parameters: Option<&[RecordBatch]>) -> Result<Outline> {
    let parsed = state.parse(sql)?;
    if let Some(parameters) = parameters.filter(|_| !parsed.parameters.is_empty()) {
        in_order(parameters, &parsed.parameters)?;
    }
    let has_rows = matches!(parsed.tree, Statement::Query(_)) || parsed.tree.only_returns_rows();
    let reach = match &parsed.tree {
        Statement::Vacuum { dry_run: true, .. } | Statement::NoOp(_) | Statement::Kill(_) => Reach::Nothing,
        tree if tree.writes(&state.temporary_views) => Reach::Storage,
        _ if has_rows => Reach::Nothing,
        _ => Reach::Session,
    };
    match &parsed.tree {
        Statement::Set { name: Some(name), value: Some(value) } => state.settings.set(name, value)?,
        Statement::Reset(name) => state.reset_settings(name.as_deref())?,
        Statement::Texts(change) => state.change_texts(change)?,
        Statement::Variables(VariableChange::Declare { names, .. } | VariableChange::Set { names, .. }) => {
            names.iter().for_each(|name| Arc::make_mut(&mut state.variables).set_unknown(name))
        }
        Statement::CreateView(view) if view.is_temporary => {
            Arc::make_mut(&mut state.temporary_views)
                .insert(view.name.short().to_lowercase(), View::default());
        }
        Statement::Drop { name, .. } | Statement::Rename { name, .. } if reach == Reach::Session => {
            let views = Arc::make_mut(&mut state.temporary_views);
            views.remove(&name.short().to_lowercase());
            if let Statement::Rename { to, .. } = &parsed.tree {
                views.insert(to.short().to_lowercase(), View::default());
            }
        }
        _ => {}
    }
    Ok(Outline { reach, has_rows, parameters: parsed.parameters.len() })
}
