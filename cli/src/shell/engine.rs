//! Where the shell's statements run: in this process, or on a server.

use futures::{StreamExt, TryStreamExt};
use weir_client::{Client, Remote};
use weir_coordinator::{
    Answer, Config, Coordinator, Progress, Reach, Session, Settings, TYPED_BY_HAND, User,
};
use weir_error::{Error, ErrorClass};
use weir_flight::{CANCEL_ACTION, CHECK_ACTION, PROGRESS_ACTION};

use crate::Result;
use crate::arguments::{Catalogs, Memory};

pub(crate) enum Engine {
    Embedded(Box<Session>),
    Remote(Client),
}

impl Engine {
    pub(crate) fn embed(
        warehouse: &str,
        catalogs: &Catalogs,
        mut settings: Settings,
        memory: &Memory,
    ) -> Result<Self> {
        settings.set(TYPED_BY_HAND.0, TYPED_BY_HAND.1)?;
        memory.configure_disk();
        let config = Config {
            warehouse: warehouse.into(),
            catalogs: catalogs.pairs()?,
            settings,
            memory_bytes: memory.bytes(),
            ..Config::default()
        };
        Ok(Self::Embedded(Box::new(Session::new(&Coordinator::new(config)?, User::anonymous()))))
    }

    pub(super) async fn connect(remote: &Remote, settings: &[(&str, &str)]) -> Result<Self> {
        let engine = Self::Remote(Client::connect(remote).await?);
        // Both were checked to be a setting and one of its values.
        for (name, value) in [TYPED_BY_HAND].iter().chain(settings) {
            engine.execute(&format!("SET {name} = {value}")).await?;
        }
        Ok(engine)
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<Answer, Error> {
        match self {
            Self::Embedded(session) => session.execute(sql).await,
            Self::Remote(client) => {
                let (schema, batches) = client.execute(sql).await?;
                Ok(Answer { schema, batches: batches.err_into().boxed(), affected: None })
            }
        }
    }

    /// What each statement may change, or the position of the first that cannot be parsed.
    pub(super) async fn check(&self, statements: &[&str]) -> Result<Result<Vec<Reach>, (usize, Error)>> {
        match self {
            Self::Embedded(session) => Ok(session.check(statements).await),
            Self::Remote(client) => {
                let reply =
                    client.ask(CHECK_ACTION, serde_json::to_vec(statements)?).await.map_err(Error::from)?;
                let checked: Result<_, (usize, String)> = serde_json::from_slice(&reply)?;
                Ok(checked.map_err(|(at, message)| (at, Error::new(ErrorClass::Invalid, message))))
            }
        }
    }

    /// Has the running statement stop, unless it is committing.
    pub(super) async fn cancel(&self) {
        match self {
            Self::Embedded(session) => session.cancel(),
            // If the server is gone, the statement's own call says so.
            Self::Remote(client) => drop(client.ask(CANCEL_ACTION, Vec::new()).await),
        }
    }

    pub(crate) async fn progress(&self) -> Result<Progress> {
        match self {
            Self::Embedded(session) => Ok(session.progress()),
            Self::Remote(client) => {
                Ok(serde_json::from_slice(&client.ask(PROGRESS_ACTION, Vec::new()).await?)?)
            }
        }
    }
}
