//! OAuth for servers over HTTP. `login` needs a person once; `tokens` then keeps a run going without one.

mod assertion;
pub(super) mod login;
pub(super) mod settings;
mod store;
pub(super) mod tokens;
