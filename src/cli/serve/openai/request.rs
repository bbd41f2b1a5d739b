//! Reading a chat completion request as a conversation and a task.
//!
//! Sampling is the operator's to set, so such fields are ignored. One that promises the caller a
//! different kind of answer is refused.

use serde::Deserialize;

use crate::cli::runner::Turn;
use crate::cli::serve::refusal::Refusal;
use crate::message::{Message, Reply};
use crate::text::brief;

#[derive(Deserialize)]
pub(super) struct Chat {
    messages: Vec<Said>,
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
struct Said {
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

impl Chat {
    pub fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn wants_usage(&self) -> bool {
        let options = self.stream_options.as_ref();
        options.is_some_and(|options| options.include_usage == Some(true))
    }

    /// The earlier messages, and the last one as the task.
    pub fn conversation(self) -> Result<(Vec<Message>, Turn), Refusal> {
        self.check_promises()?;
        let (mut system, mut earlier) = (Vec::new(), Vec::new());
        let mut awaits_reply = false;
        for said in self.messages {
            let text = said.content.map_or(Ok(String::new()), Content::text)?;
            let blank = text.trim().is_empty();
            if !matches!(said.role, Role::System) {
                awaits_reply = matches!(said.role, Role::User) && !blank;
            }
            match said.role {
                Role::Tool => return Err(own_tools("a message has the role tool")),
                _ if blank => {}
                Role::System => system.push(text),
                Role::User => earlier.push(Message::User(text)),
                // Strict endpoints want the user first, and then turn and turn about.
                Role::Assistant => match earlier.last_mut() {
                    None => system.push(format!("You opened the conversation with: {text}")),
                    Some(Message::Assistant(reply)) => reply.text.extend(["\n\n", &text]),
                    Some(_) => earlier.push(Message::Assistant(Reply::answer(text))),
                },
            }
        }
        let Some(Message::User(text)) = earlier.pop().filter(|_| awaits_reply) else {
            return Err(Refusal::bad(
                "messages must end with a user message that has text",
            ));
        };
        let turn = Turn {
            text,
            system: (!system.is_empty()).then(|| system.join("\n\n")),
            ..Turn::default()
        };
        Ok((earlier, turn))
    }

    fn check_promises(&self) -> Result<(), Refusal> {
        if self.n.is_some_and(|n| n != 1) {
            return Err(Refusal::bad("n must be 1; send a request for each answer"));
        }
        if self
            .response_format
            .as_ref()
            .is_some_and(|format| format.r#type != "text")
        {
            return Err(Refusal::bad(
                "response_format cannot be set by a request; leave it out, and start the server with --schema",
            ));
        }
        match &self.tool_choice {
            None => Ok(()),
            Some(ToolChoice::Mode(mode)) if mode != "required" => Ok(()),
            Some(_) => Err(own_tools("tool_choice demands a call")),
        }
    }
}

impl Content {
    fn text(self) -> Result<String, Refusal> {
        let parts = match self {
            Self::Text(text) => return Ok(text),
            Self::Parts(parts) => parts,
        };
        if let Some(other) = parts.iter().find(|part| part.r#type != "text") {
            let kind = brief(&other.r#type, 40);
            return Err(Refusal::bad(format!(
                "a message has a part of type {kind}; send only text"
            )));
        }
        let texts: Vec<String> = parts.into_iter().map(|part| part.text).collect();
        Ok(texts.join("\n"))
    }
}

fn own_tools(fault: &str) -> Refusal {
    Refusal::bad(format!(
        "{fault}, but the agent runs its own tools and never calls the client's; leave it out"
    ))
}
