//! The `oauth` of a server's entry.

use std::path::PathBuf;

#[derive(Clone, Default)]
pub(crate) struct OAuthSettings {
    /// Without one, the client registers itself at each login.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub private_key_file: Option<PathBuf>,
    /// The grant `client_credentials`, which needs no login.
    pub is_machine: bool,
    pub scopes: Vec<String>,
    /// For a client that was registered with a fixed one.
    pub redirect_uri: Option<String>,
}
