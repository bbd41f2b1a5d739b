//! One file or folder a subcommand. Each picks its listeners and its approver; none has a loop.
//!
//! They share [`runner`], which makes an agent of the [`endpoints`] and a [`kit`] of tools.

mod args;
mod batch;
mod chat;
pub(crate) mod dispatch;
mod doctor;
mod endpoints;
mod input;
mod kit;
mod mcp;
mod memory;
mod replay;
mod run;
mod runner;
mod serve;
mod sessions;
mod signals;
mod tools;
mod trust;
mod undo;
