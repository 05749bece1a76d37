//! The file of `--users`.

use argon2::password_hash::SaltString;
use argon2::{Algorithm, Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use itertools::Itertools;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use weir_error::{Error, ErrorClass};

use super::Role;

/// In KiB. A hash names the memory that checking it takes.
const MAX_HASH_MEMORY: u32 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    pub(super) name: String,
    pub(super) role: Role,
    password: Option<String>,
    pub(super) password_hash: Option<String>,
    token: Option<String>,
}

impl Account {
    pub(super) fn all_in(json: &str) -> Result<Vec<Self>, Error> {
        let refuse =
            |problem: String| Error::new(ErrorClass::Invalid, format!("the file of --users {problem}"));
        // The parser's own message may quote a password.
        let accounts: Vec<Self> = serde_json::from_str(json).map_err(|error| {
            refuse(format!(
                "must be a JSON list of objects with a name, a role (admin, write, read or restricted), and a password_hash, a password or a token; see line {}, column {}",
                error.line(),
                error.column()
            ))
        })?;
        if let Some(problem) = accounts.iter().find_map(Self::problem) {
            return Err(refuse(problem));
        }
        if accounts.is_empty()
            || !accounts.iter().map(|it| &it.name).all_unique()
            || !accounts.iter().filter_map(|it| it.token.as_ref()).all_unique()
        {
            return Err(refuse("needs at least one user, and no name or token twice".into()));
        }
        Ok(accounts)
    }

    fn problem(&self) -> Option<String> {
        let is_usable = |text: &str| {
            PasswordHash::new(text).is_ok_and(|it| {
                it.hash.is_some()
                    && Algorithm::try_from(it.algorithm).is_ok()
                    && Params::try_from(&it).is_ok_and(|it| it.m_cost() <= MAX_HASH_MEMORY)
            })
        };
        let name = &self.name;
        Some(match (&self.password, &self.password_hash) {
            _ if self.secrets().into_iter().flatten().map(String::len).min().unwrap_or(0) == 0 => {
                format!("needs a password or a token for {name}, and no empty one")
            }
            (Some(_), Some(_)) => format!("has both a password and a password_hash for {name}"),
            (Some(text), _) if is_usable(text) => {
                format!("has a hash as the password of {name}; call it password_hash")
            }
            (_, Some(text)) if !is_usable(text) => {
                format!(
                    "has a password_hash for {name} that is none of Argon2; make one with `weir hash-password`"
                )
            }
            _ => return None,
        })
    }

    pub(super) fn secrets(&self) -> [&Option<String>; 3] {
        [&self.password, &self.password_hash, &self.token]
    }

    pub(super) fn has_token(&self, given: &str) -> bool {
        is_same(&self.token, given)
    }

    /// With a hash, this takes long and much memory.
    pub(super) fn has_password(&self, given: &str) -> bool {
        match self.password_hash.as_deref().map(PasswordHash::new) {
            Some(hash) => {
                hash.and_then(|it| Argon2::default().verify_password(given.as_bytes(), &it)).is_ok()
            }
            None => is_same(&self.password, given),
        }
    }
}

fn is_same(own: &Option<String>, given: &str) -> bool {
    own.as_ref().is_some_and(|own| own.as_bytes().ct_eq(given.as_bytes()).into())
}

/// A `password_hash`: Argon2id with a new salt, as a PHC string.
pub fn hash_password(password: &str) -> Result<String, Error> {
    let hash = SaltString::encode_b64(&rand::random::<[u8; 16]>())
        .and_then(|salt| Ok(Argon2::default().hash_password(password.as_bytes(), &salt)?.to_string()));
    hash.map_err(|error| Error::new(ErrorClass::Invalid, format!("the password cannot be hashed: {error}")))
}
