//! What a session has given names to: the values of `DECLARE`, and the texts of `${name}` and `:name`.

use std::collections::{HashMap, HashSet};

use datafusion_common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion_expr::{Expr, lit};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Ident};
use itertools::Itertools;

use crate::plans::no_literal;
use crate::texts::{TextChange, Texts};

/// The operator that gives the name on its left if that is a column, and else the variable whose key is on its right.
pub(crate) const VARIABLE: &str = "__weir_or_variable";

const MAX_BYTES: usize = 16 << 20;

/// By their names in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    values: HashMap<String, ScalarValue>,
    texts: Texts,
    /// While a script is checked: the variables that it will have set by then.
    unknown: HashSet<String>,
    /// The name of the table function whose body is being planned, and its arguments.
    call: Option<(String, HashMap<String, ScalarValue>)>,
}

impl Variables {
    pub fn value(&self, name: &str) -> Option<&ScalarValue> {
        self.values.get(name)
    }

    /// These variables within the table function `name`.
    pub(crate) fn with_arguments(&self, name: &str, arguments: HashMap<String, ScalarValue>) -> Self {
        Self { values: self.values.clone(), call: Some((name.into(), arguments)), ..Self::default() }
    }

    /// The variable or the argument that `path` starts with, for [`VARIABLE`], and how many of the names that takes.
    pub(crate) fn key_of(&self, path: &[Ident]) -> Option<(String, usize)> {
        let keys = (1..=path.len().min(3)).rev().flat_map(|length| {
            let (scope, name) =
                (path[..length - 1].iter().map(|it| &it.value).join("."), &path[length - 1].value);
            let is_call = scope.is_empty() || self.call.as_ref().is_some_and(|it| it.0 == scope);
            let is_session = ["", "session", "system.session"].contains(&&*scope);
            let kinds = [(is_call, "argument"), (is_session, "variable")];
            kinds.into_iter().filter(|it| it.0).map(move |(_, kind)| (format!("{kind} {name}"), length))
        });
        keys.take_while(|_| !self.values.is_empty() || self.call.is_some())
            .find(|(key, _)| self.at(key).is_some())
    }

    fn at(&self, key: &str) -> Option<&ScalarValue> {
        match key.split_once(' ')? {
            ("argument", name) => self.call.as_ref()?.1.get(name),
            (_, name) => self.value(name),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts.get(name)
    }

    pub(crate) fn is_widget(&self, name: &str) -> bool {
        self.texts.is_widget(name)
    }

    pub fn set_value(&mut self, name: &str, value: ScalarValue) -> Result<()> {
        self.check_room(name.len() + value.size())?;
        self.values.insert(name.into(), value);
        Ok(())
    }

    pub fn set_unknown(&mut self, name: &str) {
        self.unknown.insert(name.into());
    }

    pub(crate) fn is_unknown(&self, name: &str) -> bool {
        self.unknown.contains(name)
    }

    pub fn change_texts(&mut self, change: &TextChange) -> Result<()> {
        let mut texts = self.texts.clone();
        texts.apply(change);
        self.check_room(texts.bytes().saturating_sub(self.texts.bytes()))?;
        self.texts = texts;
        Ok(())
    }

    /// Whether there was such a variable.
    pub fn remove_value(&mut self, name: &str) -> bool {
        self.values.remove(name).is_some()
    }

    pub fn bytes(&self) -> usize {
        let values = self.values.iter().map(|(name, value)| name.len() + value.size());
        values.sum::<usize>() + self.texts.bytes()
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        if self.bytes() + bytes > MAX_BYTES {
            return plan_err!("the variables of a session may take at most {MAX_BYTES} bytes");
        }
        Ok(())
    }
}

/// A column comes before a variable of its name.
impl ExprPlanner for Variables {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if !matches!(&raw.op, BinaryOperator::Custom(name) if name == VARIABLE) {
            return Ok(PlannerResult::Original(raw));
        }
        let value = raw.right.as_literal().and_then(|key| self.at(key.try_as_str()??));
        Ok(PlannerResult::Planned(match (&raw.left, value) {
            (Expr::Column(it), Some(value)) if !schema.has_column_with_unqualified_name(&it.name) => {
                no_literal(lit(value.clone()))
            }
            _ => raw.left,
        }))
    }
}
