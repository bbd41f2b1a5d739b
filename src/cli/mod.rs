//! One file or folder a subcommand. Each picks its listeners and its approver; none has a loop.
//!
//! `dispatch` chooses one. They share `setup`, which makes an agent of the settings, and `runner`,
//! which runs its tasks in stored sessions.

mod args;
mod batch;
mod chat;
mod conversation;
pub(crate) mod dispatch;
mod doctor;
mod endpoints;
mod help;
mod input;
mod mcp;
mod memory;
mod open_files;
mod replay;
mod resume;
mod run;
mod runner;
mod serve;
mod sessions;
mod setup;
mod signals;
mod tools;
mod trust;
mod undo;
