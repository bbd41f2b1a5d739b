//! The protocols that a user can name.

use serde::{Deserialize, Serialize};

use super::Protocol;
use super::json::Json;
use super::native::Native;
use super::react::React;
use super::text::Text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProtocolChoice {
    // Native until the endpoint says that it cannot take tools, and then JSON.
    #[default]
    Auto,
    Native,
    Json,
    React,
}

impl ProtocolChoice {
    pub fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Auto | Self::Native => &Native,
            Self::Json => &Text(Json),
            Self::React => &Text(React),
        }
    }
}
