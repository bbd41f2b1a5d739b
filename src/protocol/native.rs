//! Tools in the request's `tools`, and calls in the reply's `tool_calls`.

use super::json::is_bare_call;
use super::leaks::has_leaked_call;
use super::{Encoded, Protocol, names};
use crate::message::Reply;
use crate::model::Request;
use crate::prompt::{self, ReplyFault};
use crate::text::paragraphs;
use crate::tool::ToolSpec;

pub(super) struct Native;

impl Protocol for Native {
    fn encode<'a>(&self, request: Request<'a>) -> Encoded<'a> {
        let hints = prompt::native_hints(|name| names(request.tools).contains(&name));
        Encoded {
            system: paragraphs(&[request.system, &hints]).into(),
            messages: request.messages.into(),
            tools: request.tools,
        }
    }

    fn decode(&self, reply: &mut Reply, tools: &[&ToolSpec]) -> Result<(), String> {
        let fault = if reply.is_empty() {
            ReplyFault::Empty
        } else if reply.calls.is_empty()
            && !tools.is_empty()
            && (has_leaked_call(&reply.text) || is_bare_call(&reply.text, tools))
        {
            // It is not run as it stands, because it could be a quotation.
            ReplyFault::CallAsText
        } else {
            return Ok(());
        };
        Err(prompt::correction(&fault, &names(tools), None))
    }

    fn streams(&self) -> bool {
        true
    }
}
