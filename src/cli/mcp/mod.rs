//! `agent mcp`: serving our tools, and managing the servers that we use.

mod login;
mod manage;
pub(super) mod serve;

use crate::failure::Failure;
use crate::settings::{Options, Settings};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Keep a server in your configuration, for every run
    Add(manage::Entry),
    /// Start each server, and say how many tools it has
    List(Box<Options>),
    /// Take a server out of your configuration
    Remove {
        /// As it was added
        name: String,
    },
    /// Log in to a server that wants OAuth
    Login(Target),
    /// Forget its tokens
    Logout(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// A configured server, or any server's URL
    #[arg(value_name = "NAME|URL")]
    server: String,
    #[command(flatten)]
    options: Box<Options>,
}

pub(crate) async fn run(
    action: Action,
    settings: impl Fn(Options) -> Result<Settings, Failure>,
) -> Result<(), Failure> {
    match action {
        Action::Add(entry) => manage::add(entry).map_err(Failure::settings),
        Action::Remove { name } => manage::remove(&name).map_err(Failure::settings),
        Action::List(options) => manage::list(&settings(*options)?).await,
        Action::Login(target) => login::log_in(&target.server, &settings(*target.options)?).await,
        Action::Logout(target) => login::log_out(&target.server, &settings(*target.options)?).await,
    }
}
