//! Reading a chat completion request as a conversation and a task.
//!
//! Sampling is the operator's to set, so such fields are ignored. One that asks for a kind
//! of answer that we cannot give is rejected.

use serde::Deserialize;

use crate::cli::runner::Turn;
use crate::cli::serve::response::HttpError;
use crate::message::{Message, Reply};
use crate::text::brief;

#[derive(Deserialize)]
pub(super) struct ChatRequest {
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    n: Option<u64>,
    tool_choice: Option<ToolChoice>,
    response_format: Option<Typed>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a word or an object")]
enum ToolChoice {
    Mode(String),
    Named {},
}

#[derive(Deserialize)]
struct ChatMessage {
    role: Role,
    content: Option<Content>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    #[serde(alias = "function")]
    Tool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Typed>),
}

#[derive(Deserialize)]
struct Typed {
    r#type: String,
    #[serde(default)]
    text: String,
}

impl ChatRequest {
    pub fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn wants_usage(&self) -> bool {
        let options = self.stream_options.as_ref();
        options.is_some_and(|options| options.include_usage == Some(true))
    }

    /// The earlier messages, and the last one as the task.
    pub fn conversation(self) -> Result<(Vec<Message>, Turn), HttpError> {
        self.reject_unsupported()?;
        let (mut system, mut earlier) = (Vec::new(), Vec::new());
        let mut awaits_reply = false;
        for message in self.messages {
            let text = message.content.map_or(Ok(String::new()), Content::text)?;
            let blank = text.trim().is_empty();
            if !matches!(message.role, Role::System) {
                awaits_reply = matches!(message.role, Role::User) && !blank;
            }
            match message.role {
                Role::Tool => return Err(client_tools_error("a message has the role tool")),
                _ if blank => {}
                Role::System => system.push(text),
                Role::User => earlier.push(Message::User(text)),
                // Strict endpoints want the user first, and then alternating roles.
                Role::Assistant => match earlier.last_mut() {
                    None => system.push(format!("You opened the conversation with: {text}")),
                    Some(Message::Assistant(reply)) => reply.text.extend(["\n\n", &text]),
                    Some(_) => earlier.push(Message::Assistant(Reply::answer(text))),
                },
            }
        }
        let Some(Message::User(text)) = earlier.pop().filter(|_| awaits_reply) else {
            let message = "messages must end with a user message that has text";
            return Err(HttpError::bad_request(message));
        };
        let turn = Turn {
            text,
            system: (!system.is_empty()).then(|| system.join("\n\n")),
            ..Turn::default()
        };
        Ok((earlier, turn))
    }

    fn reject_unsupported(&self) -> Result<(), HttpError> {
        if self.n.is_some_and(|n| n != 1) {
            return Err(HttpError::bad_request(
                "n must be 1; send a request for each answer",
            ));
        }
        if matches!(&self.response_format, Some(format) if format.r#type != "text") {
            return Err(HttpError::bad_request(
                "response_format cannot be set by a request; leave it out, and start the server with --schema",
            ));
        }
        match &self.tool_choice {
            None => Ok(()),
            Some(ToolChoice::Mode(mode)) if mode != "required" => Ok(()),
            Some(_) => Err(client_tools_error("tool_choice demands a call")),
        }
    }
}

impl Content {
    fn text(self) -> Result<String, HttpError> {
        let parts = match self {
            Self::Text(text) => return Ok(text),
            Self::Parts(parts) => parts,
        };
        if let Some(other) = parts.iter().find(|part| part.r#type != "text") {
            let kind = brief(&other.r#type, 40);
            return Err(HttpError::bad_request(format!(
                "a message has a part of type {kind}; send only text"
            )));
        }
        let texts: Vec<String> = parts.into_iter().map(|part| part.text).collect();
        Ok(texts.join("\n"))
    }
}

fn client_tools_error(fault: &str) -> HttpError {
    HttpError::bad_request(format!(
        "{fault}, but the agent runs its own tools and never calls the client's; leave it out"
    ))
}
