//! An agent: ask a model, run the tools that it calls, and repeat until it answers.

mod agent;
mod cli;
mod event;
mod failure;
mod home;
mod image;
mod lock;
mod mcp;
mod memory;
mod message;
mod model;
mod net;
mod output;
mod permission;
mod process;
mod protocol;
mod secret;
mod session;
mod settings;
mod text;
mod tool;
mod undo;

pub use self::agent::Agent;
pub use self::agent::history::History;
#[doc(hidden)]
pub use self::cli::dispatch::main;
pub use self::event::{Compaction, Event, Events, Outcome};
pub use self::failure::{Code, Failure};
pub use self::image::Image;
pub use self::message::{Message, Reply, ToolCall, ToolResult, Usage};
pub use self::model::{Model, Request};
pub use self::permission::Effect;
pub use self::tool::{Context, Tool, ToolSpec};
