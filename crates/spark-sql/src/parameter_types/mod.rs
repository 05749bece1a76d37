//! Guesses the type of each parameter from where it stands. Values bring their own types, but JDBC can send only
//! those that it was told beforehand.
//!
//! `syntax` takes what the text alone says, and `plan` what the types of columns add.

mod plan;
mod syntax;

use std::collections::HashMap;

use arrow::datatypes::{DataType, TimeUnit};

const MOMENT: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// By the parameters' names, such as `$1`. The first guess for each stands.
#[derive(Debug, Default)]
pub struct ParameterTypes {
    known: HashMap<String, DataType>,
    /// For those that get no better guess.
    likely: HashMap<String, DataType>,
    /// The first of `? IS NULL OR k = ?` gets the same value as the second.
    twins: HashMap<String, String>,
}

impl ParameterTypes {
    pub fn note(&mut self, name: &str, kind: &DataType) {
        if !kind.is_null() {
            self.known.entry(name.into()).or_insert_with(|| kind.clone());
        }
    }

    /// The types of the first `count`. Text will do for most.
    pub fn all(&self, count: usize) -> Vec<DataType> {
        let kind = |name: String| {
            let own = self.known.get(&name).or(self.likely.get(&name));
            own.or_else(|| self.known.get(self.twins.get(&name)?)).cloned()
        };
        (1..=count).map(|number| kind(format!("${number}")).unwrap_or(DataType::Utf8)).collect()
    }
}
