//! The values of `${name}` and `:name`: those that were given, and the defaults of a notebook's widgets.

use std::collections::HashMap;

#[derive(Clone, Debug)]
pub enum TextChange {
    Set {
        name: String,
        text: String,
    },
    /// Without a default, the widget is removed.
    Widget {
        name: String,
        default: Option<String>,
    },
    /// Another notebook starts, with these arguments.
    Enter(Vec<(String, String)>),
    Leave,
}

type ByName<T = String> = HashMap<String, T>;

/// By their names in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Texts {
    given: ByName,
    widgets: ByName,
    /// For each notebook that is running: what its arguments have replaced, and its caller's widgets.
    outer: Vec<(ByName<Option<String>>, ByName)>,
}

impl Texts {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let name = name.to_lowercase();
        self.given.get(&name).or(self.widgets.get(&name)).map(String::as_str)
    }

    pub(crate) fn is_widget(&self, name: &str) -> bool {
        self.widgets.contains_key(&name.to_lowercase())
    }

    pub(crate) fn apply(&mut self, change: &TextChange) {
        match change {
            TextChange::Set { name, text } => drop(self.given.insert(name.to_lowercase(), text.clone())),
            TextChange::Widget { name, default } => {
                set(&mut self.widgets, name.to_lowercase(), default.clone())
            }
            TextChange::Enter(arguments) => {
                let replaced = arguments
                    .iter()
                    .map(|it| it.0.to_lowercase())
                    .map(|name| (name.clone(), self.given.get(&name).cloned()));
                self.outer.push((replaced.collect(), self.widgets.clone()));
                self.given.extend(arguments.iter().map(|(name, text)| (name.to_lowercase(), text.clone())));
            }
            // The widgets that the notebook has added stay, since many are there only to declare some.
            TextChange::Leave => {
                let (replaced, widgets) = self.outer.pop().unwrap_or_default();
                replaced.into_iter().for_each(|(name, text)| set(&mut self.given, name, text));
                self.widgets.extend(widgets);
            }
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let of = |texts: &ByName| texts.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>();
        let of_outer = |(replaced, widgets): &(ByName<Option<String>>, ByName)| {
            let replaced =
                replaced.iter().map(|(name, text)| name.len() + text.as_ref().map_or(0, String::len));
            1024 + of(widgets) + replaced.sum::<usize>()
        };
        of(&self.given) + of(&self.widgets) + self.outer.iter().map(of_outer).sum::<usize>()
    }
}

fn set(texts: &mut ByName, name: String, text: Option<String>) {
    match text {
        Some(text) => texts.insert(name, text),
        None => texts.remove(&name),
    };
}
