//! The file of `--users`: following it, and making hashes for it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_client::read_file;
use weir_coordinator::Users;

use crate::Result;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The users in the file, now and whenever it changes. It goes by content, since Kubernetes swaps a link above it.
pub(crate) fn follow(path: PathBuf) -> Result<Arc<Users>> {
    let read = move || read_file(&path).map_err(|error| error.to_string());
    let mut last = read();
    let users = Users::parse(&last.clone()?)?;
    let followed = users.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(LOOK_INTERVAL);
            let now = read();
            if now != last {
                match now.clone().and_then(|text| followed.replace(&text).map_err(|error| error.to_string()))
                {
                    Ok(()) => tracing::info!("the users were read again"),
                    Err(error) => tracing::error!(error, "the users stay as they were"),
                }
                last = now;
            }
        }
    });
    Ok(users)
}

pub(crate) fn hash_password() -> Result {
    let password = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str("Password: ")?;
        terminal.read_secure_line()?
    } else {
        std::io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    if password.is_empty() {
        return Err("give the password as a line of standard input".into());
    }
    println!("{}", weir_coordinator::hash_password(&password)?);
    Ok(())
}
