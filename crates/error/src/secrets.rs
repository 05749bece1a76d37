//! Keeps credentials that a statement holds out of messages, logs and the list of statements.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The first group of each stays, and the rest is the secret: the query of a URL, its password, and the value of
/// an option that is named as a secret.
const PLACES: [&str; 3] = [
    r#"(://[^\s'"`?]*\?)[^\s'"`/=]*=[^\s'"`]*"#,
    r#"(://[^\s'"`/:@]*:)[^\s'"`@]+@"#,
    r#"(?i)((?:secret|secret_key|access_key|sas_token|session_token|master_key|password)['"`]?\s*=>?\s*['"])[^'"]+"#,
];

static SECRETS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(&PLACES.join("|")));

pub fn without_secrets(text: &str) -> Cow<'_, str> {
    SECRETS.as_ref().map_or("".into(), |secrets| secrets.replace_all(text, "${1}${2}${3}***"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_go() {
        let cases = [
            ("FROM 'abfss://c@a.net/in?sv=1&sig=x%2F/y' FILES", "FROM 'abfss://c@a.net/in?***' FILES"),
            ("s3://key:secret/1@bucket/t", "s3://key:***bucket/t"),
            ("(AWS_SECRET_KEY = 'abc', x = 'y')", "(AWS_SECRET_KEY = '***', x = 'y')"),
            ("'s3://b/2025-0?/day=1' = ?", "'s3://b/2025-0?/day=1' = ?"),
            ("http://127.0.0.1:9000/b", "http://127.0.0.1:9000/b"),
        ];
        for (text, shown) in cases {
            assert_eq!(without_secrets(text), shown);
        }
    }
}
